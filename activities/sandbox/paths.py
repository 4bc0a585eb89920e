"""Absolute paths, handled so that a link which another sandbox has just planted leads nowhere."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from remit.policies.containment import Escape, under


def open_real(path: str) -> int:
    """An `O_PATH` descriptor. `path` was real when it was found, and must still be."""
    descriptor = os.open(path, os.O_PATH)
    if os.readlink(f"/proc/self/fd/{descriptor}") != path:
        os.close(descriptor)
        raise Escape(f"{path} changed after it was checked. Try again")
    return descriptor


@contextmanager
def beside(path: str) -> Iterator[int]:
    """A descriptor of the directory that holds `path`, which may itself be a link."""
    directory = open_real(os.path.dirname(path))
    try:
        yield directory
    finally:
        os.close(directory)


def unescaped(name: bytes) -> str:
    """From C's backslash escapes, in which git and the kernel write unusual names."""
    return os.fsdecode(name.decode("unicode_escape").encode("latin-1"))


def parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def in_packages(relative: str) -> bool:
    """Installed packages ship certificates and test keys, which are nobody's secret."""
    return not {"site-packages", "node_modules"}.isdisjoint(relative.split("/")[:-1])


def follow(path: str, fence: str = "") -> tuple[dict[str, str], str | None]:
    """The links on the way to `path` with their targets, and the real path.

    None if links loop, or if the way passes through the directory `fence`.
    """
    links: dict[str, str] = {}
    real, pending, hops = "", path.split("/")[::-1], 0
    while pending:
        part = pending.pop()
        if part in ("", ".", ".."):
            real = real.rpartition("/")[0] if part == ".." else real
            continue
        step = f"{real}/{part}"
        if hops > 40 or (fence and under(step, fence)):
            return links, None
        try:
            links[step] = target = os.readlink(step)
        except OSError:
            real = step
            continue
        real, hops = "" if target.startswith("/") else real, hops + 1
        pending += target.split("/")[::-1]
    return links, real or "/"
