"""Finds what a sandbox must mask or protect. Only directories that changed are read again."""

import os
import time
from collections.abc import Collection
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from remit.activities.sandbox.paths import in_packages
from remit.activities.sandbox.stamps import stamp
from remit.policies.judge import Judge
from remit.policies.verdicts import Action

_LONGEST_PATH = 3000
_ANY_NEW_NAME = "\x01"
_GIT_DATA = ("objects", "refs", "logs", "lfs", "rr-cache")

AGENT_CONFIG: dict[str, str | None] = {
    **dict.fromkeys((".claude", ".codex", ".gemini", ".opencode", ".cursor", ".vscode")),
    **dict.fromkeys((".mcp.json", "opencode.json", "opencode.jsonc"), "{}\n"),
}
"""What makes an agent or an editor run programs, each with the text of its placeholder."""


class Sign(Enum):
    ASKS = auto()
    DENIED = auto()
    WALLED = auto()
    OPEN = auto()
    """Writable, in a directory that is not."""
    SOCKET = auto()
    UNLISTED = auto()
    """A directory that cannot be searched, so anything might be in it."""
    GIT_DIRECTORY = auto()
    GIT_POINTER = auto()
    """A `.git` that is a file or a link."""
    REMIT = auto()
    AGENT_CONFIG = auto()


class Mark(NamedTuple):
    path: str
    sign: Sign
    is_dir: bool = False
    is_link: bool = False


class _Place(NamedTuple):
    path: str
    sealed: bool = False
    """No new file may be written in it."""
    denied: bool = False
    in_git: bool = False


class _Entry(NamedTuple):
    marks: tuple[Mark, ...]
    inner: _Place | None


class _Listing(NamedTuple):
    stamp: object
    marks: list[Mark]
    inner: list[_Place]
    entries: dict[tuple[str, bool, bool, bool], _Entry]
    """Kept only for a directory that has changed before, to bound memory."""


_PLAIN = _Entry((), None)


class Survey:
    def __init__(self, top: str, judge: Judge, closed: Collection[str] = ()) -> None:
        self._top, self._judge, self._closed = top, judge, closed
        self._listings: dict[_Place, _Listing] = {}
        self.sealed = judge.walled(_ANY_NEW_NAME)

    def marks(self) -> list[Mark]:
        """As of now: every directory is checked, and a change to any name shows in its times."""
        known, listings, now = self._listings, {}, time.time_ns()
        marks: list[Mark] = []
        pending = [_Place(self._top, self.sealed)]
        while pending:
            place = pending.pop()
            current, listing = stamp(place.path, now), known.get(place)
            if not listing or listing.stamp != current:
                listing = self._list(place, current, listing)
            listings[place] = listing
            marks += listing.marks
            pending += listing.inner
        self._listings = listings
        return marks

    def _list(self, place: _Place, current: object, earlier: _Listing | None) -> _Listing:
        listing = _Listing(current, [], [], {})
        try:
            found = _scan(place.path)
        except (FileNotFoundError, NotADirectoryError):
            return listing
        except PermissionError:
            return _Listing(current, [Mark(place.path, Sign.UNLISTED, is_dir=True)], [], {})
        if is_git_directory(place.path, found):
            listing.marks.append(Mark(place.path, Sign.GIT_DIRECTORY, is_dir=True))
            if place.in_git or place.path.endswith(".git"):
                found = {name: item for name, item in found.items() if name not in _GIT_DATA}
        for name, item in found.items():
            key = name, item.is_dir(follow_symlinks=False), item.is_symlink(), _is_socket(item)
            entry = (earlier and earlier.entries.get(key)) or self._judge_entry(place, *key)
            if earlier:
                listing.entries[key] = entry
            listing.marks.extend(entry.marks)
            if entry.inner:
                listing.inner.append(entry.inner)
        return listing

    def _judge_entry(
        self, place: _Place, name: str, is_dir: bool, is_link: bool, is_socket: bool
    ) -> _Entry:
        path, judge = f"{place.path}/{name}", self._judge
        if path in self._closed:
            return _PLAIN
        relative = path[len(self._top) + 1 :]
        signs = [Sign.SOCKET] if is_socket else []
        if name == ".remit":
            signs.append(Sign.REMIT)
        if name in AGENT_CONFIG and not in_packages(relative):
            signs.append(Sign.AGENT_CONFIG)
        if name == ".git" and not is_dir:
            signs.append(Sign.GIT_POINTER)
        action, walled, in_git = Action.ALLOW, place.sealed, place.in_git or name == ".git"
        if not place.denied:
            action = judge.withheld_tree(relative) if is_dir or is_link else action
            action = action if is_dir else max(action, judge.withheld(relative))
            signs += {Action.APPROVE: [Sign.ASKS], Action.DENY: [Sign.DENIED]}.get(action, [])
        if not place.denied and not in_git:  # `.git` has rules of its own
            walled = judge.walled(f"{relative}/{_ANY_NEW_NAME}" if is_dir else relative)
            walled = walled or (is_link and judge.walled_tree(relative))
            if walled != place.sealed:
                signs.append(Sign.WALLED if walled else Sign.OPEN)
        marks = tuple(Mark(path, sign, is_dir, is_link) for sign in signs)
        if is_dir:
            return _Entry(
                marks, _Place(path, walled, place.denied or action is Action.DENY, in_git)
            )
        return _Entry(marks, None) if marks else _PLAIN


def is_git_directory(path: str, names: Collection[str]) -> bool:
    """As git tells one, whatever it is called. A broken `.git` counts, since it can be mended."""
    return path.endswith("/.git") or (
        "HEAD" in names and ("commondir" in names or ("objects" in names and "refs" in names))
    )


def _scan(path: str) -> dict[str, os.DirEntry[str]]:
    found = os.lstat(path)
    # Root can list any directory, but in a sandbox it has no power over other users' files.
    foreign = os.geteuid() == 0 and found.st_uid != 0 and found.st_mode & 0o005 != 0o005
    if foreign or len(os.fsencode(path)) > _LONGEST_PATH or not os.access(path, os.X_OK):
        raise PermissionError(path)
    with os.scandir(path) as entries:
        return {entry.name: entry for entry in entries}


def _is_socket(item: os.DirEntry[str]) -> bool:
    if item.is_file(follow_symlinks=False) or item.is_dir(follow_symlinks=False):
        return False
    return not item.is_symlink() and Path(item.path).is_socket()
