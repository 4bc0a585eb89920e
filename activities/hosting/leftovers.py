"""What a launch leaves in its home and its workspace, noted so that any process can clear it."""

import json
from collections.abc import Sequence
from pathlib import Path

from remit.activities.hosting import homes
from remit.activities.hosting.logins import Loan, replace_file
from remit.activities.sandbox.placeholders import Placeholder, sweep
from remit.activities.sandbox.survey import AGENT_CONFIG

_NOTE = "launch.json"


def note(directory: Path, workspace: str, sessions: Sequence[str] | None) -> None:
    """`sessions` are all of the home that the next launch may find. None keeps it whole."""
    replace_file(directory / _NOTE, json.dumps([workspace, sessions]).encode())


def are_in(directory: Path) -> bool:
    return (directory / _NOTE).exists()


def clear(directory: Path) -> None:
    """Once its agent is gone."""
    if not are_in(directory):
        return
    workspace, sessions = json.loads((directory / _NOTE).read_bytes())
    Loan(directory).recall()
    sweep(Placeholder(f"{workspace}/{name}", text) for name, text in AGENT_CONFIG.items())
    if sessions is not None:
        homes.prune(directory / "home", sessions)
    (directory / _NOTE).unlink()
