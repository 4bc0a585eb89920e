"""Writing to a terminal. Whatever a model, tool or file said stays text there."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

_CONTROLS = "\x00-\x08\x0b-\x1f\x7f-\x9f"
# These take no room, reorder what is around them, or break a line where no break shows.
_UNSEEN = (
    "\u00ad\u061c\u180e\u200b-\u200f\u2028-\u202e\u2060-\u206f\ufeff\ufff9-\ufffb"
    "\ud800-\udfff\U000e0000-\U000e007f"
)
_HIDDEN = f"[{_CONTROLS}{_UNSEEN}]"
_HIDDEN_IN_RESULT = f"(?!\r\n)[{_CONTROLS}\ud800-\udfff]"


def visible(text: str) -> str:
    """Keeps line breaks and tabs."""
    return re.sub(_HIDDEN, _escape, text)


def one_line(text: object) -> str:
    return re.sub("[\n\t]", _escape, visible(str(text)))


def quoted(text: str) -> str:
    """With a bar before each line, so that none can pass for one of remit's own."""
    return "\n".join(f"  | {line}" for line in visible(text).removesuffix("\n").split("\n"))


def say(*lines: str) -> None:
    """The caller has made `lines` safe."""
    print(*lines, sep="\n", flush=True)


def tell(*lines: str) -> None:
    """Progress and advice, on stderr."""
    print(*lines, sep="\n", file=sys.stderr, flush=True)


def say_result(value: Any) -> None:
    """A program that reads it gets CRLF and joined scripts as they are, but no escape sequence."""
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    text = visible(text) if sys.stdout.isatty() else re.sub(_HIDDEN_IN_RESULT, _escape, text)
    print(text, end="" if text.endswith("\n") else "\n", flush=True)


def say_json(value: Any, indent: int | None = 2) -> None:
    say(json.dumps(value, indent=indent, default=lambda model: model.model_dump(mode="json")))


def say_fields(fields: Iterable[tuple[str, object]]) -> None:
    say(*_columns([(f"{name}:", value) for name, value in fields if value not in ("", None)]))


def say_table(header: Sequence[str], rows: Sequence[Sequence[object]], empty: str) -> None:
    if rows:
        say(*_columns([header, *rows]))
    else:
        tell(empty)


def shortened(text: str, length: int) -> str:
    text = " ".join(text[: length * 4].split())
    return text if len(text) <= length else text[: length - 1] + "…"


def _columns(rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def _escape(match: re.Match[str]) -> str:
    return match.group().encode("unicode_escape").decode()
