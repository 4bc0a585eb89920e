"""`grep`: the lines that hold a text or match a regular expression."""

import codecs
import io
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import closing

from pydantic import Field

from remit.activities.tools.browse.patterns import MATCH_SECONDS, MAX_PATTERN_CHARS, compile_regex
from remit.activities.tools.browse.walk import MAX_DEPTH, Entry, Halt, Listing, Walk, open_entry
from remit.activities.tools.files.access import (
    BLOCK_BYTES,
    as_text,
    check_range,
    looks_binary,
    open_file,
    refuse_withheld,
    shown,
)
from remit.activities.tools.tool import MAX_OUTPUT_BYTES, Arguments, Context, ToolError
from remit.policies.containment import Root

_LINE_CHARS = 400
_GLANCE_SECONDS = 0.05
# With these, a search of many lines at once could miss what a search of one line finds.
_SEES_PAST_LINE = re.compile(r"\\[AZzGK]|\(\?<?[!>(]|\(\?\w*-|\(\*|[*+?}]\+")


class Grep(Arguments):
    pattern: str = Field(min_length=1, max_length=MAX_PATTERN_CHARS)
    """Literal, case-sensitive text, unless regex is set."""
    path: str
    """A file, or a directory to search in full. The whole workspace is "."."""
    regex: bool = False
    """Read pattern as a Python regular expression. Start it with (?i) to ignore case."""
    start_line: int | None = Field(None, ge=0)
    """The first line of each file to look in, counted from 1."""
    end_line: int | None = Field(None, ge=0)
    """The last line of each file to look in."""


def grep(args: Grep, context: Context, walk: Walk) -> str:
    check_range(args.start_line, args.end_line)
    search = _Search(args, walk)
    notes = []
    try:
        if is_directory(context.root, args.path):
            with closing(walk.entries(args.path, MAX_DEPTH)) as entries:
                for entry in entries:
                    search.entry(entry)
        else:
            refuse_withheld(args.path, context)
            with open_file(context.root, args.path) as file:
                if looks_binary(file.peek()):
                    raise ToolError(f"{args.path} looks binary, so it has no lines to search")
                search.file(context.root.contain(args.path), _blocks(file, walk))
    except Halt as halt:
        notes.append(str(halt))
    if walk.too_deep:
        notes.append(f"Did not look deeper than {MAX_DEPTH} directories")
    return search.found.text("No matches.", notes + walk.notes(not search.found.lines))


def is_directory(root: Root, path: str) -> bool:
    return os.path.isdir(os.path.join(root.path, root.contain(path)))


class _Search:
    def __init__(self, args: Grep, walk: Walk) -> None:
        if "\n" in args.pattern:
            raise ToolError("pattern has a line break, but grep looks at one line at a time")
        self._text, self._walk = args.pattern, walk
        self._bytes = args.pattern.encode(errors="replace")
        self._regex = compile_regex(args.pattern) if args.regex else None
        self._by_line = args.regex and bool(_SEES_PAST_LINE.search(args.pattern))
        self._first, self._last = args.start_line or 1, args.end_line or float("inf")
        self._largest = walk.limits.read_limit
        self.found = Listing(walk.limits.output_limit)

    def entry(self, entry: Entry) -> None:
        if entry.kind != "file":
            return
        if not entry.readable:
            self._walk.leave_out("that the envelope asks about (use read_file)", entry.path)
            return
        try:
            descriptor, size = open_entry(entry)
            try:
                data = os.read(descriptor, size if size <= self._largest else 8192)
            finally:
                os.close(descriptor)
        except OSError:
            self._walk.leave_out("that could not be opened", entry.path)
            return
        if looks_binary(data):
            return
        if size > self._largest:
            self._walk.leave_out("over _max_read_bytes (name one as path)", entry.path)
        else:
            self.file(entry.path, (data,))

    def file(self, path: str, blocks: Iterable[bytes]) -> None:
        """Each of `blocks` ends where a line does."""
        number, previous = 1, b""
        for block in blocks:
            number += previous.count(b"\n")
            if number > self._last:
                return
            previous = block if previous else block.removeprefix(codecs.BOM_UTF8)
            if self._regex or self._bytes in block:
                self._block(path, number, as_text(previous).replace("\r\n", "\n"))

    def _block(self, path: str, first: int, text: str) -> None:
        if not text or self._surely_lacks(text):
            return
        for number, line in enumerate(text.removesuffix("\n").split("\n"), first):
            self._walk.check()
            if self._first <= number <= self._last and (at := self._find(line, path)) >= 0:
                self._add(f"{shown(path)}:{number}:{_around(line, at)}")

    def _surely_lacks(self, text: str) -> bool:
        """One search of all lines is far quicker than one of each, unless the pattern runs on."""
        if self._regex is None or self._by_line:
            return False
        try:
            return not self._regex.search(text, timeout=_GLANCE_SECONDS, concurrent=True)
        except TimeoutError:
            return False

    def _find(self, text: str, path: str) -> int:
        if self._regex is None:
            return text.find(self._text)
        try:
            match = self._regex.search(text, timeout=MATCH_SECONDS, concurrent=True)
        except (TimeoutError, MemoryError):
            raise ToolError(
                f"pattern took over {MATCH_SECONDS:g} seconds on {shown(path)}. Simplify it:"
                " nested or adjacent repeats are the usual cause"
            ) from None
        return match.start() if match else -1

    def _add(self, line: str) -> None:
        count = len(self.found.lines)
        if count == self._walk.limits.max_grep_matches or not self.found.add(line):
            raise Halt(f"Stopped after {count} matches. For the rest, narrow pattern or path")


def _blocks(file: io.BufferedReader, walk: Walk) -> Iterator[bytes]:
    while block := file.read(BLOCK_BYTES):
        walk.check()
        rest = file.readline(MAX_OUTPUT_BYTES)
        if len(rest) == MAX_OUTPUT_BYTES:
            yield block[: block.rfind(b"\n") + 1]
            raise Halt(f"Stopped at a line of over {MAX_OUTPUT_BYTES >> 20} MiB. Use local_shell")
        yield block + rest


def _around(line: str, at: int) -> str:
    """A minified file must not fill the output with one line."""
    start = max(0, min(at - _LINE_CHARS // 4, len(line) - _LINE_CHARS))
    end = start + _LINE_CHARS
    return f"{'…' * (start > 0)}{line[start:end]}{'…' * (end < len(line))}"
