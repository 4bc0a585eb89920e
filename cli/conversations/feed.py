"""All that a conversation has to show: its past by pages, then what happens from now on."""

import asyncio
from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import aclosing, suppress
from operator import itemgetter

from remit.cli.client import Remit
from remit.cli.conversations.events import Asked, Event, Spoke
from remit.cli.conversations.reading import Reader
from remit.store.conversations import Conversations
from remit.store.database import StoreDown
from remit.store.ledger import Entry, Kind
from remit.store.live import Delta
from remit.store.missions import Mission

_MISSIONS_POLL_S = 0.2
_Dated = tuple[float, Event]


class Feed:
    def __init__(self, remit: Remit, conversation: str) -> None:
        self._remit, self._id, self._store = remit, conversation, Conversations(remit.database)
        self._reader = Reader(remit, conversation)
        self._first: int | None = None
        self._seq = 0
        self._missions: dict[str, Reader] = {}
        self._seen: dict[str, int] = {}
        """How far each of those missions has been read, while it is open."""
        self._unpaged: list[_Dated] = []
        self._streaming = Spoke(key="", text="")
        self._spoken = ""
        self.exhausted = False
        """There is no earlier page."""

    @property
    def open_missions(self) -> list[str]:
        return [self._missions[mission].source for mission in self._seen]

    async def catch_up(self) -> list[Event]:
        """Goes to the present. Returns the asks, resolutions and turns' ends on the way there."""
        self._seq = (await self._remit.ledger.last(self._id)).seq
        self._first = self._seq + 1
        kinds: tuple[Kind, ...] = ("ask", "resolved", "notice", "child", "turn_end")
        notes = [n for n in await self._remit.ledger.notes(self._id, *kinds) if n.seq <= self._seq]
        await self._adopt(notes)
        self._unpaged = sorted(await self._news(), key=itemgetter(0))
        own = [event for _, event in await self._reader.read(notes)]
        return [*own, *(event for _, event in self._unpaged)]

    async def earlier(self, limit: int) -> list[Event]:
        """The page ahead of the last one. An ask shows there once it is resolved."""
        entries = await self._store.entries_before(self._id, self._first, limit)
        page = _dated(await self._reader.read(entries))
        self.exhausted = len(entries) < limit
        self._first = entries[0].seq if entries else self._first
        start = 0 if self.exhausted else _time(entries[0])
        page += [dated for dated in self._unpaged if dated[0] >= start]
        self._unpaged = [dated for dated in self._unpaged if dated[0] < start]
        page.sort(key=itemgetter(0))
        return [event for _, event in page if type(event) is not Asked]

    async def own(self, mission: Mission) -> AsyncGenerator[Event]:
        """Until the conversation is closed."""
        async with aclosing(self._remit.follow(mission, self._seq)) as followed:
            async for item in followed:
                while True:
                    try:
                        events = await self._take(item)
                        break
                    except StoreDown:
                        await asyncio.to_thread(self._remit.stack.revive)
                        await asyncio.sleep(0.2)
                for event in events:
                    yield event

    async def missions(self) -> AsyncGenerator[Event]:
        """Of those that were fired from it or delegated to, at any depth. It never ends."""
        while True:
            for _, event in await self._news():
                yield event
            await asyncio.sleep(_MISSIONS_POLL_S)

    async def _take(self, item: Entry | Delta) -> list[Event]:
        if isinstance(item, Entry):
            return await self._read([item]) if item.seq > self._seq else []
        events: list[Event] = []
        if item.offset == 0:
            # A reply's first words can overtake the entries that came before it.
            events = await self._read(await self._remit.ledger.after(self._id, self._seq))
            self._streaming = Spoke(key=item.call, text="", done=False)
        so_far = self._streaming
        # One that is joined in the middle is shown whole when it is done.
        if (item.call, item.offset) == (so_far.key, len(so_far.text)) and item.call != self._spoken:
            self._streaming = Spoke(key=item.call, text=so_far.text + item.text, done=False)
            events.append(self._streaming)
        return events

    async def _read(self, entries: Sequence[Entry]) -> list[Event]:
        await self._adopt(entries)
        events = [event for _, event in await self._reader.read(entries)]
        for entry in entries:
            self._seq = entry.seq
            self._spoken = entry.key if entry.kind == "model" else self._spoken
        return events

    async def _adopt(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            started = entry.data.get("child") or entry.data.get("fired")
            if entry.kind in ("child", "notice") and started and started not in self._missions:
                with suppress(LookupError):  # it was pruned
                    agent = (await self._remit.missions.get(started)).agent
                    self._missions[started] = Reader(self._remit, started, f"{agent} {started}")
                    self._seen[started] = 0

    async def _news(self) -> list[_Dated]:
        news: list[_Dated] = []
        with suppress(StoreDown):  # what is not marked as seen is read again
            while self._seen and (notes := await self._store.notes_after(self._seen)):
                for mission, entry in notes:
                    if mission not in self._seen:
                        continue
                    await self._adopt([entry])
                    news += _dated(await self._missions[mission].read([entry]))
                    self._seen[mission] = entry.seq
                    if entry.kind == "ended":
                        del self._seen[mission]
        return news


def _time(entry: Entry) -> float:
    return entry.at.timestamp() if entry.at else 0


def _dated(read: Iterable[tuple[Entry, Event]]) -> list[_Dated]:
    return [(_time(entry), event) for entry, event in read]
