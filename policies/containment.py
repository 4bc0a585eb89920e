"""Keeps every tool inside its workspace, also when a symlink is swapped between check and use."""

import errno
import os
import posixpath
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

_DIRECTORY = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW | os.O_CLOEXEC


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
                real = os.path.realpath(full)
            except (ValueError, RecursionError):  # a NUL byte or endless links: no such file
                real = "/"
            self.located[path] = Located(self._relative(written), self._relative(real))
        return self.located[path]

    def contain(self, path: str) -> str:
        """The resolved path, relative to the workspace."""
        found = self.locate(path)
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
                if create and not os.access(part, os.F_OK, dir_fd=current, follow_symlinks=False):
                    os.mkdir(part, dir_fd=current)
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


def _open_at(directory: int, name: str, flags: int, path: str) -> int:
    try:
        # Non-blocking, so that a named pipe cannot hang the worker.
        return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666, dir_fd=directory)
    except OSError as error:
        if error.errno in (errno.ELOOP, errno.ENOTDIR) and stat.S_ISLNK(
            os.lstat(name, dir_fd=directory).st_mode
        ):
            raise Escape(f"{path} loops, or changed after it was checked. Try again") from None
        raise
