"""Which withheld files a repository tracks or ever tracked: git would hand those to anyone."""

import asyncio
import hashlib
import os
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from remit.activities.sandbox.job import Finished
from remit.activities.sandbox.repositories import Repository
from remit.activities.sandbox.stamps import Watch

Ask = Callable[[Sequence[str], bytes], Awaitable[Finished]]
"""Runs git in the repository with these arguments and this input."""

_LARGEST_SECRET = 1 << 20
_EMPTY = {hashlib.new(name, b"blob 0\0").hexdigest() for name in ("sha1", "sha256")}


class Change(NamedTuple):
    """One line of git's raw diff."""

    status: str
    blobs: tuple[str, ...]
    paths: tuple[str, ...]
    """The old and the new, for a rename."""


@dataclass(frozen=True)
class Held:
    paths: frozenset[str] = frozenset()
    """Relative to the top of the repository."""
    blobs: frozenset[str] = frozenset()
    """Their contents, under whatever name."""
    indexed: dict[str, str] = field(default_factory=dict)
    """Those in the index now, with their blobs."""
    doubt: str = ""
    """Why the history could not be read. It then counts as holding some."""

    def __bool__(self) -> bool:
        return bool(self.paths or self.doubt)

    def __str__(self) -> str:
        if not self.paths:
            return f"may hold withheld files ({self.doubt})"
        more = f" and {len(self.paths) - 3} more" if len(self.paths) > 3 else ""
        return f"holds withheld files ({', '.join(sorted(self.paths)[:3])}{more})"


class _Unreadable(Exception):
    pass


class History:
    """Each commit is read once. While no object or index entry changes, git is not run at all."""

    def __init__(self, repository: Repository, withheld: Callable[[str], bool]) -> None:
        self._repository, self._withheld = repository, withheld
        self._lock = asyncio.Lock()
        self._held, self._tips = Held(), set[str]()
        self._present: Sequence[str] = ()
        self._watch: Watch | None = None
        self._shape = Watch()
        self._too_long = False

    async def held(self, ask: Ask, present: Sequence[str]) -> Held:
        """`present` are the withheld files in the working tree."""
        async with self._lock:
            if self._too_long or await asyncio.to_thread(self._unchanged, present):
                return self._held
            watch = await asyncio.to_thread(self._begin, present)
            try:
                if os.path.lexists(f"{self._repository.common}/objects"):
                    await self._read(ask, present)
            except _Unreadable as error:
                self._held = replace(self._held, doubt=str(error))
            self._watch, self._present = watch, present
            return self._held

    def is_clean(self, present: Sequence[str]) -> bool:
        """True only if that is known without running git."""
        watch, held = self._watch, self._held  # another call may be reading it again just now
        return not held and self._unchanged(present) and watch is self._watch

    def _unchanged(self, present: Sequence[str]) -> bool:
        watch = self._watch
        return watch is not None and present == self._present and watch.unchanged()

    def _begin(self, present: Sequence[str]) -> Watch:
        top, git_dir, common = self._repository
        self._watch = None
        if not self._shape.unchanged():
            self._held, self._tips = Held(), set()
        watch, objects = Watch(), f"{common}/objects"
        watch.add(objects, f"{git_dir}/index", f"{common}/shallow")
        watch.add(*(f"{top}/{path}" for path in present))
        if os.access(objects, os.R_OK) and os.path.isdir(objects):
            watch.add(*(f"{objects}/{name}" for name in os.listdir(objects)))
        if self._held.doubt:
            watch.add(f"{git_dir}/HEAD", f"{common}/config", f"{common}/packed-refs")
        return watch

    async def _read(self, ask: Ask, present: Sequence[str]) -> None:
        async def said(*args: str, lines: Sequence[str] = ()) -> bytes:
            done = await ask(args, "".join(f"{line}\n" for line in lines).encode())
            if done.timed_out or done.cut:
                self._too_long = True
                raise _Unreadable("its history is too long to check")
            if done.exit_code:
                raise _Unreadable(f"git {args[0]} fails in it")
            return done.stdout

        shape, common = Watch(), self._repository.common
        shape.add(f"{common}/shallow")  # deepening adds commits behind those that were read
        walk = ("rev-list", "--ignore-missing", "--parents", "--all", "--reflog", "--stdin")
        commits = await said(*walk, lines=[f"^{tip}" for tip in self._tips])
        pairs, tips = await asyncio.to_thread(_first_parents, commits, self._tips)
        diff = ("diff-tree", "--stdin", "-r", "-z", "--root", "--no-commit-id", "--no-renames")
        raw = await said(*diff, lines=pairs) if pairs else b""
        index = await said("ls-files", "--stage", "-z")
        held, loose = await asyncio.to_thread(self._sift, raw, index, present)
        # A file that was staged or stashed once is still there, though no commit names it.
        check = ("cat-file", "--batch-check=%(objectname)")
        stored = (await said(*check, lines=list(loose))).decode().splitlines() if loose else []
        paths = held.paths | {loose[blob] for blob in stored if blob in loose}
        if paths:
            shape.add(f"{common}/objects/pack")  # a purge ends in a repack
        self._held, self._tips, self._shape = replace(held, paths=paths), tips, shape

    def _sift(
        self, raw: bytes, index: bytes, present: Sequence[str]
    ) -> tuple[Held, dict[str, str]]:
        rows = (row.partition("\t") for row in os.fsdecode(index).split("\0") if row)
        staged = [(path, about.split()[1]) for about, _, path in rows]
        past = [(c.paths[0], blob) for c in changes(raw) for blob in c.blobs]
        paths = set(filter(self._withheld, {path for path, _ in (*past, *staged)}))
        blobs = {blob for path, blob in (*past, *staged) if path in paths and blob.strip("0")}
        held = Held(
            self._held.paths | paths,
            self._held.blobs | (blobs - _EMPTY),
            {path: blob for path, blob in staged if path in paths},
        )
        public = {blob for _, blob in staged} | _EMPTY
        top = self._repository.top
        loose = {b: path for path in present for b in blob_ids(f"{top}/{path}") if b not in public}
        return held, loose


def _first_parents(commits: bytes, known: set[str]) -> tuple[list[str], set[str]]:
    """Each commit beside its first parent, and the commits that all others lie behind."""
    rows = [line.split() for line in commits.decode().splitlines()]
    behind = {parent for row in rows for parent in row[1:]}
    return [" ".join(row[:2]) for row in rows], (known | {row[0] for row in rows}) - behind


def changes(raw: bytes) -> Iterator[Change]:
    """From `--raw -z`. A patch may follow, and is left alone."""
    start = 0
    while raw.startswith(b":", start):
        end = raw.index(0, start)
        *_, old, new, status = raw[start:end].decode().split()
        paths = []
        for _ in range(2 if status[0] in "RC" else 1):
            start, end = end + 1, raw.index(0, end + 1)
            paths.append(os.fsdecode(raw[start:end]))
        start = end + 1
        yield Change(status[0], (old, new), tuple(paths))


def blob_ids(path: str) -> list[str]:
    """What git would call the file, under either hash. None for a large or unreadable one."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            data = file.read(_LARGEST_SECRET + 1) or b""
    except OSError:
        return []
    blob = b"blob %d\0%b" % (len(data), data)
    names = ("sha1", "sha256") if len(data) <= _LARGEST_SECRET else ()
    return [hashlib.new(name, blob).hexdigest() for name in names]
