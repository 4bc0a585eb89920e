"""The whole unified diff of a change, in time that grows no faster than the file."""

import difflib
import io
from collections.abc import Iterator
from itertools import accumulate

from remit.activities.tools.files.access import shown

_SEARCH_STEPS = 2_000_000


class _Matcher(difflib.SequenceMatcher[bytes]):
    """difflib's search is cubic at worst. Past a budget of steps, lines are paired by position.

    The diff is then longer than it need be, and still exact.
    """

    def __init__(self, old: list[bytes], new: list[bytes]) -> None:
        super().__init__(None, old, new)
        self._old, self._new = old, new
        places: dict[bytes, list[int]] = vars(self)["b2j"]
        self._steps = [0, *accumulate(1 + len(places.get(line, ())) for line in old)]
        self._budget = _SEARCH_STEPS

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> difflib.Match:
        ahi, bhi = ahi or 0, bhi or 0
        room = min(ahi - alo, bhi - blo)
        if size := self._run(alo, blo, room, 1):
            return difflib.Match(alo, blo, size)
        if size := self._run(ahi - 1, bhi - 1, room, -1):
            return difflib.Match(ahi - size, bhi - size, size)
        if (steps := self._steps[ahi] - self._steps[alo]) <= self._budget:
            self._budget -= steps
            if (found := super().find_longest_match(alo, ahi, blo, bhi)).size:
                return found
        for skip in range(room):
            if size := self._run(alo + skip, blo + skip, room - skip, 1):
                return difflib.Match(alo + skip, blo + skip, size)
        return difflib.Match(alo, blo, 0)

    def _run(self, i: int, j: int, room: int, step: int) -> int:
        size = 0
        while size < room and self._old[i + size * step] == self._new[j + size * step]:
            size += 1
        return size


def unified_diff(path: str, before: bytes | None, after: bytes, context_lines: int = 3) -> str:
    """`before` is None for a new file. Bytes that are not UTF-8 are shown as escapes."""
    old, new = io.BytesIO(before or b"").readlines(), io.BytesIO(after).readlines()
    source = "/dev/null" if before is None else shown(f"a/{path}")
    head = f"--- {source}\n+++ {shown(f'b/{path}')}\n"
    body = b"".join(_hunks(old, new, context_lines))
    return head + body.decode(errors="backslashreplace").replace("\0", "\\x00")


def _hunks(old: list[bytes], new: list[bytes], context_lines: int) -> Iterator[bytes]:
    for group in _Matcher(old, new).get_grouped_opcodes(context_lines):
        yield b"@@ -%s +%s @@\n" % (
            _span(group[0][1], group[-1][2]),
            _span(group[0][3], group[-1][4]),
        )
        for kind, old_from, old_to, new_from, new_to in group:
            yield from _marked(b" " if kind == "equal" else b"-", old[old_from:old_to])
            if kind != "equal":
                yield from _marked(b"+", new[new_from:new_to])


def _span(start: int, end: int) -> bytes:
    return b"%d,%d" % (start + (end > start), end - start)


def _marked(mark: bytes, lines: list[bytes]) -> Iterator[bytes]:
    if lines:
        yield mark + mark.join(lines)
        if not lines[-1].endswith(b"\n"):
            yield b"\n\\ No newline at end of file\n"
