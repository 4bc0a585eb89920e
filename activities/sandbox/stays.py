"""The mounts of an external agent's stay: above all, a home that outlasts one sandbox."""

import os
import stat
from collections.abc import Iterable
from os.path import isdir, realpath

from remit.activities.sandbox.job import Stay
from remit.activities.sandbox.mounts import Kind, Mount
from remit.activities.sandbox.placeholders import real_mode
from remit.policies.containment import under


def mounts(stay: Stay, home: str) -> list[Mount]:
    own = [path for path in stay.own if under(path, home)]
    hidden = {realpath(path) for path in stay.hides if path not in own and os.path.exists(path)}
    return [
        Mount(home, Kind.SCRATCH, stay.home),
        *(Mount(path, Kind.SCRATCH, stay.home + path[len(home) :]) for path in own),
        *(Mount(inside, Kind.SHOW, realpath(source)) for inside, source in stay.binds.items()),
        *(Mount(path, Kind.HIDE_TREE if isdir(path) else Kind.HIDE_FILE) for path in hidden),
        *(Mount(path, Kind.EMPTY) for path in stay.empties if stat.S_ISDIR(real_mode(path))),
    ]


def clear_ways(stay: Stay, home: str, planned: Iterable[Mount]) -> None:
    """bubblewrap would follow a link that the agent left on the way to a mount point."""
    for path, kind, source in planned:
        if kind <= Kind.READ and path != home and under(path, home):
            way = clear_way(stay.home, path[len(home) + 1 :])
            if source == way:
                os.makedirs(way, exist_ok=True)


def clear_way(top: str, relative: str) -> str:
    """The path, with only directories on the way to it, and at it a directory or nothing.

    No sandbox may have `top` meanwhile.
    """
    path = top
    os.chmod(top, 0o700)
    for part in relative.split("/"):
        path = f"{path}/{part}"
        if os.path.islink(path) or (os.path.lexists(path) and not isdir(path)):
            os.unlink(path)
        elif isdir(path):
            os.chmod(path, 0o700)
    return path
