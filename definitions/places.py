"""The directories that definitions are read from, from the most trusted to the least."""

import os
from collections.abc import Callable, Iterator
from enum import IntEnum
from pathlib import Path

from remit.policies.problems import Invalid, Problem

MAX_ENTRIES = 20_000
_OURS = (".remit", ".claude")


class Tier(IntEnum):
    SHIPPED = 0
    HOME = 1
    WORKSPACE = 2


def directories(home: Path, workspace: Path) -> dict[Tier, Path]:
    found = {Tier.SHIPPED: Path(__file__).with_name("shipped"), Tier.HOME: home}
    # In the user's home directory, the workspace's `.remit/` is remit's home itself.
    if os.path.realpath(workspace / ".remit") != os.path.realpath(home):
        found[Tier.WORKSPACE] = workspace / ".remit"
    return found


def entries(directory: Path) -> list[Path]:
    """Sorted, without most hidden ones. A directory that exists and cannot be read is an error."""
    try:
        names = sorted(os.listdir(directory))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        message = f"{str(error.strerror).lower()}. Make the directory readable."
        raise Invalid(Problem(message, str(directory))) from None
    return [directory / name for name in names if not name.startswith(".") or name in _OURS]


def walk(top: Path, enter: Callable[[Path], bool]) -> Iterator[Path]:
    """The files under `top`, and the directories not entered. A linked directory is read once."""
    pending, seen, count = entries(top)[::-1], {os.path.realpath(top)}, 0
    while pending:
        if (count := count + 1) > MAX_ENTRIES:
            message = f"it holds over {MAX_ENTRIES:,} files. Use a smaller directory."
            raise Invalid(Problem(message, str(top)))
        path = pending.pop()
        if not os.path.isdir(path) or not enter(path):
            yield path
        elif (real := os.path.realpath(path)) not in seen:
            seen.add(real)
            pending += entries(path)[::-1]


def named(directory: Path, prefix: str) -> Iterator[tuple[str, Path]]:
    """Each `<prefix><name>.json`, with its name."""
    for path in entries(directory):
        if path.name.startswith(prefix) and path.suffix == ".json":
            yield path.stem.removeprefix(prefix), path


def regular(path: Path) -> Path:
    """For a file that was found and not asked for: a link to a terminal would hang the reader."""
    if not os.path.isfile(path):
        raise Invalid(Problem("this is not a regular file. Replace or remove it.", str(path)))
    return path
