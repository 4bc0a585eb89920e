"""A mission's pinned files, loaded once and kept for its next activity."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from remit.activities.models.prompt import Offer
from remit.definitions.chain import Chain, Task
from remit.definitions.charter import Charter, Pinned, Roster
from remit.definitions.macros import Macros
from remit.definitions.script import Script, parse_script
from remit.policies.compute import Cap, caps_of
from remit.policies.containment import Root
from remit.policies.envelope import Envelope
from remit.policies.judge import Judge
from remit.store.missions import Missions

_KEPT = 256
MAX_DEPTH = 3
"""How many generations of children a mission can have."""


@dataclass(frozen=True)
class Stack:
    """The envelopes that hold for a task."""

    envelopes: tuple[tuple[str, Envelope], ...]
    judge: Judge
    caps: tuple[Cap, ...]
    """An ancestor's are not among them."""


@dataclass(frozen=True)
class PinnedMission:
    id: str
    charter: Charter
    chain: Chain
    tasks: Mapping[str, Task]
    stacks: Mapping[str, Stack]
    scripts: Mapping[str, Script]
    roster: Roster | None
    first: str
    """The first mission of its family, which may be itself."""
    workspace: str
    """Where its tools work, on this host."""
    closed: tuple[str, ...]
    offers: dict[str, tuple[Offer, ...]] = field(default_factory=dict)
    """By task, filled on first use."""

    def root(self) -> Root:
        return Root(self.workspace, self.closed)

    def macros(self, edges: Mapping[str, int], offers: Sequence[Offer] = ()) -> Macros:
        tools: dict[str, list[str]] = {}
        for offer in offers:
            tools.setdefault(offer.toolset, []).append(offer.tool)
        return Macros(
            chain_id=self.chain.id,
            variables=self.charter.variables,
            started=self.charter.fired_at,
            tools=tools,
            edges=edges,
        )


class PinnedMissions:
    def __init__(self, missions: Missions, closed: tuple[str, ...], checkouts: Path) -> None:
        self._missions, self._closed, self._checkouts = missions, closed, checkouts
        self._loaded: OrderedDict[str, PinnedMission] = OrderedDict()
        self._stacks: dict[tuple[tuple[Pinned, ...], int, str, str], Stack] = {}

    async def get(self, mission: str) -> PinnedMission:
        """Raises if a pin cannot be read, and then nothing runs."""
        if not (found := self._loaded.get(mission)):
            found = self._loaded[mission] = await self._load(mission)
            if len(self._loaded) > _KEPT:
                self._loaded.popitem(last=False)
        else:
            self._loaded.move_to_end(mission)
        return found

    def forget(self, mission: str) -> None:
        self._loaded.pop(mission, None)

    async def _load(self, mission: str) -> PinnedMission:
        charter = await self._missions.charter(mission, "open")
        chain = (await self._missions.document(charter.chain.sha256)).parse(Chain)
        first = charter.ancestors[0].mission if charter.ancestors else mission
        private = charter.writes or charter.repo
        workspace = str(self._checkouts / first) if private else charter.workspace
        usual = await self._stack(charter, charter.own_envelope, workspace)
        stacks = dict.fromkeys((task.id for task in chain.tasks), usual)
        for task, own in charter.task_envelopes.items():
            stacks[task] = await self._stack(charter, own, workspace)
        scripts = {
            backend.name: parse_script(await self._missions.document(backend.script))
            for backend in charter.backends
            if backend.script
        }
        roster = None
        if charter.roster and len(charter.ancestors) < MAX_DEPTH:
            roster = Roster.model_validate_json(await self._missions.pinned(charter.roster))
        tasks = {task.id: task for task in chain.tasks}
        return PinnedMission(
            mission, charter, chain, tasks, stacks, scripts, roster, first, workspace, self._closed
        )

    async def _stack(self, charter: Charter, own: Pinned | None, workspace: str) -> Stack:
        mine = tuple(dict.fromkeys(charter.stack(own)))
        pins = tuple(dict.fromkeys((*mine, *charter.inherited)))
        key = (pins, len(mine), charter.search_path, workspace)
        if not (stack := self._stacks.get(key)):
            envelopes = [
                (p.name, (await self._missions.document(p.sha256)).parse(Envelope)) for p in pins
            ]
            if len(self._stacks) >= _KEPT:
                self._stacks.clear()
            judge = Judge(envelopes, charter.search_path, workspace)
            stack = Stack(tuple(envelopes), judge, caps_of(envelopes[: len(mine)]))
            self._stacks[key] = stack
        return stack
