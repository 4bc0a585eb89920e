"""Stand-ins for protected paths that do not exist, since only what exists can be mounted on.

One lives as long as any sandbox holds a shared lock on it. Its sticky bit tells it from the
user's own file, so the next sandbox clears away what a killed worker left.
"""

import errno
import fcntl
import os
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from remit.activities.sandbox.job import SandboxError
from remit.activities.sandbox.paths import beside


class Placeholder(NamedTuple):
    path: str
    text: str | None = None
    """None for a directory."""


@contextmanager
def hold(placeholder: Placeholder) -> Iterator[str]:
    """The path to mount read-only: the directory above, where nothing can be created in it."""
    name = os.path.basename(placeholder.path)
    with beside(placeholder.path) as directory:
        try:
            descriptor = _take(directory, name, placeholder.text)
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EROFS):
                raise
            yield os.path.dirname(placeholder.path)
            return
        try:
            yield placeholder.path
        finally:
            if descriptor is not None:
                _release(directory, name, descriptor, placeholder.text or "")


def sweep(placeholders: Iterable[Placeholder]) -> None:
    """Removes those that a killed worker left, and no sandbox holds."""
    for one in placeholders:
        if os.path.lexists(one.path) and not real_mode(one.path):
            with suppress(OSError, SandboxError), hold(one):
                pass


def real_mode(path: str) -> int:
    """Zero where there is nothing, or only a placeholder, which may go at any moment."""
    try:
        mode = os.lstat(path).st_mode
    except OSError:
        return 0
    return 0 if mode & stat.S_ISVTX else mode


def _take(directory: int, name: str, text: str | None) -> int | None:
    """A locked descriptor, or None where the real thing is there."""
    for _ in range(50):
        try:
            made = not os.access(name, os.F_OK, dir_fd=directory, follow_symlinks=False)
            if made:
                _create(directory, name, text)
            elif not os.lstat(name, dir_fd=directory).st_mode & stat.S_ISVTX:
                return None
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            descriptor = os.open(name, flags, dir_fd=directory)
        except (FileExistsError, FileNotFoundError):
            continue
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
            if os.fstat(descriptor).st_nlink:
                return descriptor
        os.close(descriptor)
        time.sleep(0.001)  # another worker is just removing it
    raise SandboxError(f"{name} is locked by another process. Try again")


def _create(directory: int, name: str, text: str | None) -> None:
    if text is None:
        os.mkdir(name, stat.S_ISVTX | 0o777, dir_fd=directory)
        return
    # Linked into place whole: git stops at an empty `commondir`.
    draft = f"{name}.{os.urandom(6).hex()}"
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    try:
        with open(os.open(draft, flags, stat.S_ISVTX | 0o644, dir_fd=directory), "w") as file:
            file.write(text)
        os.link(draft, name, src_dir_fd=directory, dst_dir_fd=directory)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=directory)


def _release(directory: int, name: str, descriptor: int, text: str) -> None:
    # It stays if another sandbox holds it, or if the user has put it to use meanwhile.
    with suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        held = os.fstat(descriptor)
        if os.path.samestat(held, os.lstat(name, dir_fd=directory)):
            if stat.S_ISDIR(held.st_mode):
                remove, used = os.rmdir, bool(os.listdir(descriptor))
            else:
                remove, used = os.unlink, os.read(descriptor, len(text) + 1) != text.encode()
            if used:
                os.fchmod(descriptor, stat.S_IMODE(held.st_mode) & ~stat.S_ISVTX)
            else:
                remove(name, dir_fd=directory)
    os.close(descriptor)
