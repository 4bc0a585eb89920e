"""The agents and envelopes that can be fired in one workspace."""

from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from remit.definitions.agent import PREFIX, Agent
from remit.definitions.envelopes import SHIPPED, Envelopes, NamedEnvelope
from remit.definitions.places import Tier, directories, named, regular
from remit.policies.documents import read_json
from remit.policies.problems import Invalid, Problem, suggest

__all__ = ["Agent", "Library", "NamedEnvelope"]

T = TypeVar("T")


class Library:
    """Reads a file when it is first needed. Make a new one to see later edits."""

    def __init__(self, home: Path, workspace: Path) -> None:
        self.home, self.workspace = home, workspace
        self.directories = directories(home, workspace)
        self.shelf = Envelopes(self.directories)

    def envelope(self, reference: str) -> NamedEnvelope:
        """By name, file name or path. Raises `Invalid`."""
        return self.shelf.resolve(reference)

    def agent(self, reference: str) -> Agent:
        """By name or path. Raises `Invalid`."""
        if "/" in reference or reference.endswith(".json"):
            return Agent.read(Path(reference))
        if reference not in self._sources:
            raise Invalid(f'unknown agent "{reference}".{suggest(reference, self._sources)}')
        tier, path = self._sources[reference]
        agent = Agent.read(regular(path))
        return agent.model_copy(update={"source": SHIPPED}) if tier == Tier.SHIPPED else agent

    def has_agent(self, name: str) -> bool:
        """True also if its file is broken, so that `agent` can say how."""
        return name in self._sources

    def agents(self) -> list[Agent]:
        return _load_each(self.agent, sorted(self._sources))[0]

    def envelopes(self) -> list[NamedEnvelope]:
        return _load_each(self.envelope, self.shelf.names())[0]

    def problems(self) -> list[Problem]:
        """Why files are left out of `agents` and `envelopes`."""
        _, agents = _load_each(self.agent, sorted(self._sources))
        _, envelopes = _load_each(self.envelope, self.shelf.names())
        return list(dict.fromkeys([*agents, *envelopes, *self.shelf.ignored()]))

    @cached_property
    def _sources(self) -> dict[str, tuple[Tier, Path]]:
        found: dict[str, tuple[Tier, Path]] = {}
        for tier, directory in self.directories.items():
            for name, path in named(directory, PREFIX):
                try:
                    name = str(read_json(regular(path)).data["id"] or name)
                except (Invalid, KeyError, TypeError):
                    name = path.stem.removeprefix(PREFIX)
                if tier == Tier.HOME or name not in found:
                    found[name] = tier, path
        return found


def _load_each(load: Callable[[str], T], names: Iterable[str]) -> tuple[list[T], list[Problem]]:
    loaded: list[T] = []
    problems: list[Problem] = []
    for name in names:
        try:
            loaded.append(load(name))
        except Invalid as invalid:
            problems += invalid.problems
    return loaded, problems
