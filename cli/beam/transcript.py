"""The conversation's scroll. Only its end is drawn, and more as a person scrolls back."""

import asyncio
from collections.abc import Sequence

from textual.containers import VerticalScroll
from textual.widget import Widget

from remit.cli.beam.items import Call, widget_for
from remit.cli.beam.reply import Reply
from remit.cli.conversations.conversation import Conversation
from remit.cli.conversations.events import Called, Event, Spoke, TurnEnded
from remit.store.database import StoreDown

_PAGE = 16
_FETCHED = 100
_MOST_DRAWN = 120


class Transcript(VerticalScroll, can_focus=False):
    def __init__(self, conversation: Conversation) -> None:
        super().__init__()
        self._conversation = conversation
        self._undrawn: list[Event] = []
        """What comes just ahead of the first widget."""
        self._drawn: dict[Widget, Event] = {}
        self._keyed: dict[str, Widget] = {}
        self._calls: set[str] = set()
        self._paging = asyncio.Lock()

    async def open(self) -> list[Event]:
        """Returns the events that it has read."""
        await self._fetch(live=True)
        read = list(self._undrawn)
        await self._draw_earlier()
        self.watch(self, "show_vertical_scrollbar", self.follow)
        self.call_after_refresh(self._fill)
        return read

    async def add(self, event: Event) -> None:
        known = self._keyed.get(event.key) if isinstance(event, Spoke | Called) else None
        if isinstance(known, Reply) and isinstance(event, Spoke):
            known.grow(event.text)
            self._drawn[known] = event
        elif isinstance(known, Call) and isinstance(event, Called):
            await known.change(event)
            self._drawn[known] = event
        else:
            if isinstance(event, TurnEnded):
                for call in list(self._keyed.values()):
                    if isinstance(call, Call) and call.called.status == "running":
                        await self.add(_stopped(call.called))
            if widgets := self._widgets([event]):
                await self.mount_all(widgets)
                await self._trim()

    def follow(self) -> None:
        """Keeps the end in sight. What is shorter than the screen stays at its top."""
        self.anchor(self.show_vertical_scrollbar)
        if not self.show_vertical_scrollbar:
            self.scroll_home(animate=False, immediate=True)

    def page(self, pages: int) -> None:
        self.scroll_relative(y=pages * max(self.size.height - 2, 1), animate=False, immediate=True)
        if self.is_vertical_scroll_end:
            self.follow()

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        if new_value < min(old_value, 3):
            self.call_later(self._fill)

    async def _fill(self) -> None:
        """While the top is in sight."""
        more = self._undrawn or self._conversation.has_earlier
        if not more or self.scroll_y >= 3 or self._paging.locked():
            return
        async with self._paging:
            below = self.max_scroll_y - self.scroll_y
            if len(self._undrawn) < _PAGE:
                try:
                    await self._fetch(live=False)
                except StoreDown:  # the next scroll tries again
                    return
            await self._draw_earlier()

        def keep_place() -> None:
            self.scroll_to(y=self.max_scroll_y - below, animate=False, immediate=True)
            if not below:
                self.follow()
            self.call_later(self._fill)

        self.call_after_refresh(keep_place)

    async def _fetch(self, live: bool) -> None:
        """A call shows once, as it last was. Only one of the running turn can still be running."""
        page: list[Event] = []
        for event in reversed(await self._conversation.earlier(_FETCHED)):
            live = live and not isinstance(event, TurnEnded)
            if not isinstance(event, Called):
                page.append(event)
            elif event.key not in self._calls:
                self._calls.add(event.key)
                page.append(_stopped(event) if event.status == "running" and not live else event)
        self._undrawn[:0] = reversed(page)

    async def _draw_earlier(self) -> None:
        page, self._undrawn = self._undrawn[-_PAGE:], self._undrawn[:-_PAGE]
        if widgets := self._widgets(page):
            await self.mount_all(widgets, before=0 if self.children else None)

    def _widgets(self, events: Sequence[Event]) -> list[Widget]:
        widgets = []
        for event in events:
            if (widget := widget_for(event)) is not None:
                widgets.append(widget)
                self._drawn[widget] = event
                if isinstance(event, Spoke | Called):
                    self._keyed[event.key] = widget
        return widgets

    async def _trim(self) -> None:
        """So that a token costs as much to draw after a day as after a minute."""
        if len(self.children) > _MOST_DRAWN and self.is_vertical_scroll_end:
            old = list(self.children[: -_MOST_DRAWN // 2])
            self._undrawn += [self._drawn.pop(widget) for widget in old]
            self._keyed = {key: kept for key, kept in self._keyed.items() if kept in self._drawn}
            await self.remove_children(old)


def _stopped(called: Called) -> Called:
    return called.model_copy(update={"status": "stopped"})
