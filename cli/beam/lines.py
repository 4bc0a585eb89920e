"""A view of many styled lines, of which only the visible ones are drawn. None is ever cut off."""

import textwrap
from collections.abc import Sequence
from typing import ClassVar

from rich.cells import chop_cells
from rich.segment import Segment
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from remit.cli.reviews.reading import Line, Style
from remit.cli.text import visible

_MARKS: dict[str, Style] = {"+": "added", "-": "removed", "@": "hunk"}


def lines_of(text: str, is_diff: bool = False) -> list[Line]:
    lines = visible(text).removesuffix("\n").split("\n")
    if not is_diff:
        return [Line(line) for line in lines]
    # Whatever shows a diff has named its file already.
    body = lines[2:] if lines[0].startswith("--- ") else lines
    return [Line(line, _MARKS.get(line[:1], "plain")) for line in body]


class Lines(ScrollView, can_focus=False):
    COMPONENT_CLASSES: ClassVar[set[str]] = {"plain", "warning", "file", "hunk", "added", "removed"}

    def __init__(self, lines: Sequence[Line] = ()) -> None:
        super().__init__()
        self._lines, self._width = lines, 0
        self._rows: list[Line] = []

    def show(self, lines: Sequence[Line]) -> None:
        self._lines, width, self._width = lines, self._width, 0
        self._wrap(width)
        self.scroll_home(animate=False, immediate=True)
        self.refresh(layout=True)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        self._wrap(width - 1)
        return len(self._rows)

    def on_resize(self) -> None:
        self._wrap(self.content_size.width - 1)

    def render_line(self, y: int) -> Strip:
        row, width = self.scroll_offset.y + y, self.size.width
        if row >= len(self._rows):
            return Strip.blank(width, self.rich_style)
        text, name = self._rows[row]
        style = self.get_component_rich_style(name)
        return Strip([Segment(text, style)]).adjust_cell_length(width, style)

    def _wrap(self, width: int) -> None:
        """`width` leaves a column for the scroll bar."""
        if width > 1 and width != self._width:
            self._width = width
            self._rows = [
                Line(part, style)
                for text, style in self._lines
                for words in (textwrap.wrap(text, width) if style == "warning" else [text])
                for part in chop_cells(words.expandtabs(4), width) or [""]
            ]
            self.virtual_size = Size(width, len(self._rows))
            self._scroll_update(self.virtual_size)
