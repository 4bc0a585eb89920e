"""Each mission's private home, which lasts so that its agent can reopen a session."""

import asyncio
import fcntl
import os
import subprocess
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path

_AT_ONCE = 200


@asynccontextmanager
async def occupied(directory: Path, waits: bool = True) -> AsyncIterator[Path]:
    """The home in `directory`, once nobody else has it. Unless it `waits`, `BlockingIOError`."""
    while True:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        # The directory itself is the lock, and its last holder may have removed it.
        try:
            lock = os.open(directory, os.O_RDONLY)
        except FileNotFoundError:
            continue
        try:
            if _take(lock) and os.fstat(lock).st_nlink:
                (directory / "home").mkdir(exist_ok=True)
                yield directory / "home"
                return
        finally:
            os.close(lock)
        if not waits:
            raise BlockingIOError(directory)
        await asyncio.sleep(0.05)


def _take(lock: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def prune(home: Path, kept: Sequence[str]) -> None:
    """Leaves only what these globs name. No sandbox may have the home meanwhile."""
    strays = list(_strays(home, [pattern.split("/") for pattern in kept]))
    for start in range(0, len(strays), _AT_ONCE):
        remove(*strays[start : start + _AT_ONCE])


def _strays(directory: Path, kept: list[list[str]]) -> Iterator[Path]:
    directory.chmod(0o700)
    for path in directory.iterdir():
        rests = [rest for first, *rest in kept if fnmatchcase(path.name, first)]
        if path.is_symlink() or not (path.is_dir() or [] in rests):
            path.unlink()
        elif not rests:
            yield path
        elif [] not in rests:
            yield from _strays(path, rests)


def remove(*directories: Path) -> None:
    """Not `shutil`'s way, which stops at a directory that is locked or very deep."""
    for command in (("chmod", "-R", "u+rwX"), ("rm", "-rf")):
        subprocess.run([*command, "--", *directories], capture_output=True, check=False)
