"""The screen of one conversation."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any, ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.message import Message
from textual.screen import Screen

from remit.cli.beam import status
from remit.cli.beam.card import Card
from remit.cli.beam.completion import COMMANDS, Completion
from remit.cli.beam.composer import Composer, Picker
from remit.cli.beam.items import Call
from remit.cli.beam.transcript import Transcript
from remit.cli.client import Remit
from remit.cli.conversations.commands import split_command
from remit.cli.conversations.conversation import Conversation
from remit.cli.conversations.events import Asked, Event, Noted, Planned, Prompted, Spoke
from remit.cli.outages import outage
from remit.policies.problems import Invalid, suggest
from remit.store.database import StoreDown
from remit.store.reviews import Reviews

_WIDE = 110
_REVIEWS_POLL_S = 2
_PARTING_S = 15
_ANSWERS = {"f2": "approve", "f3": "deny"}
_HELP = """\
Enter sends. Ctrl-J, Shift-Enter or a final \\ starts a new line. ↑ recalls, @ names a file.
Esc cancels the turn. PageUp and PageDown scroll. Ctrl-O unfolds the last call, a click any.
On a card, F2 approves and F3 denies; Tab, from an empty composer, goes to it for more.
Ctrl-C clears the composer, and then leaves. The conversation goes on without you."""


class Chat(Screen[None]):
    AUTO_FOCUS = "Composer"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "escape"),
        Binding("tab", "to_card"),
        Binding("shift+tab", "to_call"),
        Binding("f4", "next_card"),
        Binding("ctrl+o", "fold"),
        Binding("pageup", "page(-1)", priority=True),
        Binding("pagedown", "page(1)", priority=True),
        Binding("ctrl+c", "interrupt", priority=True),
        Binding("ctrl+d", "leave", priority=True),
    ]

    class Commanded(Message):
        """A command that reaches beyond this conversation."""

        def __init__(self, name: str, rest: str) -> None:
            super().__init__()
            self.name, self.rest = name, rest

    def __init__(self, remit: Remit, conversation: Conversation) -> None:
        super().__init__()
        self._remit, self.conversation = remit, conversation
        self.transcript, self._picker = Transcript(conversation), Picker()
        self.composer = Composer(self._picker, Completion(conversation))
        self._sidebar, self._row = status.Line(id="sidebar"), status.Line(id="row")
        self._activity, self._status = status.Line(id="activity"), status.Line(id="status")
        self._card: Card | None = None
        self._carding = asyncio.Lock()
        self._unfinished: set[asyncio.Future[Any]] = set()
        self._plan: Planned | None = None
        self._passing, self._reviews, self._ticks = "", 0, 0

    def compose(self) -> ComposeResult:
        with Vertical(id="talk"):
            yield self.transcript
            yield from (self._activity, self._picker, self.composer, self._row, self._status)
        yield self._sidebar

    async def on_mount(self) -> None:
        conversation = self.conversation
        for event in await self.transcript.open():
            self._plan = event if isinstance(event, Planned) else self._plan
            if isinstance(event, Prompted):
                self.composer.remember(event.text)
        if not conversation.stored:
            card = conversation.card
            await self.note(f"Talking to {card.agent} in {card.workspace}. /help shows the keys.")
        for warning in conversation.warnings:
            await self.note(warning, warns=True)
        self.run_worker(conversation.follow(self._show))
        self.run_worker(self._count_reviews())
        self.set_interval(0.12, self._tick)

    async def on_unmount(self) -> None:
        """While the store is still open: one that closed under them would pass for an outage."""
        stopping = self.workers.cancel_node(self)
        await asyncio.gather(*(worker.wait() for worker in stopping), return_exceptions=True)
        # A prompt or an answer that was given just now is not lost by leaving.
        if self._unfinished:
            await asyncio.wait(self._unfinished, timeout=_PARTING_S)

    async def note(self, text: str, warns: bool = False) -> None:
        if text and self.transcript.is_attached:
            await self.transcript.add(Noted(text=text, tone="warning" if warns else "plain"))

    def attempt(self, work: Awaitable[Any], typed: str = "", doubt: str = "") -> None:
        """Apart from the keys. Where it fails, it says why and gives back what was `typed`.

        `doubt` is what an outage leaves uncertain.
        """
        self._unfinished.add(task := asyncio.ensure_future(work))
        task.add_done_callback(self._unfinished.discard)

        async def run() -> None:
            try:
                await asyncio.shield(task)
            except Exception as error:
                if isinstance(error, Invalid):
                    why = str(error.problems[0])
                elif cause := outage(error):
                    why = doubt + cause
                else:
                    raise
                await self.note(why, warns=True)
                if typed and not self.composer.text:
                    self.composer.put(typed)

        self.run_worker(run())

    def on_composer_submitted(self, event: Composer.Submitted) -> None:
        self.transcript.follow()
        self.attempt(self._take(event.text), event.text)

    def on_option_list_option_selected(self, event: Picker.OptionSelected) -> None:
        self.composer.choose(self._picker.choices[event.option_index])

    def on_card_answered(self, event: Card.Answered) -> None:
        async def answer() -> None:
            await self.note(await self.conversation.answer(event.ask, **event.said))

        self.composer.focus()
        self.attempt(answer(), doubt="Your answer may not have been recorded: ")

    def on_card_strayed(self, event: Card.Strayed) -> None:
        self.composer.focus()
        self.composer.take(event.text)

    def on_key(self, event: events.Key) -> None:
        if self._card and event.key in _ANSWERS:
            self._card.answer(_ANSWERS[event.key], event.time)

    def on_screen_resume(self) -> None:
        if self._card:
            self._card.rearm()

    def on_resize(self, event: events.Resize) -> None:
        self._redraw()

    def action_escape(self) -> None:
        if not self.composer.has_focus:
            self.composer.focus()
        else:
            self.attempt(self.conversation.cancel())

    def action_to_card(self) -> None:
        """A Tab among other keys was meant for the composer, and so are those that follow it."""
        if not self.composer.has_focus:
            self.composer.focus()
        elif self._card and self._card.armed and not self.composer.text:
            self._card.enter()

    def action_to_call(self) -> None:
        self.focus_previous("Call, Composer")

    async def action_next_card(self) -> None:
        asks = self.conversation.asks
        if self._card and (shown := self._card.asked.ask.id) in asks:
            order = list(asks)
            await self._deal(order[(order.index(shown) + 1) % len(order)])

    async def action_fold(self) -> None:
        if calls := self.transcript.query(Call):
            await calls.last().action_fold()

    def action_page(self, pages: int) -> None:
        if self._card and self._card.has_focus_within:
            self._card.page(pages)
        else:
            self.transcript.page(pages)

    def action_interrupt(self) -> None:
        if selected := self.get_selected_text() or self.composer.selected_text:
            self.app.copy_to_clipboard(selected)
            self.clear_selection()
        elif self.composer.text:
            self.composer.remember(self.composer.text)
            self.composer.put("")
        else:
            self.app.exit()

    def action_leave(self) -> None:
        if self.composer.text:
            self.composer.action_delete_right()
        else:
            self.app.exit()

    async def _take(self, text: str) -> None:
        name, rest = split_command(text)
        known = [command.name for command in COMMANDS]
        if not name:
            await self.conversation.say(text)
            if self._card and self._card.asked.ask.kind == "question":
                await self.note("That was sent as a prompt. To answer the question, press Tab.")
        elif name not in known:
            raise Invalid(f'there is no command "/{name}".{suggest(name, known)}')
        elif name == "help":
            commands = (f"/{c.name} {c.hint}".strip() + f": {c.description}" for c in COMMANDS)
            await self.note("\n".join([_HELP, "", *commands]))
        elif name == "sessions" and not rest and not await self.conversation.others():
            await self.note("This workspace has no other conversation.")
        elif name in ("mission", "sessions") and not rest:
            self.composer.insert(f"/{name} ")
        elif name == "mission":
            await self.conversation.fire(rest)
        else:
            self.post_message(self.Commanded(name, rest))

    async def _show(self, event: Event) -> None:
        await self.transcript.add(event)
        self._passing = event.text if isinstance(event, Noted) and event.tone == "passing" else ""
        if isinstance(event, Planned):
            self._plan = event
        elif isinstance(event, Asked):
            await self._deal()
        if not isinstance(event, Spoke) or event.done:
            self._redraw()

    async def _deal(self, wanted: str = "") -> None:
        """The card stays for as long as its ask is open, whatever else is asked meanwhile."""
        async with self._carding:
            asks, card = self.conversation.asks, self._card
            wanted = wanted or (card.asked.ask.id if card else "")
            asked = asks.get(wanted) or next(iter(asks.values()), None)
            if card and card.asked is not asked:
                self._card = None
                if card.has_focus_within:
                    self.composer.focus()
                await card.remove()
            if asked and not self._card:
                await self.query_one("#talk").mount(card := Card(asked), after=self.transcript)
                self._card = card
            if self._card:
                self._card.count(len(asks))

    async def _count_reviews(self) -> None:
        while True:
            with suppress(StoreDown):
                self._reviews = len(await Reviews(self._remit.database).among(("pending",)))
                self._redraw()
            await asyncio.sleep(_REVIEWS_POLL_S)

    def _tick(self) -> None:
        self._ticks += 1
        self._redraw()

    def _redraw(self) -> None:
        conversation, wide = self.conversation, self.size.width >= _WIDE
        beside = status.sidebar(conversation, self._plan, self._reviews, wide)
        self._sidebar.show(beside if wide else beside[:0])
        self._row.show(beside[:0] if wide else beside)
        self._activity.show(status.activity(conversation, self._passing, self._ticks))
        self._status.show(status.status(conversation, self._status.content_size.width or 78))
