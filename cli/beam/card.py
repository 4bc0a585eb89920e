"""An open ask. It never takes the focus by itself, so no key meant for the composer answers it."""

import time
from typing import Any, ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical, VerticalScroll
from textual.content import Content
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Input, Static

from remit.cli.beam.lines import Lines, lines_of
from remit.cli.conversations.events import Asked
from remit.cli.text import one_line, visible
from remit.definitions.answers import Ask

ARMING_S = 0.7
"""How long a card must be in sight, and left alone. A held key repeats sooner than that."""

_NEVER = float("inf")
_LETTERS = {"y": "approve", "r": "remember", "n": "deny"}
_TITLES = {
    "permission": "Approve?",
    "question": "Question",
    "outcome_unknown": "Run it again?",
    "budget": "More budget?",
}


def keys(*pairs: tuple[str, str]) -> Content:
    return Content("  ").join(
        Content.assemble((key, "bold $text-accent"), (f" {what}", "dim")) for key, what in pairs
    )


class Card(Vertical, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        ("down", "move(1)", "Down"),
        ("up", "move(-1)", "Up"),
        ("end", "end", "To the end"),
    ]
    # A click may only have been to raise the window.
    FOCUS_ON_CLICK = False

    class Strayed(Message):
        """What was typed here is the start of a prompt."""

        def __init__(self, text: str) -> None:
            super().__init__()
            self.text = text

    class Answered(Message):
        def __init__(self, ask: Ask, said: dict[str, Any]) -> None:
            super().__init__()
            self.ask, self.said = ask, said

    def __init__(self, asked: Asked) -> None:
        super().__init__()
        self.asked, self._quiet_since, self._entered_at = asked, _NEVER, _NEVER
        self._was_at_end = False
        self._is_question = asked.ask.kind == "question"
        self.border_title = Content(
            one_line(" · ".join(filter(None, (_TITLES[asked.ask.kind], asked.source))))
        )

    @property
    def armed(self) -> bool:
        return time.monotonic() - self._quiet_since > ARMING_S

    @property
    def _text(self) -> Widget:
        return self.query_one(".text")

    @property
    def _read(self) -> bool:
        return self._was_at_end or self._text.scroll_y >= self._text.max_scroll_y

    def compose(self) -> ComposeResult:
        ask = self.asked.ask
        if self._is_question:
            with VerticalScroll(classes="text", can_focus=False):
                yield Static(Content(visible(ask.text)))
            yield Input(placeholder="Your answer", max_length=16_000, compact=True)
        else:
            is_diff = ask.text.startswith("--- ") and ask.tool.startswith("local_fs.")
            if ask.summary.removesuffix("…") not in " ".join(ask.text.split()):
                yield Static(Content(one_line(ask.summary)), classes="summary")
            # A diff is shown without the name of its file, unless the summary has cut that.
            yield Lines(lines_of(ask.text, is_diff and not ask.summary.endswith("…"))).add_class(
                "text"
            )
            notes = [ask.reason, ask.progress and f"Needs {ask.progress}."]
            yield Static(Content(one_line(" ".join(filter(None, notes)))), classes="why")
            yield Input(placeholder="Why not? The agent is told", max_length=4000, compact=True)
        yield Static(classes="keys")

    def on_mount(self) -> None:
        self.query_one(Input).display = self._is_question
        self.rearm()
        self.watch(self.screen, "focused", self._show_keys)
        self.watch(self._text, "show_vertical_scrollbar", self._show_keys)
        self.watch(self._text, "scroll_y", self._scrolled, init=False)

    def rearm(self) -> None:
        """It has come into sight, or will have once it is drawn."""

        def drawn() -> None:
            self._quiet_since = time.monotonic()

        self._quiet_since = _NEVER
        self.call_after_refresh(drawn)

    def count(self, open_asks: int) -> None:
        self.border_subtitle = f"{open_asks - 1} more waiting · F4 next" * (open_asks > 1)

    def enter(self) -> None:
        field = self.query_one(Input)
        self._entered_at = _NEVER if field.display else time.monotonic()
        (field if field.display else self).focus()

    def on_key(self, event: events.Key) -> None:
        if not (event.is_printable and event.character):
            return
        event.stop()
        meant = event.time > self._entered_at
        if meant and event.key in _LETTERS:
            self.answer(_LETTERS[event.key], event.time)
        elif meant and event.key == "w":
            self.query_one(Input).display = True
            self.enter()
        else:
            self._stray(event.character)

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        self._stray(event.text)

    def answer(self, how: str, pressed_at: float) -> None:
        """By when the key was pressed: a busy program may get to it long after."""
        ask, approves = self.asked.ask, how != "deny"
        waited = pressed_at - self._quiet_since > ARMING_S
        self._quiet_since = max(self._quiet_since, pressed_at)
        if approves and (self._is_question or (how == "remember" and not ask.scope)):
            return
        if approves and not (self._text.size and self.screen.region.contains_region(self.region)):
            self.notify("The card does not fit. Enlarge the terminal, or use `remit approvals`.")
        elif approves and not self._read:
            self.page(1)
        elif not waited:
            self.query_one(".keys", Static).update("Too soon. Wait a moment, and press it again.")
            self.set_timer(ARMING_S, self._show_keys)
        else:
            said = {"verdict": "approve" if approves else "deny", "remember": how == "remember"}
            self.post_message(self.Answered(ask, said))

    def page(self, pages: int) -> None:
        self.action_move(pages * self._text.size.height)

    def action_move(self, rows: int) -> None:
        self._text.scroll_relative(y=rows, animate=False, immediate=True)

    def action_end(self) -> None:
        self.action_move(self._text.max_scroll_y)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        text = event.value.strip()
        if not self._is_question:
            self.post_message(self.Answered(self.asked.ask, {"verdict": "deny", "reason": text}))
        elif text:
            self.post_message(self.Answered(self.asked.ask, {"answer": text}))

    def _stray(self, text: str) -> None:
        self._entered_at = _NEVER
        self.post_message(self.Strayed(text))

    def _scrolled(self) -> None:
        self._was_at_end = self._read
        self._show_keys()

    def _show_keys(self) -> None:
        if not self.is_attached or not self.children:
            return
        focused, scope = self.screen.focused, self.asked.ask.scope
        rest = [*[("↑↓", "scroll")] * self._text.show_vertical_scrollbar, ("Esc", "back")]
        approve = "approve" if self._read else "read on"
        if focused is self.query_one(Input):
            offered = keys(("Enter", "answer" if self._is_question else "deny"), *rest)
        elif self._is_question:
            offered = keys(("Tab", "answer"), ("F3", "decline"))
        elif focused is self:
            offered = keys(("y", approve), ("n", "deny"), ("w", "deny and say why"), *rest)
            if not self._read:
                offered += "\n" + keys(("End", "go to its end, where it can be approved"))
            elif scope:
                offered += "\n" + keys(("r", one_line(f"approve from now on: {scope['text']}")))
        else:
            offered = keys(("F2", approve), ("F3", "deny"), ("Tab", "more choices"))
        self.query_one(".keys", Static).update(offered)
