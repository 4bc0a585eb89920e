"""`read_file` and `read_file_range`."""

import codecs
import hashlib
import io
import os
import threading
from typing import NamedTuple

from pydantic import Field

from remit.activities.tools.files.access import (
    BLOCK_BYTES,
    FILES,
    AtPath,
    admit,
    after_lines,
    as_text,
    check_range,
    file_settings,
    looks_binary,
    open_file,
    refuse_withheld,
)
from remit.activities.tools.files.thread import in_thread
from remit.activities.tools.tool import Context, Output, Seen, ToolError

MAX_FILE_BYTES = 256 << 20
"""Every read hashes the whole file, and has to stay quick."""

_INLINE_BYTES = 256 << 10


class ReadFile(AtPath):
    start_line: int | None = Field(None, ge=0)
    """The first line to return, counted from 1."""
    end_line: int | None = Field(None, ge=0)
    """The last line to return."""
    force: bool = False
    """Read a file that looks binary."""


class ReadFileRange(AtPath):
    start_line: int = Field(ge=0)
    """The first line to return, counted from 1."""
    end_line: int = Field(ge=0)
    """The last line to return."""


class _Scan(NamedTuple):
    window: bytes
    """From the first line wanted, and longer than the limit if the file goes on that far."""
    lines: int
    sha256: str


def screen_read(args: AtPath, context: Context) -> None:
    admit(args.path, context.root, file_settings(context, FILES))


async def read_file_range(args: ReadFileRange, context: Context) -> Output:
    refuse_withheld(args.path, context)
    ranged = ReadFile(path=args.path, start_line=args.start_line or 1, end_line=args.end_line)
    return await read_file(ranged, context)


async def read_file(args: ReadFile, context: Context) -> Output:
    check_range(args.start_line, args.end_line)
    limits = file_settings(context, FILES)
    limit = min(limits.read_limit, limits.output_limit)
    first = args.start_line or 1
    with open_file(context.root, args.path) as file:
        size = os.fstat(file.fileno()).st_size
        _refuse_large(args, size, limits.read_limit)
        if not args.force and looks_binary(os.pread(file.fileno(), 8192, 0)):
            raise ToolError(f"{args.path} looks binary. To read it anyway, use read_file's force")
        if size <= _INLINE_BYTES:
            scan = _scan(file, size, first, limit)
        else:
            scan = await in_thread(lambda stop: _scan(file, size, first, limit, stop))
    if first > max(scan.lines, 1):
        raise ToolError(f"{args.path} ends at line {scan.lines}, before start_line {first}")

    last = min(args.end_line or scan.lines, scan.lines)
    wanted = scan.window[: after_lines(scan.window, last - first + 1)]
    text = as_text(wanted) if len(wanted) <= limit else _cut(wanted[:limit], first, scan.lines)
    whole = first == 1 and last == scan.lines and len(wanted) <= limit
    seen = Seen(path=context.root.contain(args.path), sha256=scan.sha256, whole=whole)
    return Output(value=text, seen=seen)


def _refuse_large(args: ReadFile, size: int, read_limit: int) -> None:
    if size > MAX_FILE_BYTES:
        raise ToolError(
            f"{args.path} has {size} bytes, and no file over {MAX_FILE_BYTES >> 20} MiB is read."
            " Use grep or local_shell"
        )
    if size > read_limit and not (args.start_line or args.end_line):
        raise ToolError(
            f"{args.path} has {size} bytes, over the limit of {read_limit} (_max_read_bytes)."
            " Read it in parts with start_line and end_line, or search it with grep"
        )


def _scan(
    file: io.BufferedReader, size: int, first: int, limit: int, stop: threading.Event | None = None
) -> _Scan:
    digest = hashlib.sha256()
    window = bytearray()
    breaks, unfinished = 0, False
    # Only `size` bytes, so that a file that keeps growing does not keep the read going.
    for offset in range(0, size, BLOCK_BYTES):
        if stop and stop.is_set():
            break
        block = file.read(min(BLOCK_BYTES, size - offset))
        digest.update(block)
        if offset == 0:
            block = block.removeprefix(codecs.BOM_UTF8)
        to_skip = first - 1 - breaks
        breaks += block.count(b"\n")
        if breaks >= first - 1 and len(window) <= limit:
            window += block[after_lines(block, to_skip) :]
        unfinished = block[-1:] not in (b"", b"\n")
    return _Scan(bytes(window[: limit + 1]), breaks + unfinished, digest.hexdigest())


def _cut(head: bytes, first: int, lines: int) -> str:
    if end := head.rfind(b"\n") + 1:
        following = first + head.count(b"\n")
        return (
            f"{as_text(head[:end])}[Cut after line {following - 1} of {lines}."
            f" For the rest, read again with start_line={following}.]"
        )
    more = f" For the next lines, read again with start_line={first + 1}." * (first < lines)
    return (
        f"{as_text(head)}\n[Line {first} is cut after {len(head)} bytes."
        f" For the rest of it, use grep or local_shell.{more}]"
    )
