"""The `native-fs-browse` toolset."""

import os
import stat
from collections.abc import Awaitable, Callable
from contextlib import closing
from datetime import UTC, datetime
from typing import Any, TypeVar

from pydantic import Field

from remit.activities.tools.browse.grep import Grep, grep, is_directory
from remit.activities.tools.browse.patterns import MAX_PATTERN_CHARS, file_glob
from remit.activities.tools.browse.walk import Entry, Halt, Listing, Walk
from remit.activities.tools.files.access import (
    BLOCK_BYTES,
    BROWSE,
    AtPath,
    FileSettings,
    Missing,
    admit,
    ask_if_withheld,
    file_settings,
    open_file,
    refuse_withheld,
    shown,
    withheld,
)
from remit.activities.tools.files.thread import in_thread
from remit.activities.tools.tool import Arguments, Context, Output, Tool, ToolError
from remit.policies.verdicts import Action

A = TypeVar("A", bound=Arguments)

_MARKS = {"directory": "/", "link": "@"}


class ListDir(Arguments):
    path: str = ""
    """A directory, relative to the workspace. The default is the workspace itself."""
    recursive: bool = False
    max_depth: int | None = Field(None, ge=0)
    """How many levels to list. 1 is the directory's own entries."""
    offset: int = Field(0, ge=0)
    """How many entries to skip, to go on from a listing that was cut."""


class FindFiles(Arguments):
    pattern: str = Field(min_length=1, max_length=MAX_PATTERN_CHARS)
    """A glob. *.py matches names at any depth; src/**/*.{ts,tsx} matches paths."""
    path: str = ""
    """The directory to look in. The default is the workspace."""


def _start(path: str, context: Context, limits: FileSettings) -> str:
    """With no path, a call starts at the top of what it may see."""
    return path or (limits.allowed_dir if context.root.locate(limits.allowed_dir).inside else ".")


def _screen(args: AtPath | Grep | ListDir | FindFiles, context: Context) -> None:
    limits = file_settings(context, BROWSE)
    admit(_start(args.path, context, limits), context.root, limits)


async def _ask_before_grep(args: Grep, context: Context) -> str | None:
    if is_directory(context.root, args.path):
        return None
    return await ask_if_withheld(AtPath(path=args.path), context)


def _walking(work: Callable[[A, Context, Walk], Any]) -> Callable[[A, Context], Awaitable[Output]]:
    async def run(args: A, context: Context) -> Output:
        limits = file_settings(context, BROWSE)
        value = await in_thread(lambda stop: work(args, context, Walk(context, limits, stop)))
        return Output(value=value)

    return run


def _list_dir(args: ListDir, context: Context, walk: Walk) -> str:
    limits = walk.limits
    wanted = args.max_depth or (limits.max_list_depth if args.recursive else 1)
    depth = min(wanted, limits.max_list_depth)
    extensions = tuple(f".{one.lstrip('*.').lower()}" for one in limits.list_extensions)
    listing, notes, count = Listing(limits.output_limit), [], 0
    start = _start(args.path, context, limits)
    try:
        with closing(walk.entries(start, depth, limits.max_list_scan)) as entries:
            for entry in entries:
                if entry.kind != "directory" and not entry.name.lower().endswith(extensions or ""):
                    walk.leave_out("that _list_extensions does not list")
                    continue
                if count >= args.offset and not listing.add(_line(entry)):
                    raise Halt(f"Cut here. For the rest, list again with offset={count}")
                count += 1
    except Halt as halt:
        notes.append(str(halt))
    if walk.too_deep and (args.recursive or depth < wanted):
        notes.append(f"Listed to depth {depth}. For what is deeper, list a subdirectory")
    return listing.text("No entries.", notes + walk.notes(with_ignored=True))


def _find_files(args: FindFiles, context: Context, walk: Walk) -> str:
    limits = walk.limits
    path = _start(args.path, context, limits)
    start = context.root.contain(path)
    prefix = "" if start == "." else f"{start}/"
    glob = file_glob(args.pattern.removeprefix(f"{context.root.path}/"))
    listing, notes = Listing(limits.output_limit), []
    try:
        with closing(walk.entries(path, limits.max_find_depth)) as entries:
            for entry in entries:
                # Models write a path pattern from the workspace as often as from `path`.
                if entry.kind == "directory" or not any(
                    glob.match(form, entry.name) for form in {entry.path, entry.path[len(prefix) :]}
                ):
                    continue
                count = len(listing.lines)
                if count == limits.max_find_results or not listing.add(_line(entry)):
                    raise Halt(f"Stopped after {count} files. For the rest, narrow pattern or path")
    except Halt as halt:
        notes.append(str(halt))
    except TimeoutError:
        raise ToolError("pattern takes too long to match. Use fewer wildcards") from None
    if walk.too_deep:
        notes.append(f"Did not look deeper than {limits.max_find_depth} levels (_max_find_depth)")
    return listing.text("No files match.", notes + walk.notes(not listing.lines))


def _line(entry: Entry) -> str:
    return shown(entry.path) + _MARKS.get(entry.kind, "")


async def _stat_file(args: AtPath, context: Context) -> Output:
    if withheld(args.path, context) is Action.DENY:
        refuse_withheld(args.path, context)
    try:
        with context.root.parent(args.path) as (directory, name):
            status = os.lstat(name, dir_fd=directory)
    except (FileNotFoundError, NotADirectoryError):
        raise Missing(args.path) from None
    kinds = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "link"}
    facts = {
        "path": shown(context.root.contain(args.path)),
        "type": kinds.get(stat.S_IFMT(status.st_mode), "other"),
        "size": status.st_size,
        "mode": f"{stat.S_IMODE(status.st_mode):04o}",
        "modified": datetime.fromtimestamp(status.st_mtime, UTC).isoformat(timespec="seconds"),
    }
    return Output(value=facts)


def _count_stats(args: AtPath, context: Context, walk: Walk) -> dict[str, int]:
    refuse_withheld(args.path, context)
    lines = words = size = 0
    last = b"\n"
    with open_file(context.root, args.path) as file:
        while block := file.read(BLOCK_BYTES):
            try:
                walk.check()
            except Halt:
                raise ToolError(f"{args.path} is too large to count. Use local_shell") from None
            lines, size = lines + block.count(b"\n"), size + len(block)
            # A word that straddles two blocks has been counted already.
            words += len(block.split()) - (not last.isspace() and not block[:1].isspace())
            last = block[-1:]
    return {"lines": lines + (last != b"\n"), "words": words, "bytes": size}


_SKIPS = "It follows no links, and leaves out .git, ignored files and what the envelope withholds."

TOOLS: tuple[Tool[Any], ...] = (
    Tool(
        BROWSE,
        "list_dir",
        "List a directory, one path a line. Directories end in / and links in @.",
        ListDir,
        _walking(_list_dir),
        "read",
        screen=_screen,
        details=_SKIPS,
    ),
    Tool(
        BROWSE,
        "grep",
        "Search a file or a directory tree for text. Returns path:line:text for each match.",
        Grep,
        _walking(grep),
        "read",
        screen=_screen,
        caution=_ask_before_grep,
        details=f"{_SKIPS} To search an ignored directory, name it as path.",
    ),
    Tool(
        BROWSE,
        "find_files",
        "Find files by a glob on their name or path.",
        FindFiles,
        _walking(_find_files),
        "read",
        screen=_screen,
        details=_SKIPS,
    ),
    Tool(
        BROWSE,
        "stat_file",
        "Give the type, size, mode and time of last change of a file or directory.",
        AtPath,
        _stat_file,
        "quick_read",
        screen=_screen,
        details="For a link, it describes what the link leads to.",
    ),
    Tool(
        BROWSE,
        "count_stats",
        "Count the lines, words and bytes of a file.",
        AtPath,
        _walking(_count_stats),
        "read",
        screen=_screen,
        caution=ask_if_withheld,
        details="A last line counts even if it has no line end.",
    ),
)
