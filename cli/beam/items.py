"""One widget for each kind of event. What others wrote is escaped, and never read as markup."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import VerticalGroup
from textual.content import Content
from textual.events import Click
from textual.widget import Widget
from textual.widgets import Static

from remit.cli.beam.lines import Lines, lines_of
from remit.cli.beam.reply import Reply
from remit.cli.conversations.events import (
    Called,
    Closed,
    Event,
    Noted,
    Planned,
    Prompted,
    Reported,
    Resolved,
    Spoke,
    TurnEnded,
)
from remit.cli.text import one_line, shortened, visible

_PLAN_MARKS = {
    "pending": ("○", "dim"),
    "in_progress": ("◐", "$text-warning"),
    "completed": ("●", "$text-success"),
}
_PROMPT_SHOWN = 20_000


class Call(Widget, can_focus=True):
    """One line, which unfolds. An edit starts unfolded."""

    BINDINGS: ClassVar[list[BindingType]] = [("enter,space", "fold", "Fold")]
    FOCUS_ON_CLICK = False

    def __init__(self, called: Called) -> None:
        super().__init__()
        self.called, self._unfolded = called, bool(called.diff)

    def compose(self) -> ComposeResult:
        called = self.called
        yield Static(self._title(), classes="title")
        if self._unfolded and called.diff:
            yield Lines(lines_of(called.diff, is_diff=True))
        elif self._unfolded:
            cut = shortened(called.subject, 60) != called.subject
            parts = [called.subject] * cut + [called.output.strip("\n") or "(no output)"]
            yield Lines(lines_of("\n\n".join(parts)))

    async def change(self, called: Called) -> None:
        self.called, self._unfolded = called, self._unfolded or bool(called.diff)
        await self.recompose()

    async def action_fold(self) -> None:
        self._unfolded = not self._unfolded
        await self.recompose()

    async def on_click(self, event: Click) -> None:
        if event.widget and event.widget.has_class("title"):
            await self.action_fold()

    def _title(self) -> Content:
        called = self.called
        colour = "$text-error" if called.failed else "$text-success"
        state = f"exit {called.exit_code}" if called.exit_code else called.status
        return Content.assemble(
            ("▾ " if self._unfolded else "▸ ", "$text-warning" if state == "running" else colour),
            (one_line(called.tool.rpartition(".")[2].removeprefix("local_")), "bold"),
            (f" {state}" * called.failed, colour),
            (f" {one_line(shortened(called.subject, 200))}", "dim"),
        )


def widget_for(event: Event) -> Widget | None:
    match event:
        case Prompted():
            cut = " …" * (len(event.text) > _PROMPT_SHOWN)
            return Static(Content(visible(event.text[:_PROMPT_SHOWN]) + cut), classes="prompt")
        case Spoke():
            return Reply(event.text)
        case Called():
            return Call(event)
        case Resolved():
            return Static(_settled(event), classes=f"settled {event.resolution.outcome}")
        case Planned():
            return Static(plan_text(event), classes="plan")
        case Reported():
            head = one_line(f"{event.source} · {event.kind}" if event.source else event.kind)
            title = Static(Content.styled(head, "$text-primary"))
            return VerticalGroup(title, Reply(event.text), classes="report")
        case Noted(tone="plain" | "warning"):
            return _note(event.text, event.tone)
        case TurnEnded(status="cancelled"):
            return _note("Cancelled.", "plain")
        case TurnEnded(status="failed"):
            return _note(f"The turn failed: {event.reason}", "warning")
        case Closed():
            return _note(f"This conversation has ended: {event.reason}", "warning")
    return None


def plan_text(planned: Planned) -> Content:
    return Content("\n").join(
        Content.assemble(_PLAN_MARKS[entry["status"]], f" {one_line(entry['content'])}")
        for entry in planned.entries
    )


def _note(text: str, tone: str) -> Static:
    return Static(Content(visible(text)), classes=f"note {tone}")


def _settled(event: Resolved) -> Content:
    resolution, source = event.resolution, f"{event.source}: " * bool(event.source)
    good = resolution.outcome in ("approved", "answered")
    by = f" by {resolution.by}" * bool(resolution.by) + " (agent)" * (resolution.actor == "agent")
    scope = f"\nFrom now on: {resolution.scope['text']}" if resolution.scope else ""
    return Content.assemble(
        (one_line(f"{resolution.outcome}{by}"), "$text-success" if good else "$text-warning"),
        (f" · {one_line(source + event.ask.summary)}", "dim"),
        visible(f"\n{resolution.text}" * bool(resolution.text) + scope),
    )
