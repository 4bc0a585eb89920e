"""Keeps every tool inside its workspace, also when a symlink is swapped between check and use."""

import errno
import os
import posixpath
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

MAX_PATH_BYTES = 4096

# O_PATH passes through a directory that may not be listed. Only Linux has it, and tools run only
# there, but envelopes are checked anywhere.
_DIRECTORY = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


class Escape(PermissionError):
    """A path leads out of the workspace, or no longer leads where it did when it was judged."""


class Located(NamedTuple):
    """Both forms are relative to the workspace when inside it (`.` for itself), else absolute."""

    written: str
    resolved: str

    @property
    def inside(self) -> bool:
        return not self.resolved.startswith("/")


class Root:
    """One call's view of the workspace.

    A path is resolved once. The envelope judges that resolution, and `open` walks to the same
    place without following any link, so what is opened is what was judged.
    """

    def __init__(self, workspace: str, closed: tuple[str, ...] = ()) -> None:
        """`workspace` and the `closed` directories, which no tool may enter, are real paths."""
        self.path = workspace
        # A workspace may itself lie under a closed directory.
        self.closed = tuple(c for c in closed if not under(workspace, c) or c == workspace)
        self.located: dict[str, Located] = {}

    def locate(self, path: str) -> Located:
        if path not in self.located:
            full = posixpath.join(self.path, path)
            written = "/" + posixpath.normpath(full).lstrip("/")
            try:
                real = "/" if _flaw(path) else os.path.realpath(full)
            except (OSError, RecursionError):
                # A link vanished while it was read, or links go on and on. `open` follows none.
                real = written
            self.located[path] = Located(self._relative(written), self._relative(real))
        return self.located[path]

    def contain(self, path: str) -> str:
        """The resolved path, relative to the workspace."""
        found = self.locate(path)
        if not found.inside and (flaw := _flaw(path)):
            raise Escape(f"{path[:80]!r} is not a path: {flaw}")
        if not found.inside:
            raise Escape(f"{path} is outside the workspace. Use a path inside it")
        if self.is_closed(found.resolved):
            raise Escape(f"{path} is remit's own state, which no tool may use")
        return found.resolved

    def is_closed(self, resolved: str) -> bool:
        full = posixpath.normpath(posixpath.join(self.path, resolved))
        return any(under(full, closed) for closed in self.closed)

    def open(self, path: str, flags: int = os.O_RDONLY) -> int:
        """A descriptor of the file or directory that `path` was located at."""
        with self.parent(path) as (directory, name):
            return _open_at(directory, name, flags, path)

    @contextmanager
    def parent(self, path: str, create: bool = False) -> Iterator[tuple[int, str]]:
        """A descriptor of the directory that holds `path`, and the name within it."""
        *directories, name = self.contain(path).split("/")
        current = os.open(self.path, _DIRECTORY)
        try:
            for part in directories:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(part, dir_fd=current)
                        sync_directory(current)
                current, previous = _open_at(current, part, _DIRECTORY, path), current
                os.close(previous)
            yield current, name
        finally:
            os.close(current)

    def _relative(self, absolute: str) -> str:
        if not under(absolute, self.path):
            return absolute
        return absolute[len(self.path) :].lstrip("/") or "."


def under(path: str, directory: str) -> bool:
    """Whether `path` is `directory` or lies in it. Both are normalised."""
    return path == directory or path.startswith(directory.rstrip("/") + "/")


def sync_directory(directory: int) -> None:
    """Makes a new name last through a power cut. The descriptor from `parent` cannot be synced."""
    readable = os.open(".", os.O_RDONLY | os.O_DIRECTORY, dir_fd=directory)
    try:
        os.fsync(readable)
    finally:
        os.close(readable)


def _flaw(path: str) -> str:
    """Why the kernel would refuse `path`. Resolving an overlong one takes quadratic time."""
    try:
        encoded = os.fsencode(path)
    except UnicodeEncodeError:
        return "it is not valid Unicode"
    if len(encoded) >= MAX_PATH_BYTES:
        return f"the longest is {MAX_PATH_BYTES - 1} bytes"
    return "it holds a NUL byte" if 0 in encoded else ""


def _open_at(directory: int, name: str, flags: int, path: str) -> int:
    try:
        # Non-blocking, so that a named pipe cannot hang the worker.
        flags |= os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
        return os.open(name, flags, 0o666, dir_fd=directory)
    except OSError as error:
        if error.errno == errno.ELOOP or (
            error.errno == errno.ENOTDIR and _is_link(directory, name)
        ):
            raise Escape(f"{path} loops, or changed after it was checked. Try again") from None
        error.filename = path
        raise


def _is_link(directory: int, name: str) -> bool:
    try:
        return stat.S_ISLNK(os.lstat(name, dir_fd=directory).st_mode)
    except OSError:
        return False
