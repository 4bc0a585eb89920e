"""Trigger files: which events fire which chain, under which envelope."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import Field, field_validator

from remit.definitions import agent as agents
from remit.definitions import envelopes
from remit.definitions.events import kinds_matching, why_unmatched
from remit.definitions.lookup import Agent, Library
from remit.definitions.places import Tier, entries, named, regular
from remit.policies.documents import Authored, Document, read_json
from remit.policies.problems import Invalid, Problem, refuse, suggest

PREFIX = "trigger-"


class ListenFor(Authored):
    type: str = Field(min_length=1, max_length=200)
    """An event's type, or a prefix that ends in `.*`."""


class Trigger(Authored):
    name: str = Field(min_length=1, max_length=100)
    description: str = Field("", max_length=4000)
    type: Literal["fire_chain"]
    listen_for: ListenFor
    chain: str = Field(min_length=1, max_length=4000)
    """A chain's file name, or an agent's name."""
    policy: str = Field("", max_length=4000)
    """An envelope's file name, or its name. Default: the setting `default-mission-policy`."""

    @field_validator("name", "chain", "policy")
    @classmethod
    def _is_a_line(cls, text: str) -> str:
        if re.search(r"[\x00-\x1f\x7f-\x9f]", text) or text != text.strip():
            raise ValueError("it has a control character, or a space at one end. Remove that")
        return text


class Resolved(NamedTuple):
    trigger: Trigger
    document: Document
    agent: Agent
    policy: str | None
    """As `--policy` takes it, whatever the current directory."""
    warnings: tuple[Problem, ...]


def resolve(document: Document, library: Library) -> Resolved:
    """Finds the files that a trigger names. Raises `Invalid`."""
    trigger, beside = document.parse(Trigger), Path(os.path.abspath(document.source)).parent
    problems: list[Problem] = []
    agent, policy = None, None
    try:
        agent = _agent(trigger.chain, beside, library)
    except Invalid as invalid:
        problems += _placed(document, "chain", invalid)
    try:
        policy = _policy(trigger.policy, beside, library) if trigger.policy else None
    except Invalid as invalid:
        problems += _placed(document, "policy", invalid)
    if not kinds_matching(pattern := trigger.listen_for.type):
        message = f"it never fires: {why_unmatched(pattern)}"
        problems.append(document.problem(("listen_for", "type"), message, warning=True))
    if agent is None or not all(problem.warning for problem in problems):
        raise Invalid(*problems)
    return Resolved(trigger, document, agent, policy, tuple(problems))


def read_triggers(library: Library) -> tuple[list[Resolved], list[Problem]]:
    """Those of the home and of the workspace, and the files that were passed over.

    Raises `Invalid` if any is broken.
    """
    found: dict[str, Resolved] = {}
    problems: list[Problem] = []
    for path in _files(library):
        try:
            each = resolve(read_json(regular(path)), library)
            found.setdefault(each.trigger.name, each)
        except Invalid as invalid:
            problems += invalid.problems
    refuse([*problems, *(taken := list(names_taken(library)))])
    return list(found.values()), taken


def names_taken(library: Library) -> Iterator[Problem]:
    """The home's trigger keeps its name. Two of one directory that share one are an error."""
    owners: dict[str, Path] = {}
    for path in _files(library):
        try:
            name = (document := read_json(regular(path))).parse(Trigger).name
        except Invalid:
            continue  # whoever reads the file is told
        if (owner := owners.setdefault(name, path)) != path:
            ignored = owner.parent != path.parent
            message = f'{"ignored: " * ignored}"{name}" belongs to {owner}. Choose another name.'
            yield document.problem(("name",), message, warning=ignored)


def _files(library: Library) -> list[Path]:
    directories = (path for tier, path in library.directories.items() if tier != Tier.SHIPPED)
    return [path for directory in directories for _, path in named(directory, PREFIX)]


def _agent(reference: str, beside: Path, library: Library) -> Agent:
    if "/" not in reference and not reference.lower().endswith((".json", ".md")):
        return library.agent(reference)
    places = [beside, *library.directories.values()]
    if path := next((p / reference for p in places if os.path.exists(p / reference)), None):
        return library.agent(str(path if os.path.isdir(path) else regular(path)))
    # A declared agent goes by the name of the file that it compiles to.
    name = reference.removeprefix(agents.PREFIX).removesuffix(".json")
    if reference.startswith(agents.PREFIX) and name in library.names:
        return library.agent(name)
    files = {path.name for place in places for path in entries(place) if path.suffix == ".json"}
    fix = suggest(reference, (f for f in files if not f.startswith((PREFIX, envelopes.PREFIX))))
    raise Invalid(f'there is no "{reference[:200]}" beside this file or in remit\'s home.{fix}')


def _policy(reference: str, beside: Path, library: Library) -> str:
    name = reference.removeprefix(envelopes.PREFIX).removesuffix(".json")
    if reference in (name, f"{envelopes.PREFIX}{name}.json") and library.shelf.find(name):
        return name
    if not os.path.exists(path := beside / reference):
        fix = suggest(name, library.shelf.names())
        raise Invalid(f'unknown envelope "{reference[:200]}".{fix}')
    library.envelope(str(regular(path)))
    return str(path)


def _placed(document: Document, key: str, invalid: Invalid) -> list[Problem]:
    """A fault in another file keeps its own place."""
    return [p if p.file else document.problem((key,), p.message) for p in invalid.problems]
