"""A sandbox's files as a list of mounts, and that list as bubblewrap's arguments."""

import fcntl
import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from enum import IntEnum
from typing import NamedTuple

from remit.activities.sandbox.job import SandboxError
from remit.activities.sandbox.paths import open_real, parents, unescaped

PRIVATE = "/run/remit"
MAX_MOUNTS = 900
"""bubblewrap reads the whole mount table for each one, and each may take a descriptor."""


class Kind(IntEnum):
    """Of two mounts at one path, the later kind wins."""

    LINK = 0
    SHOW = 1
    """A host path that no sandbox can change, read-only."""
    SCRATCH = 2
    WRITE = 3
    READ = 4
    STAND_IN = 5
    CLOSE = 6
    """Covers a directory but for the mounts under it, such as a workspace."""
    EMPTY = 7
    HIDE_FILE = 8
    HIDE_TREE = 9


class Mount(NamedTuple):
    path: str
    kind: Kind
    source: str = ""
    """A link's target, or what to show if it is not what lies at `path`."""


def arrange(mounts: Iterable[Mount]) -> list[tuple[Mount, Mount | None]]:
    """The mounts that change anything, parents first, each with the one that it lies in."""
    winners = {mount.path: mount for mount in sorted(mounts)}
    kept: dict[str, Mount] = {}
    arranged = []
    for path, mount in winners.items():
        outer = next((kept[parent] for parent in parents(path) if parent in kept), None)
        if _matters(mount, outer.kind if outer else Kind.SCRATCH):
            kept[path] = mount
            arranged.append((mount, outer))
    if len(arranged) > MAX_MOUNTS:
        raise SandboxError(
            f"the sandbox would mask or protect {len(arranged)} paths, and its limit is "
            f"{MAX_MOUNTS}. Have the envelope name whole directories (dir/**), or move them away"
        )
    return arranged


def anchored(arranged: list[tuple[Mount, Mount | None]]) -> list[tuple[Mount, Mount | None]]:
    """With a mount at each writable directory above another mount.

    A user namespace can leave the copy of `_pins` behind, but cannot part mounts that lie in one
    another. The price is that a file is copied, and not renamed, across such a directory's edge.
    """
    mounts = {mount.path: mount for mount, _ in arranged}
    for mount, outer in arranged:
        if outer and outer.kind is Kind.WRITE:
            above = (path for path in parents(mount.path) if len(path) > len(outer.path))
            mounts |= {path: Mount(path, Kind.WRITE) for path in above}
    return [(mount, None) for mount in sorted(mounts.values())]


def _matters(mount: Mount, outer: Kind) -> bool:
    if outer in (Kind.HIDE_TREE, Kind.EMPTY, Kind.LINK):
        return False
    if mount.kind in (Kind.LINK, Kind.SHOW):
        return outer is Kind.SCRATCH
    if mount.kind >= Kind.STAND_IN:
        return outer in (Kind.SHOW, Kind.WRITE, Kind.READ)
    return mount.kind is Kind.SCRATCH or mount.kind is not outer


def mount_points(pid: int) -> set[str]:
    """As the process sees them. None once it is gone."""
    try:
        with open(f"/proc/{pid}/mountinfo", "rb") as table:
            escaped = [line.split(b" ")[4] for line in table]
    except OSError:
        return set()
    return set(map(unescaped, escaped))


def as_arguments(arranged: list[tuple[Mount, Mount | None]], passed: "Passed") -> list[str]:
    words, last = _pins(arranged, passed), []
    for (path, kind, source), _ in arranged:
        if kind is Kind.LINK:
            words += ["--symlink", source, path]
        elif kind is Kind.SHOW and _is_small_setting(path):  # a copy costs less than a mount
            words += ["--file", passed.add(os.open(path, os.O_RDONLY)), path]
        elif kind in (Kind.SHOW, Kind.STAND_IN):
            words += ["--ro-bind-try", source or path, path]
        elif kind in (Kind.WRITE, Kind.READ):
            option = "--bind-fd" if kind is Kind.WRITE else "--ro-bind-fd"
            words += [option, passed.path(path), path]
        elif kind is Kind.HIDE_FILE:
            # Devices are off on this mount, so opening it fails rather than reading as empty.
            words += ["--ro-bind", os.devnull, path]
        elif kind is Kind.SCRATCH:
            words += ["--bind-fd", passed.path(source), path] if source else ["--tmpfs", path]
        else:
            mode = {Kind.CLOSE: "0111", Kind.EMPTY: "0555"}.get(kind, "0")
            words += ["--perms", mode, "--tmpfs", path]
            last += ["--remount-ro", path]
    return words + last


def _is_small_setting(path: str) -> bool:
    readable = path.startswith("/etc/") and os.path.isfile(path) and os.access(path, os.R_OK)
    return readable and os.path.getsize(path) < 1 << 18


def _pins(arranged: list[tuple[Mount, Mount | None]], passed: "Passed") -> list[str]:
    """Stops the directories above a mount from being renamed, which would carry it out of reach
    of the rule that names it.

    The kernel will not rename a directory that is a mount point anywhere in the namespace. So
    they become one in a covered copy, and in the visible one files still move freely among them.
    """
    pinned: dict[str, set[str]] = {}
    for mount, outer in arranged:
        if outer and outer.kind is Kind.WRITE:
            above = (p for p in parents(mount.path) if len(p) > len(outer.path))
            pinned.setdefault(outer.path, set()).update(p[len(outer.path) :] for p in above)
    words = []
    for number, (top, inner) in enumerate(pinned.items()):
        copy = f"{PRIVATE}/pins/{number}"
        words += ["--ro-bind-fd", passed.path(top), copy] if inner else []
        for directory in sorted(inner, reverse=True):
            words += ["--tmpfs", copy + directory]
    return [*words, "--perms", "0", "--tmpfs", f"{PRIVATE}/pins"] if words else []


class Passed(ExitStack):
    """The descriptors that bubblewrap inherits. Each method gives the number as an argument."""

    def __init__(self) -> None:
        super().__init__()
        self.descriptors: list[int] = []

    def add(self, descriptor: int) -> str:
        self.callback(os.close, descriptor)
        self.descriptors.append(descriptor)
        return str(descriptor)

    def path(self, real: str) -> str:
        return self.add(open_real(real))

    def data(self, content: bytes) -> str:
        """Through a pipe, so that it is never on disk."""
        reader, writer = os.pipe()
        number = self.add(reader)
        with open(writer, "wb") as pipe:
            if len(content) > fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ):
                try:
                    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, len(content))
                except OSError:
                    raise SandboxError("the sandbox's variables and paths exceed 1 MiB") from None
            pipe.write(content)
        return number

    def files(self, contents: Mapping[str, str]) -> list[str]:
        return [
            word
            for path, text in contents.items()
            for word in ("--file", self.data(os.fsencode(text)), path)
        ]
