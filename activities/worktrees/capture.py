"""What the agent changed in a worktree, as a redacted patch. It blocks."""

import os
import stat
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from remit.activities.worktrees import patches, snapshots
from remit.activities.worktrees.git import GitError, TooLarge
from remit.activities.worktrees.snapshots import LINK, SNIFFED, SUBMODULE, Blob
from remit.activities.worktrees.worktree import Worktree
from remit.definitions.writes import is_flagged
from remit.store.reviews import Change, Findings

MAX_BYTES = 64 << 20
MAX_FILES = 20_000
_LISTED = 50
_NESTED, _UNHELD = "a nested repository's own files", "git holds no file of this name"
_DIFF = ("diff-tree", "-r", "-M", "--no-ext-diff", "--no-textconv")
_STATUSES = {"A": "added", "D": "deleted", "M": "edited", "R": "renamed", "T": "type"}


class Capture:
    def __init__(self, worktree: Worktree, redact: Callable[[str], str]) -> None:
        self._redact = redact
        self._git, self._top, self._base = worktree.git, worktree.path, worktree.base
        self._before, self._set_up = worktree.baseline()
        self._tracked = snapshots.listing(self._git, self._base)
        self._now = snapshots.scan(self._top)
        self._left_out: dict[str, list[str]] = {}
        self._notes: list[str] = []

    def run(self) -> tuple[Findings, bytes]:
        """Raises `TooLarge`."""
        candidates = self._candidates()
        changes = self._read(self._within_limits(candidates))
        gone = (self._before.keys() & self._tracked.keys()) - self._now.keys()
        changes |= dict.fromkeys(gone)
        tree, unheld = "", set[str]()
        if changes:
            tree, unheld = snapshots.write_tree(self._git, self._base, changes)
        self._leave_out(unheld, _UNHELD)
        raw = self._git.names(*_DIFF, "-z", "--no-abbrev", self._base, tree) if tree else []
        rows = list(_rows(raw))
        links = {c.path: snapshots.follow(self._top, c.path) for c in rows if c.mode == LINK}
        found: dict[str, Any] = {
            "flagged": self._shown(self._flagged(rows, links)),
            "left_out": self._shown(self._omissions()),
        }
        if outward := [path for path, target in links.items() if target is None]:
            why = f"symlink: {', '.join(outward[:5])} leads out of the worktree."
            return Findings(**found, refusal=self._text(why)), b""
        if not rows:
            return Findings(**found), b""
        style = ("-c", "core.quotePath=false", *_DIFF, "-p", "--full-index")
        whole = self._git(*style, self._base, tree, limit=MAX_BYTES)
        sections = patches.redacted(whole, self._git, self._without_secrets)
        listed, redacted, ahead = [], dict[str, list[str]](), iter(sections)
        for change in rows:
            # A file that becomes a link, or the reverse, is a deletion and an addition.
            parts = list(islice(ahead, 2 if change.status == "type" else 1))
            path, binary = self._text(change.path), any(part.is_binary for part in parts)
            shown = {"path": path, "old_path": self._text(change.old_path), "binary": binary}
            shown["gitignored"] = candidates.get(change.path, False)
            listed.append(change.model_copy(update=shown))
            if places := [f"{place} of {path}" for part in parts for place in part.altered]:
                redacted[path] = places
            if any(part.narrowed for part in parts):
                self._notes.append(f"Unchanged lines of {change.path} with a secret are not shown.")
        found |= {
            "tree": tree,
            "files": tuple(change.path for change in listed),
            "changes": listed,
            "redacted": tuple(redacted),
            "redacted_at": [place for places in redacted.values() for place in places],
            "notes": self._shown(self._notes[:_LISTED]),
        }
        return Findings(**found), b"".join(part.header + part.hunks for part in sections)

    def _candidates(self) -> dict[str, bool]:
        """The files that may have changed, each with whether it is gitignored."""
        modules = tuple(f"{path}/" for path, b in self._tracked.items() if b.mode == SUBMODULE)
        touched = []
        for path, stamp in self._now.items():
            if stat.S_ISFIFO(stamp.mode) and os.path.basename(path) == ".gitignore":
                os.unlink(self._top / path)  # git would wait for a writer
            if self._before.get(path) == stamp:
                continue
            if os.path.basename(path) == ".git":
                if path not in self._before:
                    self._leave_out([path], _NESTED)
            elif not stamp.git_mode:
                self._leave_out([path], "not a regular file")
            elif path.startswith(modules):
                self._leave_out([path], "inside a submodule")
            else:
                touched.append(path)
        # The agent has a say in this, but it only leaves out what is named in the review.
        ignored = snapshots.ignored(self._git, self._top, set(touched) - self._tracked.keys())
        made = self._set_up_directories() if ignored else ()
        kept = {}
        for path in touched:
            forgotten = path in self._set_up and not (self._set_up[path] or path in self._tracked)
            installed = path in ignored and (path in self._set_up or path.startswith(made))
            if forgotten or installed:
                self._leave_out([path], "set-up output")
            elif path in ignored and snapshots.follow(self._top, path) is None:
                # A link that leads through this one leads out too, so none of those lands either.
                self._leave_out([path], "gitignored link that leads out")
            elif path in ignored and 0 in self._content(path, SNIFFED):
                self._leave_out([path], "gitignored binary")
            else:
                kept[path] = path in ignored
        return kept

    def _set_up_directories(self) -> tuple[str, ...]:
        """The topmost ones that the base commit does not have."""
        known = {way for folder in set(map(os.path.dirname, self._tracked)) for way in _way(folder)}
        folders = set(map(os.path.dirname, self._set_up))
        fresh = (next((way for way in _way(folder) if way not in known), "") for folder in folders)
        return tuple({f"{folder}/" for folder in fresh if folder})

    def _within_limits(self, candidates: dict[str, bool]) -> list[str]:
        def fit(paths: list[str]) -> bool:
            return len(paths) <= MAX_FILES and sum(self._now[p].size for p in paths) <= MAX_BYTES

        # A tool that rewrites every file as it was has changed none.
        paths = [path for path in candidates if not self._is_as_it_was(path)]
        if not fit(paths):
            self._leave_out((p for p in paths if candidates[p]), "gitignored, and too much to keep")
            paths = [path for path in paths if not candidates[path]]
        if not fit(paths):
            largest = max(paths, key=lambda path: self._now[path].size)
            raise TooLarge(
                f"a patch holds up to {MAX_FILES} files and {MAX_BYTES >> 20} MiB, and "
                f"{len(paths)} files changed, of which {largest} is the largest"
            )
        return paths

    def _is_as_it_was(self, path: str) -> bool:
        now, before = self._now[path], self._before.get(path)
        if not before or now.size != before.size or now.size > MAX_BYTES:
            return False
        was = self._set_up.get(path, self._tracked.get(path))
        return was == (now.git_mode, snapshots.blob_id(self._content(path), self._base))

    def _read(self, paths: list[str]) -> dict[str, Blob | None]:
        changes: dict[str, Blob | None] = {}
        contents = []
        for path in paths:
            data, mode = self._content(path), self._now[path].git_mode
            if path in self._set_up:
                data, mode = self._apart_from_set_up(path, data, mode)
            contents.append(data)
            changes[path] = Blob(mode, snapshots.blob_id(data, self._base))
        snapshots.store(self._git, contents)
        return changes

    def _apart_from_set_up(self, path: str, data: bytes, mode: str) -> tuple[bytes, str]:
        """The agent's edit alone, made to the committed file, where the two can be told apart."""
        committed, found = self._tracked.get(path), self._set_up[path]
        if committed and found and {committed.mode, found.mode, mode}.isdisjoint((LINK, SUBMODULE)):
            blobs = self._git.blobs({committed.id, found.id})
            sides = {"committed": blobs[committed.id], "found": blobs[found.id], "left": data}
            for name, side in sides.items():
                Path(self._git.cwd, name).write_bytes(side)
            try:
                merged = data if found.id == committed.id else self._git("merge-file", "-p", *sides)
            except GitError:
                pass  # they overlap
            else:
                return merged, committed.mode if mode == found.mode else mode
        self._notes.append(f"Set-up and the agent both wrote {path}. The patch has all of it.")
        return data, mode

    def _flagged(self, changes: list[Change], links: dict[str, str | None]) -> list[str]:
        paths = {path for change in changes for path in (change.path, change.old_path) if path}
        paths.update(self._left_out.get(_NESTED, ()), self._left_out.get(_UNHELD, ()))
        # Where `CLAUDE.md` is a link, it is the other file that steers.
        named = (path for path, s in self._now.items() if s.git_mode == LINK and is_flagged(path))
        behind = {snapshots.follow(self._top, path) for path in named}
        return sorted(
            path
            for path in paths
            if is_flagged(path)
            or is_flagged(links.get(path) or "")
            or not behind.isdisjoint(_way(path))
        )

    def _leave_out(self, paths: Iterable[str], why: str) -> None:
        self._left_out.setdefault(why, []).extend(paths)

    def _omissions(self) -> Iterator[str]:
        """By name, or by top directory where there are many."""
        for why, paths in self._left_out.items():
            names = sorted(paths)
            if len(names) > _LISTED:
                tops = Counter("".join(path.partition("/")[:2]) for path in names)
                names = [top + f": {count} files" * (count > 1) for top, count in tops.items()]
            yield from (f"{name} ({why})" for name in names[:_LISTED])
            if len(names) > _LISTED:
                yield f"{len(names) - _LISTED} more ({why})"

    def _content(self, path: str, limit: int | None = None) -> bytes:
        return snapshots.content(self._top, path, self._now[path], limit)

    def _without_secrets(self, data: bytes) -> bytes:
        return self._redact(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def _text(self, text: str) -> str:
        return text and self._redact(os.fsencode(text).decode(errors="backslashreplace"))

    def _shown(self, texts: Iterable[str]) -> tuple[str, ...]:
        return tuple(map(self._text, texts))


def _rows(raw: list[str]) -> Iterator[Change]:
    """From `--raw -z`, in the order of the patch."""
    words = iter(raw)
    for about in words:
        old_mode, mode, old, new, letter = about[1:].split()
        status = "mode" if letter == "M" and old == new else _STATUSES[letter[0]]
        old_path = next(words) if status == "renamed" else ""
        modes = {"old_mode": old_mode.lstrip("0"), "mode": mode.lstrip("0")}
        change = Change.model_validate({"path": "", "status": status, **modes})
        # Unchecked, since a name need not be text yet.
        yield change.model_copy(update={"path": next(words), "old_path": old_path})


def _way(path: str) -> list[str]:
    """`a`, `a/b` and `a/b/c`, for the last."""
    parts = path.split("/")
    return ["/".join(parts[: n + 1]) for n in range(len(parts))]
