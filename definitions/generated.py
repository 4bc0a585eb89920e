"""Writes what a declaration compiles to, for people to read. It is never an input."""

import os
import tempfile
from pathlib import Path

from remit.definitions import agent as agents
from remit.definitions import envelopes
from remit.definitions.lookup import Agent, Library
from remit.definitions.places import Tier


def write_generated(agent: Agent, library: Library) -> list[Path]:
    """The files, in the `.generated/` of whoever owns the agent. None if it cannot be written."""
    if agent.envelope is None:
        return []
    in_workspace = agent.tier == Tier.WORKSPACE
    base = Path(os.path.realpath(library.workspace if in_workspace else library.home))
    directory = base / (".remit/.generated" if in_workspace else ".generated")
    texts = {f"{agents.PREFIX}{agent.name}.json": agent.document.text}
    for named in (agent.envelope, *agent.task_envelopes.values()):
        texts[f"{envelopes.PREFIX}{named.name}.json"] = named.text
    # A checked-out branch could link the directory, or a file in it, to something of the user's.
    if os.path.realpath(directory) != str(directory):
        return []
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for name, text in {".gitignore": "*\n", **texts}.items():
            with tempfile.NamedTemporaryFile(dir=directory, prefix=".", delete=False) as file:
                file.write(text.encode())
            os.replace(file.name, directory / name)
    except OSError:
        return []
    return [directory / name for name in texts]
