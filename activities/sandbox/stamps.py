"""Remembers what was worked out from files for as long as none of them changes."""

import os
import time
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")
_SECOND = 10**9


def stamp(path: str, since: int) -> object:
    """Equal to an earlier stamp only if `path` has not changed. Reading began at `since`."""
    try:
        found = os.stat(path)
    except OSError as error:
        return error.errno
    # File times move in ticks, so a second change within one tick would leave them as they are.
    tick = _SECOND // 50 if found.st_ctime_ns % _SECOND else 2 * _SECOND
    if found.st_ctime_ns > since - tick:
        return object()
    return found.st_dev, found.st_ino, found.st_mtime_ns, found.st_ctime_ns


class Watch:
    def __init__(self) -> None:
        self._since = time.time_ns()
        self._stamps: dict[str, object] = {}

    def add(self, *paths: str) -> None:
        self._stamps |= {path: stamp(path, self._since) for path in paths}

    def expire(self) -> None:
        self._stamps[""] = object()

    def unchanged(self) -> bool:
        now = time.time_ns()
        return all(stamp(path, now) == was for path, was in self._stamps.items())


class Memo(Generic[T]):
    """Safe between threads: at worst two of them work out the same value."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._kept: dict[Hashable, tuple[Watch, T]] = {}

    def get(self, key: Hashable, compute: Callable[[Watch], T]) -> T:
        watch, kept = Watch(), self._kept.get(key)
        if kept and kept[0].unchanged():
            return kept[1]
        value = compute(watch)
        self._kept[key] = watch, value
        for oldest in list(self._kept)[: -self._size]:
            self._kept.pop(oldest, None)
        return value
