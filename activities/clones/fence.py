"""All that a clone's holder writes to the ledger, it writes under its epoch."""

import asyncio
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from remit.activities.clones.checkout import Checkout, Delta
from remit.activities.limits import Unserved
from remit.activities.sandbox.launch import to_the_end
from remit.activities.tools.builtin import QUICK_READS
from remit.activities.worktrees.git import TooLarge
from remit.store.clones import Clones, Superseded
from remit.store.database import Database
from remit.store.ledger import Entry, FileVersion, Item, Ledger, append_arguments

_OF_AN_AGENT = ("call", "result", "model", "agent")


@dataclass
class Hold:
    """A clone that this process works in, for all the missions of a family."""

    first: str
    epoch: int
    checkout: Checkout
    lapse: str = ""
    lost: bool = False
    running: set[asyncio.Task[Any]] = field(default_factory=set)
    saving: asyncio.Lock = field(default_factory=asyncio.Lock)


HOLD: ContextVar[Hold] = ContextVar("hold")


class FencedLedger(Ledger):
    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._clones = Clones(database)
        self.holds: dict[str, Hold] = {}
        """By mission."""

    async def append(
        self,
        mission: str,
        entries: Sequence[Entry],
        items: Sequence[Item] = (),
        seen: FileVersion | None = None,
        spend: str | None = None,
    ) -> set[str]:
        hold = HOLD.get(None)
        # An agent that waits on an ask writes from outside any activity.
        if not hold and mission in self.holds and any(e.kind in _OF_AN_AGENT for e in entries):
            hold = self.holds[mission]
        if not hold:
            return await super().append(mission, entries, items, seen, spend)
        if not any(map(_may_have_changed_files, entries)):
            return await self._commit(hold, append_arguments(mission, entries, items, seen, spend))
        async with hold.saving:
            delta, lapse = await _delta(hold.checkout)
            if bool(lapse) != bool(hold.lapse):
                entries = [*entries, _told(entries[0].key, lapse)]
            statement = append_arguments(mission, entries, items, seen, spend)
            return await self._commit(hold, statement, delta, lapse)

    async def _commit(
        self, hold: Hold, statement: tuple[Any, ...], delta: Delta | None = None, lapse: str = ""
    ) -> set[str]:
        try:
            async with self._clones.writing(hold.first, hold.epoch) as writing:
                if delta:
                    await writing.save(delta.saved, delta.dropped)
                if delta or lapse:
                    await writing.set("lapse", lapse)
                rows = await writing.connection.fetch(*statement)
        except Superseded as error:
            hold.lost = True
            raise Unserved(str(error)) from None
        if delta:
            hold.checkout.stored(delta)
        if delta or lapse:
            hold.lapse = lapse
        return {row[0] for row in rows}


def _may_have_changed_files(entry: Entry) -> bool:
    """An external agent need not tell of each call, so its turn's end counts too."""
    if entry.kind == "result":
        return entry.data.get("tool") not in QUICK_READS or "ending" in entry.data["outcome"]
    return entry.key == "clone/last" or (entry.kind == "agent" and "stop" in entry.data)


async def _delta(checkout: Checkout) -> tuple[Delta | None, str]:
    """The call has had its effect, so its result is stored even where no snapshot can be."""
    try:
        return await to_the_end(asyncio.to_thread(checkout.delta)), ""
    except TooLarge as error:
        return None, str(error)
    except OSError as error:
        return None, f"a file cannot be read ({error.strerror or type(error).__name__})"


def _told(key: str, lapse: str) -> Entry:
    text = "the snapshot is up to date again"
    if lapse:
        text = f"no snapshot is stored, so no other worker can take over for now: {lapse}"
    return Entry(key=f"clone/lapse/{key}", kind="workspace", data={"text": text})
