"""Keeps secrets out of a patch, and alters it only where a changed line holds one."""

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

from remit.activities.worktrees.git import Git

_SECTION = re.compile(rb"^(?=diff --git )", re.MULTILINE)
_INDEX = re.compile(rb"^index ([0-9a-f]+)\.\.([0-9a-f]+)", re.MULTILINE)
_SUBMODULE = re.compile(rb"^(index \S+|(new|deleted) file mode) 160000$", re.MULTILINE)
_HUNK = re.compile(rb"@@ -(\d+)(,0)?\S* \+(\d+)(,0)?")
# A line, with the remark that no line break ends it.
_LINE = re.compile(rb"(.)(.*)(\n(?:\\.*\n)?)")


class Section(NamedTuple):
    """One file's part of a patch that was made with `--full-index`."""

    header: bytes
    hunks: bytes
    altered: tuple[str, ...] = ()
    """Where a secret is out of its name or of a changed line, so it is not what the agent did."""
    narrowed: bool = False
    """It does not quote the unchanged lines that hold a secret. Its effect is the same."""

    @property
    def is_binary(self) -> bool:
        return b"\nBinary files " in self.header

    @property
    def blobs(self) -> tuple[str, str]:
        """The old and the new one that its hunks quote, or blank."""
        index = _INDEX.search(self.header)
        if not (index and self.hunks) or _SUBMODULE.search(self.header):
            return "", ""
        old, new = (blob.decode() if blob.strip(b"0") else "" for blob in index.groups())
        return old, new


class _Line(NamedTuple):
    sign: bytes
    text: bytes
    end: bytes
    old: int
    new: int
    """How many lines of each blob come before it."""
    had_secret: bool

    @property
    def place(self) -> str:
        return f"removed line {self.old + 1}" if self.sign == b"-" else f"line {self.new + 1}"

    @property
    def is_quoted(self) -> bool:
        return self.sign != b"@" and not (self.sign == b" " and self.had_secret)


def redacted(patch: bytes, git: Git, redact: Callable[[bytes], bytes]) -> list[Section]:
    """Whole files are searched, since a hunk may show the middle of a key and not its start."""
    parts = list(_sections(patch))
    blobs = git.blobs({blob for part in parts for blob in part.blobs if blob})
    secretive = {
        name: clean.split(b"\n") for name, blob in blobs.items() if (clean := redact(blob)) != blob
    }
    return [_with_clean_names(_with_clean_hunks(part, secretive), redact) for part in parts]


def _sections(patch: bytes) -> Iterator[Section]:
    for part in filter(None, _SECTION.split(patch)):
        start = part.find(b"\n@@ ") + 1 or len(part)
        yield Section(part[:start], part[start:])


def _with_clean_names(part: Section, redact: Callable[[bytes], bytes]) -> Section:
    if redact(part.header) == part.header:
        return part
    # By line, so that no blob's id passes for a key.
    rows = (row if _INDEX.match(row) else redact(row) for row in part.header.split(b"\n"))
    header = b"\n".join(rows)
    name = ("the name",) * (header != part.header)
    return part._replace(header=header, altered=(*name, *part.altered))


def _with_clean_hunks(part: Section, secretive: Mapping[str, list[bytes]]) -> Section:
    old, new = map(secretive.get, part.blobs)
    if not (old or new):
        return part
    lines = list(_lines(part.hunks, old, new))
    secret = [line for line in lines if line.had_secret]
    runs = (list(run) for quoted, run in groupby(lines, lambda line: line.is_quoted) if quoted)
    hunks = b"".join(_hunk(run) for run in runs if any(line.sign != b" " for line in run))
    altered = tuple(line.place for line in secret if line.sign != b" ")
    return Section(part.header, hunks, altered, len(altered) < len(secret))


def _lines(hunks: bytes, old: list[bytes] | None, new: list[bytes] | None) -> Iterator[_Line]:
    """`old` and `new` are a blob's redacted lines, where it has a secret."""
    at_old = at_new = 0
    for sign, text, end in map(re.Match.groups, _LINE.finditer(hunks)):
        if hunk := _HUNK.match(sign + text):
            at_old, at_new = int(hunk[1]) - (not hunk[2]), int(hunk[3]) - (not hunk[4])
        sides = ((b" -", old, at_old), (b" +", new, at_new))
        seen = (side[at] for signs, side, at in sides if side and sign in signs)
        clean = next((each for each in seen if each != text), text)
        yield _Line(sign, clean, end, at_old, at_new, clean != text)
        at_old += sign in b" -"
        at_new += sign in b" +"


def _hunk(lines: list[_Line]) -> bytes:
    """Without git's heading, which is some earlier line, cut short."""
    old, new = (sum(line.sign in signs for line in lines) for signs in (b" -", b" +"))
    place = lines[0].old + bool(old), old, lines[0].new + bool(new), new
    return b"@@ -%d,%d +%d,%d @@\n" % place + b"".join(b"".join(line[:3]) for line in lines)
