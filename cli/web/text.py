"""Text for a page: all of it shows, in the order that it has, a bounded piece at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import regex
from markupsafe import Markup, escape

PAGE_LINES = 1000
PAGE_CHARACTERS = 100_000

# What shows as nothing or as a mere space, and marks piled high enough to cover other lines.
_UNSEEN = (
    r"(?![\t\n ])(?!(?<=\p{Extended_Pictographic})\ufe0f)"
    r"[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc]|(?<=\p{M}{3})\p{M}"
)
_IN_PROSE = regex.compile(_UNSEEN)
_IN_CODE = regex.compile(rf"(?P<unseen>(?:{_UNSEEN})+)|(?:(?!{_UNSEEN})[^\x00-\x7f])+")
# Trailing ones, runs past the indentation, and one by a slash: where a row ends, `/tmp/ x` would
# pass for `/tmp/x`.
_TELLING_SPACES = regex.compile(r"^[+-]? +(?=[^ ])(*SKIP)(*FAIL)| {2,}| $|(?<=/) | (?=/)")


class Line(NamedTuple):
    number: int | None
    """None where a line goes on from the page before."""
    text: str


@dataclass(frozen=True)
class Page:
    lines: list[Line]
    number: int
    count: int

    @property
    def has_marks(self) -> bool:
        return any(_IN_CODE.search(line.text) for line in self.lines)


def legible(text: str) -> str:
    return _IN_PROSE.sub(lambda match: _spelt(match[0]), text)


def marked(text: str) -> Markup:
    """An escape is set apart from one that was typed, and other alphabets from look-alike ASCII."""

    def mark(match: regex.Match[str]) -> str:
        return f"<mark>{_spelt(match[0])}</mark>" if match["unseen"] else f"<u>{match[0]}</u>"

    return Markup(_IN_CODE.sub(mark, str(escape(text))))


def spaced(line: Markup) -> Markup:
    """For shading its tabs, and the spaces that could hide something."""
    shaded = _TELLING_SPACES.sub(r"<i>\g<0></i>", str(line))
    return Markup(regex.sub("\t+", r'<i class="tab">\g<0></i>', shaded))


def page_of(text: str, wanted: int) -> Page:
    """Past the end, it is the last one."""
    text = text.removesuffix("\n")
    spans = list(_spans(text))
    number = min(wanted, len(spans))
    start, end = spans[number - 1]
    first = text.count("\n", 0, start) + 1
    piece = text[start:end] if number == len(spans) else text[start:end].removesuffix("\n")
    lines = [Line(n, line) for n, line in enumerate(piece.split("\n"), first)]
    if start and text[start - 1] != "\n":
        lines[0] = Line(None, lines[0].text)
    return Page(lines, number, len(spans))


def _spans(text: str) -> Iterator[tuple[int, int]]:
    start = 0
    while True:
        limit = min(start + PAGE_CHARACTERS, len(text))
        breaks = list(islice(regex.finditer("\n", text, pos=start, endpos=limit), PAGE_LINES))
        if limit == len(text) and len(breaks) < PAGE_LINES:
            yield start, limit
            return
        end = breaks[-1].end() if breaks else limit
        yield start, end
        start = end


def _spelt(characters: str) -> str:
    return characters.encode("unicode_escape").decode()
