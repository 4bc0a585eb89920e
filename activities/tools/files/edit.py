"""A file's next bytes. What an edit does not touch stays as it is, byte for byte."""

import codecs
import re
from bisect import bisect_left
from typing import NamedTuple

from remit.activities.tools.files.access import after_lines
from remit.activities.tools.tool import MAX_OUTPUT_BYTES, ToolError

MAX_EDIT_BYTES = MAX_OUTPUT_BYTES
MAX_REPLACEMENTS = 100_000

_BOM = codecs.BOM_UTF8


class Replacement(NamedTuple):
    old: str
    new: str
    every: bool
    names: tuple[str, str]
    """What the tool calls `old` and `every`, for messages."""
    expected: int | None = None
    start_line: int | None = None
    end_line: int | None = None


def rewrite(before: bytes, content: str) -> bytes:
    """`content`, with the BOM and the line ends of the file that it replaces."""
    after = _encode(content)
    if "\ufffd" in content and before.decode(errors="replace").encode() != before:
        raise ToolError(
            "the file has bytes that are not UTF-8, which were read as \ufffd and would be lost."
            " Use edit_file on the text around them"
        )
    if 2 * before.count(b"\r\n") > before.count(b"\n"):
        after = _with_lf(after).replace(b"\n", b"\r\n")
    if before.startswith(_BOM):
        after = _BOM + after.removeprefix(_BOM)
    check_size(len(after))
    return after


def replace(before: bytes, change: Replacement) -> tuple[bytes, int]:
    """The new bytes and the number of replacements. LF and CRLF match each other."""
    body = before.removeprefix(_BOM)
    plain = _with_lf(body)
    old, new = _with_lf(_encode(change.old)), _encode(change.new)
    starts = _find(plain, old, change)
    check_size(len(before) + len(starts) * (len(new) - len(old)))

    # Where in `plain` a CR was taken out: an offset there moves by the number of those before it.
    crs = [match.start() - count for count, match in enumerate(re.finditer(b"\r\n", body))]
    new_lf = _with_lf(new) if crs else new
    new_crlf = new_lf.replace(b"\n", b"\r\n")
    parts = [before[: len(before) - len(body)]]
    done, line_end, last_end = 0, -1, plain.rfind(b"\n")
    for start in starts:
        if line_end < start:
            line_end = plain.find(b"\n", start) if start <= last_end else last_end
        crlf = bisect_left(crs, line_end) < bisect_left(crs, line_end + 1)
        parts += body[done : start + bisect_left(crs, start)], new_crlf if crlf else new_lf
        done = start + len(old) + bisect_left(crs, start + len(old))
    after = b"".join([*parts, body[done:]])
    if after == before:
        raise ToolError("the new text is the same as the old, so nothing would change")
    check_size(len(after))
    return after, len(starts)


def _find(plain: bytes, old: bytes, change: Replacement) -> list[int]:
    name, every = change.names
    low = after_lines(plain, (change.start_line or 1) - 1)
    high = after_lines(plain, change.end_line) if change.end_line else len(plain)
    where = " in those lines" if change.start_line or change.end_line else ""
    count = plain.count(old, low, high)
    if count == 0:
        raise ToolError(
            f"{name} was not found{where}. It is literal text, not a regular expression:"
            " read the file and copy it exactly, with its indentation"
        )
    if change.expected and count != change.expected:
        raise ToolError(
            f"expect_replacements is {change.expected}, but {name} has {count} matches{where}."
            " Nothing was changed"
        )
    if count > MAX_REPLACEMENTS:
        raise ToolError(f"{name} has {count} matches, over the limit of {MAX_REPLACEMENTS}")
    starts = [plain.find(old, low, high)]
    # From the next byte, since a match that overlaps this one leaves as much doubt as any other.
    if not (change.every or change.expected) and plain.find(old, starts[0] + 1, high) >= 0:
        raise ToolError(
            f"{name} has {max(count, 2)} matches{where}."
            f" Add surrounding text to single one out, or set {every} to replace each"
        )
    while len(starts) < count:
        starts.append(plain.find(old, starts[-1] + len(old), high))
    return starts


def check_size(size: int) -> None:
    if size > MAX_EDIT_BYTES:
        raise ToolError(
            f"a file of {size} bytes is over the limit of {MAX_EDIT_BYTES >> 20} MiB for changes."
            " Use local_shell"
        )


def _with_lf(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n")


def _encode(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise ToolError("the text holds half of a surrogate pair. Send valid Unicode") from None
