"""An open ask. It never takes the focus by itself, so no key meant for the composer answers it."""

import time
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical, VerticalScroll
from textual.content import Content
from textual.message import Message
from textual.widgets import Input, Static

from remit.cli.beam.lines import Lines, lines_of
from remit.cli.conversations.events import Asked
from remit.cli.text import one_line, visible
from remit.definitions.answers import Ask

ARMING_S = 0.4
"""A key that is pressed this soon was meant for the card before, or is being held down."""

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
        ("y", "answer('approve')", "Approve"),
        ("r", "answer('remember')", "Approve from now on"),
        ("n", "answer('deny')", "Deny"),
        ("w", "explain", "Deny, and say why"),
        ("down,j", "move(1)", "Down"),
        ("up,k", "move(-1)", "Up"),
        ("pagedown", "move(8)", "Page down"),
        ("pageup", "move(-8)", "Page up"),
    ]

    class Answered(Message):
        def __init__(self, ask: Ask, said: dict[str, Any]) -> None:
            super().__init__()
            self.ask, self.said = ask, said

    def __init__(self, asked: Asked) -> None:
        super().__init__()
        self.asked, self._shown_at = asked, float("inf")
        self._is_question = asked.ask.kind == "question"
        self.border_title = Content(
            one_line(" · ".join(filter(None, (_TITLES[asked.ask.kind], asked.source))))
        )

    @property
    def armed(self) -> bool:
        return time.monotonic() - self._shown_at > ARMING_S

    def compose(self) -> ComposeResult:
        ask = self.asked.ask
        if self._is_question:
            with VerticalScroll(classes="text", can_focus=False):
                yield Static(Content(visible(ask.text)))
            yield Input(placeholder="Your answer", max_length=16_000, compact=True)
        else:
            is_diff = ask.text.startswith("--- ") and ask.tool.startswith("local_fs.")
            yield Static(Content(one_line(ask.summary)), classes="summary")
            yield Lines(lines_of(ask.text, is_diff)).add_class("text")
            notes = [ask.reason, ask.progress and f"Needs {ask.progress}."]
            yield Static(Content(one_line(" ".join(filter(None, notes)))), classes="why")
            yield Input(placeholder="Why not? The agent is told", max_length=4000, compact=True)
        yield Static(classes="keys")

    def on_mount(self) -> None:
        self.query_one(Input).display = self._is_question
        self._shown_at = time.monotonic()
        self.watch(self.screen, "focused", self._show_keys)
        self.watch(self.query_one(".text"), "show_vertical_scrollbar", self._show_keys)

    def count(self, open_asks: int) -> None:
        self.border_subtitle = f"{open_asks - 1} more waiting · F4 next" * (open_asks > 1)

    def enter(self) -> None:
        field = self.query_one(Input)
        (field if field.display else self).focus()

    def action_answer(self, how: str) -> None:
        ask = self.asked.ask
        fits = how == "deny" or not (self._is_question or (how == "remember" and not ask.scope))
        if fits and self.armed:
            verdict = "deny" if how == "deny" else "approve"
            self.post_message(
                self.Answered(ask, {"verdict": verdict, "remember": how == "remember"})
            )

    def action_explain(self) -> None:
        self.query_one(Input).display = True
        self.enter()

    def action_move(self, rows: int) -> None:
        self.query_one(".text").scroll_relative(y=rows, animate=False)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        text = event.value.strip()
        if not self._is_question:
            self.post_message(self.Answered(self.asked.ask, {"verdict": "deny", "reason": text}))
        elif text:
            self.post_message(self.Answered(self.asked.ask, {"answer": text}))

    def _show_keys(self) -> None:
        if not self.is_attached or not self.children:
            return
        focused, scope = self.screen.focused, self.asked.ask.scope
        scrolls = self.query_one(".text").show_vertical_scrollbar
        rest = [*[("↑↓", "read on")] * scrolls, ("Esc", "back")]
        if focused is self.query_one(Input):
            offered = keys(("Enter", "answer" if self._is_question else "deny"), *rest)
        elif self._is_question:
            offered = keys(("Tab", "answer"), ("F3", "decline"))
        elif focused is self:
            offered = keys(("y", "approve"), ("n", "deny"), ("w", "deny and say why"), *rest)
            if scope:
                offered += "\n" + keys(("r", one_line(f"approve from now on: {scope['text']}")))
        else:
            more = "read on" if scrolls else "more choices"
            offered = keys(("F2", "approve"), ("F3", "deny"), ("Tab", more))
        self.query_one(".keys", Static).update(offered)
