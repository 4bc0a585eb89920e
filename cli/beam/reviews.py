"""`/external-diff`: the patches of write runs, to read and then to land or discard."""

from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList, Static

from remit.cli.beam.card import keys
from remit.cli.beam.lines import Lines
from remit.cli.client import Remit
from remit.cli.reviews import deciding, reading
from remit.cli.text import one_line, shortened
from remit.policies.problems import Invalid
from remit.store.database import StoreDown
from remit.store.reviews import Review

_FAILURES = (deciding.Refused, Invalid, StoreDown)


class Reviews(ModalScreen[None]):
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        ("escape", "back", "Close"),
        ("up", "choose(-1)", "Previous"),
        ("down", "choose(1)", "Next"),
        ("k", "move(-1)", "Up"),
        ("j", "move(1)", "Down"),
        ("pageup", "page(-1)", "Page up"),
        ("pagedown", "page(1)", "Page down"),
        ("f", "flagged", "Allow flagged paths"),
        ("a", "apply", "Apply"),
    ]

    def __init__(self, remit: Remit) -> None:
        super().__init__()
        self._remit = remit
        self._pending: list[Review] = []
        self._reading: reading.Reading | None = None
        self._allows_flagged = self._discarding = False
        self._list, self._patch = OptionList(compact=True), Lines()
        self._list.can_focus = False
        self._said, self._keys = Static(classes="said"), Static(classes="keys")
        self._hash = Input(placeholder=f"The hash's first {deciding.PREFIX_DIGITS} hex digits")
        self._hash.display, self._hash.compact = False, True

    def compose(self) -> ComposeResult:
        yield from (self._list, self._patch, self._said, self._hash, self._keys)

    async def on_mount(self) -> None:
        self._list.border_title = "Pending reviews"
        await self._load()

    async def on_option_list_option_highlighted(self, event: OptionList.OptionHighlighted) -> None:
        if event.option_index < len(self._pending):
            await self._read(self._pending[event.option_index])

    async def on_key(self, event: events.Key) -> None:
        """After `d`, `y` discards and any other key does not. A binding could be overtaken."""
        if self._discarding and self._reading:
            event.stop().prevent_default()
            self._discarding, run = False, self._reading.review.id
            if event.key != "y":
                self._say("Nothing was discarded.")
                return
            try:
                await deciding.discard(self._remit, run)
                self._say(f"Discarded {run}.")
            except _FAILURES as error:
                self._say(str(error))
            await self._load()
        elif event.key == "d" and self._reading and not self._hash.display:
            self._discarding = True
            self._say(f"Discard the patch of {self._reading.review.id}? Press y.")

    def action_back(self) -> None:
        if self._hash.display:
            self._put_hash_away()
            self._say("Nothing was applied.")
        else:
            self.dismiss()

    def action_choose(self, step: int) -> None:
        if not self._hash.display:
            (self._list.action_cursor_down if step > 0 else self._list.action_cursor_up)()
            self._say("")

    def action_move(self, rows: int) -> None:
        self._patch.scroll_relative(y=rows, animate=False)

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(self._patch.size.height - 1, 1))

    def action_flagged(self) -> None:
        self._allows_flagged = not self._allows_flagged
        self._say("Flagged paths are allowed, for this review." * self._allows_flagged)

    def action_apply(self) -> None:
        if not self._reading:
            return
        review, patch, _ = self._reading
        try:
            deciding.check(review, patch, self._allows_flagged)
        except deciding.Refused as refused:
            self._say(str(refused).replace("pass --allow-flagged", "press f"))
            return
        self._hash.display = True
        self._hash.focus()
        self._patch.scroll_home(animate=False)
        digits = f"the first {deciding.PREFIX_DIGITS} digits of its hash"
        self._say(f"To land it on the branch {review.branch}, type {digits}.")

    async def on_input_submitted(self, event: Input.Submitted) -> None:
        typed, shown = event.value, self._reading
        self._put_hash_away()
        if not shown:
            return
        try:
            landed = await deciding.apply(self._remit, shown.review.id, typed, self._allows_flagged)
        except deciding.Cancelled:
            self._say("That is not how the hash starts. Nothing was applied.")
        except _FAILURES as error:
            self._say(str(error))
        else:
            self._say(f"Landed on the branch {landed.branch}.")
            await self._load()

    async def _load(self) -> None:
        self._reading = None
        try:
            self._pending = await reading.pending(self._remit)
        except _FAILURES as error:
            self._say(str(error))
        self._list.set_options(map(_row, self._pending))
        self._patch.show([reading.Line("No review is pending.")] * (not self._pending))
        self._list.highlighted = 0 if self._pending else None
        self._show_keys()

    async def _read(self, review: Review) -> None:
        """What was allowed, or half typed, was so for another patch."""
        self._reading, self._allows_flagged, self._discarding = None, False, False
        self._put_hash_away()
        try:
            self._reading = await reading.read(self._remit, review.id)
        except _FAILURES as error:
            self._say(str(error))
        self._patch.show(self._reading.lines if self._reading else [])
        self._show_keys()

    def _put_hash_away(self) -> None:
        self._hash.display, self._hash.value = False, ""
        self.set_focus(None)

    def _say(self, text: str) -> None:
        self._said.update(Content(one_line(text)))
        self._show_keys()

    def _show_keys(self) -> None:
        flagged = "forbid flagged" if self._allows_flagged else "allow flagged"
        offered = [("↑↓", "choose"), ("j k", "scroll"), ("f", flagged)]
        offered += [("a", "apply"), ("d", "discard")]
        if self._hash.display:
            self._keys.update(keys(("Enter", "apply"), ("Esc", "back")))
        else:
            self._keys.update(keys(*(offered if self._pending else ()), ("Esc", "close")))


def _row(review: Review) -> Content:
    return Content.assemble(
        one_line(f"{review.id}  {review.agent}  "),
        ("flagged  " * bool(review.flagged), "$text-warning"),
        one_line(shortened(review.task, 200)),
    )
