"""A reply as Markdown, in one widget. As it streams, only its last blocks are laid out again.

Textual's own Markdown makes several widgets of each block, which is too slow to open or stream.
"""

from functools import lru_cache
from itertools import pairwise
from typing import ClassVar

from markdown_it import MarkdownIt
from rich import markdown
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.syntax import Syntax
from rich.theme import Theme
from textual.geometry import Size
from textual.selection import Selection
from textual.strip import Strip
from textual.widget import Widget

from remit.cli.text import visible

# A link stays as it was written, so that its target is in sight and nothing opens it. An entity
# could spell a character that `visible` has just taken out.
_PARSER = MarkdownIt("js-default").disable(["link", "image", "autolink", "reference", "entity"])
_BLUE, _AMBER, _GREY = "#57a5e2", "#ffc473", "#a0a0a0"
_STYLES = {
    **{f"h{level}": f"bold {_BLUE}" for level in range(1, 7)},
    **dict.fromkeys(("item.bullet", "item.number", "table.header"), _BLUE),
    **dict.fromkeys(("block_quote", "hr", "table.border"), _GREY),
    "code": _AMBER,
    "code_block": "none",
}
_CONSOLE = Console(theme=Theme({f"markdown.{name}": style for name, style in _STYLES.items()}))
_OPEN_BLOCKS = 2
"""The last one may yet join the one before it, as "2" does once it is "2."."""


class _Heading(markdown.Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.text


class _Code(markdown.CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Syntax(
            str(self.text).rstrip(),
            self.lexer_name,
            theme=self.theme,
            background_color="#1e1e1e",
            word_wrap=True,
            padding=(0, 1),
        )


class _Markdown(markdown.Markdown):
    elements: ClassVar[dict[str, type[markdown.MarkdownElement]]] = {
        **markdown.Markdown.elements,
        "heading_open": _Heading,
        "fence": _Code,
        "code_block": _Code,
    }


_DOCUMENT = _Markdown("", code_theme="github-dark")


class Reply(Widget):
    def __init__(self, text: str) -> None:
        super().__init__()
        self.source, self._wanted = visible(text), text
        self._rows: list[Strip] = []
        self._width = self._settled_rows = self._settled_length = 0

    def grow(self, text: str) -> None:
        """What arrives while it draws is drawn together."""
        self._wanted = text
        self.call_later(self._catch_up)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        if width != self._width:
            self._width, self._settled_rows, self._settled_length = width, 0, 0
            self._lay_out()
        return len(self._rows)

    def render_line(self, y: int) -> Strip:
        row = self._rows[y] if y < len(self._rows) else Strip([])
        row = row.apply_style(self.rich_style)
        if span := self.text_selection and self.text_selection.get_span(y):
            text, start = row.text, span[0]
            cuts = [cell_len(text[:start]), cell_len(text if span[1] < 0 else text[: span[1]])]
            style = self.rich_style + self.selection_style.background_style
            marked = Strip([Segment(row.crop(*cuts).text, style)])
            row = Strip.join([row.crop(0, cuts[0]), marked, row.crop(cuts[1])])
        return row.adjust_cell_length(self.size.width, self.rich_style).apply_offsets(0, y)

    def get_selection(self, selection: Selection) -> tuple[str, str]:
        return selection.extract("\n".join(row.text.rstrip() for row in self._rows)), "\n"

    def _catch_up(self) -> None:
        if (wanted := visible(self._wanted)) == self.source:
            return
        if not wanted.startswith(self.source):
            self._settled_rows = self._settled_length = 0
        self.source, height = wanted, len(self._rows)
        if self._width:
            self._lay_out()
        self.refresh(layout=len(self._rows) != height)

    def _lay_out(self) -> None:
        lines = self.source[self._settled_length :].split("\n")
        tokens = _PARSER.parse("\n".join(lines))
        starts = [0, *[t.map[0] for t in tokens if t.map and t.level == 0][1:]]
        del self._rows[self._settled_rows :]
        for number, (start, end) in enumerate(pairwise([*starts, len(lines)])):
            block = "\n".join(lines[start:end])
            self._rows += [Strip([])] * bool(self._rows)
            self._rows += _rows(block, max(self._width, 8))
            if number < len(starts) - _OPEN_BLOCKS:
                self._settled_rows = len(self._rows)
                self._settled_length += len(block) + 1


@lru_cache(maxsize=8)
def _rows(block: str, width: int) -> list[Strip]:
    _DOCUMENT.parsed = _PARSER.parse(block)
    lines = _CONSOLE.render_lines(_DOCUMENT, _CONSOLE.options.update_width(width), pad=False)
    rows = [Strip(line) for line in lines]
    written = [number for number, row in enumerate(rows) if row.text.strip()]
    return rows[written[0] : written[-1] + 1] if written else []
