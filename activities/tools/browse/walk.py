"""A walk through the workspace that follows no link and leaves out what it may not show."""

import os
import stat
import threading
import time
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from remit.activities.tools.browse.patterns import Globs, ignore_file
from remit.activities.tools.files.access import FileSettings, Missing, shown
from remit.activities.tools.tool import Context, ToolError
from remit.policies.verdicts import Action

MAX_DEPTH = 100
WALK_SECONDS = 60.0

_MAX_IGNORE_BYTES = 256 << 10
_OPEN = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_NAMED = 5

Kind = Literal["file", "directory", "link", "other"]
Ignores = tuple[tuple[int, Globs], ...]
"""The nearest first, each with the length of its directory's prefix."""


class Entry(NamedTuple):
    path: str
    name: str
    kind: Kind
    parent: int
    """A descriptor that is open until the walk goes on."""
    readable: bool


class Halt(Exception):
    """The walk ends here, and what it has found so far stands. The text says why."""


class Walk:
    def __init__(self, context: Context, limits: FileSettings, stop: threading.Event) -> None:
        self._root, self._judge, self.limits, self._stop = context.root, context.judge, limits, stop
        self._deadline = time.monotonic() + WALK_SECONDS
        self._counts: Counter[str] = Counter()
        self._names: dict[str, list[str]] = {}
        self._ignored = self._scanned = self._scan = 0
        self.too_deep = 0

    def check(self) -> None:
        if self._stop.is_set() or time.monotonic() > self._deadline:
            raise Halt(f"Stopped after {WALK_SECONDS:g} seconds. Use a narrower path")

    def leave_out(self, why: str, path: str | None = None) -> None:
        self._counts[why] += 1
        names = self._names.setdefault(why, [])
        if path and len(names) < _NAMED:
            names.append(shown(path))

    def notes(self, with_ignored: bool) -> list[str]:
        notes = []
        for why, count in self._counts.items():
            names = self._names[why]
            examples = f": {', '.join(names)}{', …' * (count > len(names))}" if names else ""
            notes.append(f"Left out {count} {why}{examples}")
        if with_ignored and self._ignored:
            notes.append(f"Left out {self._ignored} ignored. Name an ignored path to look in it")
        return notes

    def entries(self, path: str, depth: int, scan: int = 0) -> Generator[Entry]:
        """Depth first, by name. It looks at no more than `scan` entries, unless that is 0."""
        start = self._root.contain(path)
        try:
            directory = self._root.open(path, os.O_RDONLY | os.O_DIRECTORY)
        except FileNotFoundError:
            raise Missing(path) from None
        except NotADirectoryError:
            raise ToolError(f"{path} is not a directory") from None
        try:
            prefix = "" if start == "." else f"{start}/"
            self._scan = scan
            yield from self._visit(directory, prefix, min(depth, MAX_DEPTH), self._above(prefix))
        finally:
            os.close(directory)

    def _visit(self, directory: int, prefix: str, depth: int, ignores: Ignores) -> Iterator[Entry]:
        found = self._list(directory)
        if self.limits.use_gitignore and ".gitignore" in found:
            with suppress(OSError):
                own = _read_ignores(os.open(".gitignore", _OPEN, dir_fd=directory))
                ignores = ((len(prefix), own), *ignores)
        for name in sorted(found):
            self.check()
            self._scanned += 1
            if self._scan and self._scanned > self._scan:
                raise Halt(f"Stopped after {self._scan} entries (_max_list_scan). Narrow the path")
            path, kind = prefix + name, found[name]
            action = self._admit(path, name, kind, ignores)
            if action is None:
                continue
            yield Entry(path, name, kind, directory, action is Action.ALLOW)
            if kind != "directory":
                continue
            if depth == 1:
                self.too_deep += 1
                continue
            try:
                child = os.open(name, _OPEN | os.O_DIRECTORY, dir_fd=directory)
            except OSError:
                self.leave_out("that could not be opened", path)
                continue
            try:
                yield from self._visit(child, f"{path}/", depth - 1, ignores)
            finally:
                os.close(child)

    def _list(self, directory: int) -> dict[str, Kind]:
        found = {}
        with os.scandir(directory) as entries:
            for entry in entries:
                self.check()
                found[entry.name] = _kind(entry)
        return found

    def _admit(self, path: str, name: str, kind: Kind, ignores: Ignores) -> Action | None:
        """What the envelope says of reading the entry, or None if even its name is left out."""
        is_directory = kind == "directory"
        if name == ".git" or (is_directory and self._root.is_closed(path)):
            return None
        if (is_directory and name in self.limits.skip_dir_names) or (
            ignores and _ignored(path, name, is_directory, ignores)
        ):
            self._ignored += 1
            return None
        if self.limits.denied_path_substrings and self.limits.denied_part(path):
            self.leave_out("that _denied_path_substrings lists")
            return None
        action = (self._judge.withheld_tree if is_directory else self._judge.withheld)(path)
        if action is Action.DENY:
            self.leave_out("that the envelope denies")
            return None
        return action

    def _above(self, prefix: str) -> Ignores:
        """The ignore files that reach `prefix` from the directories above it."""
        if not self.limits.use_gitignore:
            return ()
        lengths = [index for index, char in enumerate(f"/{prefix}") if char == "/"][:-1]
        files = [(length, f"{prefix[:length]}.gitignore") for length in reversed(lengths)]
        ignores = []
        for length, path in [*files, (0, ".git/info/exclude")]:
            with suppress(OSError):
                if self._root.contain(path) == path:
                    ignores.append((length, _read_ignores(self._root.open(path))))
        return tuple(ignores)


def open_entry(entry: Entry) -> tuple[int, int]:
    """A descriptor and the size of what was a regular file when it was listed."""
    descriptor = os.open(entry.name, _OPEN, dir_fd=entry.parent)
    return descriptor, _regular_size(descriptor)


def _regular_size(descriptor: int) -> int:
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        os.close(descriptor)
        raise OSError("not a regular file")
    return status.st_size


def _read_ignores(descriptor: int) -> Globs:
    size = _regular_size(descriptor)
    with open(descriptor, "rb") as file:
        data = file.read(min(size, _MAX_IGNORE_BYTES))
    return ignore_file(data.decode("utf-8-sig", "surrogateescape"))


def _ignored(path: str, name: str, is_directory: bool, ignores: Ignores) -> bool:
    if is_directory:
        path, name = f"{path}/", f"{name}/"
    try:
        for length, globs in ignores:
            if (verdict := globs.match(path[length:], name)) is not None:
                return verdict
    except TimeoutError:
        raise Halt(f"Stopped at {shown(path)}: a .gitignore pattern takes too long") from None
    return False


def _kind(entry: os.DirEntry[str]) -> Kind:
    if entry.is_file(follow_symlinks=False):
        return "file"
    if entry.is_dir(follow_symlinks=False):
        return "directory"
    return "link" if entry.is_symlink() else "other"


class Listing:
    """Lines of output, up to a number of bytes."""

    def __init__(self, limit: int) -> None:
        self.lines: list[str] = []
        self._room = limit

    def add(self, line: str) -> bool:
        """False if it does not fit. The first always does, so that paging gets somewhere."""
        self._room -= len(line.encode()) + 1
        if self._room < 0 and self.lines:
            return False
        self.lines.append(line)
        return True

    def text(self, if_empty: str, notes: list[str]) -> str:
        return "\n".join([*(self.lines or [if_empty]), *(f"[{note}.]" for note in notes)])
