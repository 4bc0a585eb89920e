"""The directories that definitions are read from, from the most trusted to the least."""

import os
from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path

from remit.policies.problems import Invalid, Problem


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
    """Sorted, without hidden ones. A directory that exists and cannot be read is an error."""
    try:
        return sorted(path for path in directory.iterdir() if not path.name.startswith("."))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        message = f"{str(error.strerror).lower()}. Make the directory readable."
        raise Invalid(Problem(message, str(directory))) from None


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
