"""Takes secrets out of a patch, and puts back those that the base commit holds anyway."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from remit.activities.worktrees.git import Git

_SECTION = re.compile(rb"^(?=diff --git )", re.MULTILINE)
_INDEX = re.compile(rb"^index ([0-9a-f]+)\.\.([0-9a-f]+)", re.MULTILINE)
_HUNK = re.compile(rb"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@")


class Section(NamedTuple):
    """One file's part of a patch that was made with `--full-index`."""

    header: bytes
    hunks: bytes
    old: str
    new: str
    """The blobs that its hunks quote, or blank."""

    @property
    def unreadable(self) -> tuple[str, str] | None:
        """The old and the new blob, if one of them is binary."""
        index = _INDEX.search(self.header) if b"\nBinary files " in self.header else None
        return (index[1].decode(), index[2].decode()) if index else None


class Line(NamedTuple):
    text: bytes
    old: int
    new: int
    """Its index among the lines of each blob, where it has one."""


class Cleaned(NamedTuple):
    patch: bytes
    altered: set[str]
    """The new blobs of which it hides something that the agent wrote."""


def sections(patch: bytes) -> list[Section]:
    found = []
    for part in filter(None, _SECTION.split(patch)):
        start = part.find(b"\n@@ ") + 1 or len(part)
        index = _INDEX.search(part, 0, start) if start < len(part) else None
        ids = [blob.decode() for blob in index.groups()] if index else ["", ""]
        # A submodule's id names no blob.
        old, new = (i if i.strip("0") and b" 160000\n" not in part[:start] else "" for i in ids)
        found.append(Section(part[:start], part[start:], old, new))
    return found


def redacted(patch: bytes, git: Git, redact: Callable[[bytes], bytes]) -> Cleaned:
    """Whole files are searched, since a hunk may show the middle of a key and not its start."""
    parts = sections(patch)
    blobs = git.blobs({blob for part in parts for blob in (part.old, part.new) if blob})
    secretive = {
        name: clean.split(b"\n") for name, blob in blobs.items() if (clean := redact(blob)) != blob
    }
    pieces: list[bytes] = []
    altered = set()
    for part in parts:
        hunks = part.hunks
        if part.old in secretive or part.new in secretive:
            lines = []
            for line in _lines(part):
                lines.append(_cleaned(line, part, secretive))
                if line.text.startswith(b"+") and lines[-1] != line.text:
                    altered.add(part.new)
            hunks = b"\n".join([*lines, b""])
        header = part.header
        if redact(header) != header:  # by line, so that no blob's id passes for a key
            rows = header.split(b"\n")
            header = b"\n".join(row if _INDEX.match(row) else redact(row) for row in rows)
        pieces += header, hunks
    return Cleaned(b"".join(pieces), altered)


def restored(patch: bytes, git: Git, mark: bytes) -> bytes:
    """The lines that it quotes from the base, as they are there. No added line changes."""
    parts = sections(patch)
    blobs = git.blobs({part.old for part in parts if part.old and mark in part.hunks})
    pieces: list[bytes] = []
    for part in parts:
        hunks = part.hunks
        if part.old in blobs:
            old = blobs[part.old].split(b"\n")
            hunks = b"".join(
                (text[:1] + old[at] if text[:1] in b" -" and at < len(old) else text) + b"\n"
                for text, at, _ in _lines(part)
            )
        pieces += part.header, hunks
    return b"".join(pieces)


def _cleaned(line: Line, part: Section, secretive: Mapping[str, list[bytes]]) -> bytes:
    sign = line.text[:1]
    if hunk := _HUNK.match(line.text):
        return hunk[0]  # the heading after it is some earlier line, cut short
    for signs, blob, at in ((b" -", part.old, line.old), (b" +", part.new, line.new)):
        if sign in signs and blob in secretive and secretive[blob][at] != line.text[1:]:
            return sign + secretive[blob][at]
    return line.text


def _lines(part: Section) -> Iterator[Line]:
    old = new = 0
    for text in part.hunks.split(b"\n")[:-1]:
        yield Line(text, old, new)
        if hunk := _HUNK.match(text):
            old, new = int(hunk[1]) - 1, int(hunk[2]) - 1
        old += text[:1] in b" -"
        new += text[:1] in b" +"
