"""Where a person types, and the picker above it."""

from collections.abc import Sequence
from contextlib import suppress

from textual import events
from textual.content import Content
from textual.message import Message
from textual.widgets import OptionList, TextArea

from remit.cli.beam.completion import Completion
from remit.cli.conversations.commands import Choice
from remit.cli.text import one_line, shortened, visible
from remit.policies.problems import Invalid
from remit.store.database import StoreDown

_NEWLINE_KEYS = ("shift+enter", "alt+enter", "ctrl+j")


class Picker(OptionList, can_focus=False):
    """Choosing only ever changes the composer's text."""

    choices: Sequence[Choice] = ()

    def offer(self, choices: Sequence[Choice], highlight: bool = True) -> None:
        self.choices, self.display = choices, bool(choices)
        width = max((len(choice.name) for choice in choices), default=0)
        self.set_options(
            Content.assemble(
                one_line(choice.name.ljust(width)),
                (f"  {one_line(shortened(choice.description, 200))}", "dim"),
            )
            for choice in choices
        )
        self.highlighted = 0 if choices and highlight else None

    @property
    def chosen(self) -> Choice | None:
        return None if self.highlighted is None else self.choices[self.highlighted]


class Composer(TextArea):
    class Submitted(Message):
        def __init__(self, text: str) -> None:
            super().__init__()
            self.text = text

    def __init__(self, picker: Picker, completion: Completion) -> None:
        super().__init__(
            compact=True,
            highlight_cursor_line=False,
            placeholder="Say something, or / for commands",
        )
        self.cursor_blink = False
        self._picker, self._completion = picker, completion
        self._said: list[str] = []
        self._back, self._draft = 0, ""
        self._offered_for: str | None = None
        """The text up to the cursor that the picker was filled for, or dismissed at."""

    @property
    def before_cursor(self) -> str:
        return self.get_text_range((0, 0), self.cursor_location)

    def remember(self, text: str) -> None:
        self._said, self._back = [*(old for old in self._said if old != text), text], 0

    def put(self, text: str) -> None:
        """With no picker for it, until it is changed."""
        self.text = visible(text)
        self.move_cursor(self.document.end)
        self._offered_for = self.text
        self._picker.offer(())

    def choose(self, choice: Choice) -> None:
        self._offered_for = None
        self.replace(choice.line, (0, 0), self.cursor_location, maintain_selection_offset=False)

    async def _on_paste(self, event: events.Paste) -> None:
        event.stop().prevent_default()
        self.take(event.text)

    def take(self, text: str) -> None:
        text = visible(text.replace("\r\n", "\n").replace("\r", "\n"))
        self.replace(text, *self.selection, maintain_selection_offset=False)

    def on_text_area_changed(self) -> None:
        self.run_worker(self._suggest())

    def on_text_area_selection_changed(self) -> None:
        self.on_text_area_changed()

    async def _suggest(self) -> None:
        typed, choices = self.before_cursor, []
        if typed != self._offered_for:
            with suppress(Invalid, StoreDown):
                choices = await self._completion.choices(typed)
            if typed == self.before_cursor and typed != self._offered_for:
                self._picker.offer(choices, highlight=typed != "/mission")
                self._offered_for = typed

    async def _on_key(self, event: events.Key) -> None:
        if event.key in ("up", "down", "enter", "tab", "escape"):
            await self._suggest()  # so that a key means the same however fast it came
        if self._pick(event.key) or self._edit(event.key):
            event.stop().prevent_default()

    def _pick(self, key: str) -> bool:
        picker, typed = self._picker, self.before_cursor
        if not picker.choices:
            return False
        match key, picker.chosen:
            case "up", _:
                picker.action_cursor_up()
            case "down", _:
                picker.action_cursor_down()
            case "escape", _:
                picker.offer(())
            case "enter" | "tab", None:
                self.insert(" ")
            case "enter", Choice(line=line) if line.strip() == typed and "/mission" not in line[:8]:
                return False
            case "enter" | "tab", Choice() as choice:
                self.choose(choice)
            case _:
                return False
        return True

    def _edit(self, key: str) -> bool:
        at, rows = self.cursor_location, self.navigator
        if key in _NEWLINE_KEYS:
            self.replace("\n", *self.selection, maintain_selection_offset=False)
        elif key == "enter" and self.before_cursor.endswith("\\"):
            self.replace("\n", (at[0], at[1] - 1), at, maintain_selection_offset=False)
        elif key == "enter":
            if (text := self.text).strip():
                self.remember(text)
                self.put("")
                self.post_message(self.Submitted(text))
        elif key == "up" and rows.is_first_wrapped_line(at) and self._back < len(self._said):
            self._draft = self._draft if self._back else self.text
            self._recall(self._back + 1)
        elif key == "down" and rows.is_last_wrapped_line(at) and self._back:
            self._recall(self._back - 1)
        else:
            return False
        return True

    def _recall(self, back: int) -> None:
        self._back = back
        self.put(self._said[-back] if back else self._draft)
