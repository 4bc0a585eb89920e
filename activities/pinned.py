"""A mission's pinned files, loaded once and kept for its next activity."""

import re
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from remit.activities.limits import Limits, Unserved
from remit.activities.models.prompt import Offer
from remit.definitions.chain import Chain, Task
from remit.definitions.charter import Charter, Pinned, Roster
from remit.definitions.macros import Macros
from remit.definitions.script import Script, parse_script
from remit.definitions.terms import pins_of
from remit.policies.compute import Cap, caps_of
from remit.policies.containment import Root
from remit.policies.envelope import Envelope
from remit.policies.judge import Judge
from remit.store.ledger import Entry, Ledger
from remit.store.missions import Missions, sha256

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
    ceiling: Judge | None = None
    """The worker's, by itself."""


@dataclass(frozen=True)
class Ceiling:
    named: tuple[str, Envelope]
    caps: tuple[Cap, ...]
    """None pauses: whoever fired the mission could answer the ask for more."""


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
    def __init__(
        self,
        missions: Missions,
        closed: tuple[str, ...],
        checkouts: Path,
        ledger: Ledger | None = None,
        limits: Limits | None = None,
        clones: Path | None = None,
    ) -> None:
        self._clones = clones or checkouts
        self._missions, self._closed, self._checkouts = missions, closed, checkouts
        self._ledger, self.limits = ledger, limits
        self.ceiling = _ceiling(limits) if limits else None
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
            self._require_root(found.charter)
        return found

    def forget(self, mission: str) -> None:
        self._loaded.pop(mission, None)

    async def _load(self, mission: str) -> PinnedMission:
        charter = await self._missions.charter(mission, "open")
        if self.limits:
            charter = await self._within(self.limits, mission, charter)
        chain = (await self._missions.document(charter.chain.sha256)).parse(Chain)
        first = charter.ancestors[0].mission if charter.ancestors else mission
        private = self._clones if charter.repo else charter.writes and self._checkouts
        workspace = str(private / first) if private else charter.workspace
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

    def _require_root(self, charter: Charter) -> None:
        if self.limits and not charter.repo:
            self.limits.require_root(charter.workspace, self._closed)

    async def _within(self, limits: Limits, mission: str, charter: Charter) -> Charter:
        """The ledger gets the ceiling, and what was left out. Raises `Unserved`."""
        self._require_root(charter)
        # The first of them names a directory.
        family = (mission, *(ancestor.mission for ancestor in charter.ancestors))
        if not all(re.fullmatch(r"[\w-]+", name) for name in family):
            raise Unserved("its charter names a mission by an id that remit does not make.")
        charter, left_out = limits.narrowed(charter)
        said: list[dict[str, Any]] = [
            {"text": f"its worker leaves this out: {why[:500]}"} for why in left_out
        ]
        if limits.ceiling and (pin := limits.ceiling_pin):
            # Renewals, grants and approvers go by an envelope's name.
            if any(other.name.startswith(pin.name) for other in pins_of(charter)):
                raise Unserved(f'its envelope is named like "{pin.name}". Rename it.')
            await self._missions.pin([limits.ceiling.body])
            text = f"its worker's ceiling is {limits.ceiling.name} ({pin.sha256[:12]})"
            said.insert(0, {"text": text, "ceiling": pin.model_dump()})
        if said and self._ledger:
            keys = (f"worker/{sha256(data['text'].encode())[:16]}" for data in said)
            notes = [Entry(key=k, kind="notice", data=d) for k, d in zip(keys, said, strict=True)]
            await self._ledger.append(mission, notes)
        return charter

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
            caps = caps_of(envelopes[: len(mine)])
            alone = None
            if self.ceiling:
                envelopes, caps = [self.ceiling.named, *envelopes], (*self.ceiling.caps, *caps)
                alone = Judge([self.ceiling.named], charter.search_path, workspace)
            judge = Judge(envelopes, charter.search_path, workspace)
            stack = Stack(tuple(envelopes), judge, caps, alone)
            self._stacks[key] = stack
        return stack


def _ceiling(limits: Limits) -> Ceiling | None:
    if not (limits.ceiling and (pin := limits.ceiling_pin)):
        return None
    named = (pin.name, limits.ceiling.envelope)
    caps = (cap.model_copy(update={"pauses": False}) for cap in caps_of([named]))
    return Ceiling(named, tuple(caps))
