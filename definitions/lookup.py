"""The agents and envelopes that can be fired in one workspace."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from remit.definitions.agent import Agent
from remit.definitions.envelopes import Envelopes, NamedEnvelope
from remit.definitions.external import ExternalAgent, Hosted
from remit.definitions.places import Tier, directories, regular
from remit.definitions.sources import (
    CLAUDE_PREFIX,
    Source,
    chain_sources,
    declared_sources,
    is_tree,
)
from remit.policies.containment import under
from remit.policies.problems import Invalid, Problem, refuse, suggest

__all__ = ["Agent", "Library", "NamedEnvelope"]

R = TypeVar("R")
T = TypeVar("T")

# Who gets a name that several claim.
_PRECEDENCE = (Tier.HOME, Tier.SHIPPED, Tier.WORKSPACE)


class Library:
    """Reads a file when it is first needed. Make a new one to see later edits."""

    def __init__(
        self,
        home: Path,
        workspace: Path,
        registered: Iterable[ExternalAgent] = (),
        unstated: str = "ask_always",
    ) -> None:
        """`unstated` is the posture of a declaration that states none."""
        self.unstated = unstated
        self.registered = {agent.name: agent for agent in registered}
        self.home, self.workspace = home, workspace
        self.directories = directories(home, workspace)
        self.shelf = Envelopes(self.directories)

    def envelope(self, reference: str) -> NamedEnvelope:
        """By name, file name or path. Raises `Invalid`."""
        return self.shelf.resolve(reference)

    def agent(self, reference: str) -> Agent:
        """By name, or by the path of a chain, a declaration or a tree. Raises `Invalid`."""
        if external := self.external.get(reference):
            if not external.enabled:
                raise Invalid(
                    f'agent "{reference}" is disabled. Run `remit agent enable {reference}`.'
                )
            return Agent.hosting(Hosted(name=reference, config=external.config))
        if "/" in reference or reference.lower().endswith((".json", ".md")):
            source = self.source_at(Path(reference))
        elif reference in self.sources:
            source = self.sources[reference]
        else:
            fix = suggest(reference, self.names)
            if CLAUDE_PREFIX + reference in self.sources:
                fix = f' Did you mean "{CLAUDE_PREFIX}{reference}"?'
            raise Invalid(f'unknown agent "{reference}".{fix}', *self._claims[1])
        try:
            agent = self.load(source)
        except Invalid as invalid:
            refuse(invalid.problems)
            raise
        return agent.model_copy(update={"warnings": (*self._beaten(source), *agent.warnings)})

    def agents(self) -> list[Agent]:
        """Those that load, by name."""
        own = [agent for agent in self._agents[0] if agent.name not in self.external]
        hosted = [self.agent(name) for name, agent in self.external.items() if agent.enabled]
        return sorted([*own, *hosted], key=lambda agent: agent.name)

    @property
    def names(self) -> list[str]:
        return sorted({*self.sources, *self.registered})

    @cached_property
    def external(self) -> dict[str, ExternalAgent]:
        """A registered agent gives way to the user's own files, and never to a workspace's."""
        taken = {name for name, source in self.sources.items() if source.tier != Tier.WORKSPACE}
        return {name: agent for name, agent in self.registered.items() if name not in taken}

    def envelopes(self) -> list[NamedEnvelope]:
        return _load_each(self.envelope, self.shelf.names())[0]

    def problems(self) -> list[Problem]:
        """Why files are left out of `agents` and `envelopes`."""
        errors = [problem for problem in self._agents[1] if not problem.warning]
        errors += _load_each(self.envelope, self.shelf.names())[1]
        errors += _load_each(self.shelf.layers, Tier)[1]
        return list(dict.fromkeys([*errors, *self.passed_over()]))

    def passed_over(self) -> list[Problem]:
        """The files whose name was taken, and the directories that could not be searched."""
        beaten = (problem for source in self.sources.values() for problem in self._beaten(source))
        return [*self._claims[1], *beaten, *self.shelf.ignored()]

    def load(self, source: Source) -> Agent:
        """Raises `Invalid`, with the warnings too."""
        if source.path.suffix.lower() == ".md" or is_tree(source.path):
            # Imported late: the YAML reader and the compiler are slow to load.
            from remit.definitions.declared.compiler import compile_agent

            agent = compile_agent(
                source, self.shelf, self.directories.get(Tier.WORKSPACE), self.unstated
            )
        else:
            agent = Agent.read(regular(source.path) if source.name else source.path)
        return agent.model_copy(update={"source": source.label, "tier": source.tier})

    def source_at(self, path: Path) -> Source:
        """Any file of a tree stands for the whole tree."""
        if path.name in ("agent.md", "recovery.md", "failure.md") or is_tree(path):
            path = Path(os.path.abspath(path))
            while path != path.parent and path.parent.name != "agents" and is_tree(path.parent):
                path = path.parent
        full = os.path.abspath(path)
        tier = Tier.HOME if under(full, os.path.abspath(self.home / "agents")) else Tier.WORKSPACE
        return Source("", tier, path, self._claude_prefix if "/.claude/agents/" in full else "")

    @cached_property
    def sources(self) -> dict[str, Source]:
        return {name: claims[0] for name, claims in sorted(self._claims[0].items())}

    @cached_property
    def _agents(self) -> tuple[list[Agent], list[Problem]]:
        return _load_each(self.load, self.sources.values())

    @cached_property
    def _claims(self) -> tuple[dict[str, list[Source]], list[Problem]]:
        """Each name's claimants, the winner first, and the faults of the search."""
        searches: list[Iterator[Source]] = []
        for tier in (tier for tier in _PRECEDENCE if tier in self.directories):
            searches.append(chain_sources(self.directories[tier], tier))
            searches.append(declared_sources(self.directories[tier] / "agents", tier))
        if os.path.isdir(claude := self.workspace / ".claude" / "agents"):
            searches.append(declared_sources(claude, Tier.WORKSPACE, self._claude_prefix))
        found, problems = _load_each(lambda search: list(search), searches)
        claims: dict[str, list[Source]] = {}
        for source in (source for sources in found for source in sources):
            claims.setdefault(source.name, []).append(source)
        return claims, problems

    def _beaten(self, winner: Source) -> Iterator[Problem]:
        for source in self._claims[0][winner.name][1:] if winner.name else ():
            if source.tier != Tier.SHIPPED:
                owner = "a shipped agent" if winner.tier == Tier.SHIPPED else winner.path
                message = f'ignored: the name "{winner.name}" belongs to {owner}. Choose another.'
                yield Problem(message, str(source.path), warning=True)

    @property
    def _claude_prefix(self) -> str:
        scoped = True
        for toml in filter(None, _load_each(self.shelf.toml, Tier)[0]):
            if isinstance(naming := toml.data.get("naming"), dict):
                scoped = naming.get("scope_with_dialect", scoped)
        return CLAUDE_PREFIX if scoped else ""


def _load_each(load: Callable[[R], T], references: Iterable[R]) -> tuple[list[T], list[Problem]]:
    loaded: list[T] = []
    problems: list[Problem] = []
    for reference in references:
        try:
            loaded.append(load(reference))
        except Invalid as invalid:
            problems += invalid.problems
    return loaded, problems
