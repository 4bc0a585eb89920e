"""A clone on this worker's disk, and what has changed in it. Its methods block."""

import json
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from remit.activities.clones import files
from remit.activities.worktrees import snapshots
from remit.activities.worktrees.capture import MAX_BYTES as MAX_PATCH_BYTES
from remit.activities.worktrees.git import TooLarge
from remit.activities.worktrees.snapshots import Blob, Stamp
from remit.activities.worktrees.worktree import Worktree
from remit.store.clones import Saved

MAX_BYTES = 256 << 20
MAX_PATHS = 100_000
_UNSURE = Stamp(0, 0, 0, 0)
"""Equal to no file's, so that the path is stored again."""


class Delta(NamedTuple):
    saved: list[Saved]
    dropped: list[str]
    """Paths that came and went."""
    stamps: dict[str, Stamp]


class Mark(NamedTuple):
    epoch: int
    boot: str
    base: dict[str, Stamp]


class Checkout:
    def __init__(self, program: str, path: Path, commit: str) -> None:
        self.path, self.commit, self._tree = path, commit, Worktree(program, path, commit)
        self.git = self._tree.git
        self._mark = Path(self.git.cwd, "mark.json")
        self._base: dict[str, Stamp] = {}
        self._stored: dict[str, Stamp] = {}
        """The workspace as the snapshot has it."""

    def create(self, source: Path, snapshot: Iterable[Saved]) -> None:
        self._tree.create(str(source))
        self._base = files.survey(self.path)
        self._tick()
        files.restore(self.path, snapshot)
        self._stored = files.survey(self.path)
        self._tick()

    def mark(self, epoch: int) -> None:
        """From here on, another process can `resume` it."""
        draft = self._mark.with_suffix(".new")
        draft.write_text(json.dumps(Mark(epoch, _boot(), self._base)))
        draft.replace(self._mark)

    def resume(self, epoch: int, stored: Iterable[str], only_copy: bool) -> bool:
        """Takes up what an earlier process left, unless a power cut may have set it back."""
        try:
            mark = Mark(*json.loads(self._mark.read_text()))
        except (OSError, ValueError):
            return False
        if mark.epoch != epoch or not self.path.is_dir() or not (only_copy or mark.boot == _boot()):
            return False
        self._base = {path: Stamp._make(stamp) for path, stamp in mark.base.items()}
        self._stored = self._base | dict.fromkeys(stored, _UNSURE)
        return True

    def delta(self) -> Delta:
        """Since the last that was `stored`. Raises `TooLarge` or `OSError`."""
        began = self._tick()
        now, before = files.survey(self.path), self._stored
        sizes = [stamp.size for path, stamp in now.items() if self._base.get(path) != stamp]
        if sum(sizes) > MAX_BYTES or len(sizes) > MAX_PATHS:
            raise TooLarge(f"its changes are over {MAX_BYTES >> 20} MiB or {MAX_PATHS} paths")
        saved, gone = [], before.keys() - now.keys()
        for path in [path for path, stamp in now.items() if before.get(path) != stamp]:
            if found := files.read(self.path, path, now[path]):
                saved.append(found)
            else:
                gone.add(path)
            # Something is writing to it, and a second write within this tick would not show.
            if not found or now[path].changed_ns >= began:
                now[path] = _UNSURE
        saved += map(Saved, gone & self._base.keys())
        dropped = list(gone - self._base.keys())
        # A commit can take effect and yet seem to have failed.
        self._stored = before | dict.fromkeys((*(each.path for each in saved), *dropped), _UNSURE)
        return Delta(saved, dropped, now)

    def stored(self, delta: Delta) -> None:
        self._stored = delta.stamps

    def patch(self, indexed: Iterable[str] = ()) -> bytes:
        """From the commit to the files, but for new ones that git ignores. Raises `TooLarge`."""
        now, tracked = files.survey(self.path), snapshots.listing(self.git, self.commit)
        touched = {
            path
            for path, stamp in now.items()
            if stamp.git_mode and stamp != self._base.get(path) and ".git" not in path.split("/")
        }
        touched -= self._ignored(touched.difference(tracked, indexed), now)
        if sum(now[path].size for path in touched) > MAX_PATCH_BYTES:
            raise TooLarge(f"the changed files are over {MAX_PATCH_BYTES >> 20} MiB")
        contents = {path: snapshots.content(self.path, path, now[path]) for path in touched}
        snapshots.store(self.git, contents.values())
        changes: dict[str, Blob | None] = {
            path: None
            for path, blob in tracked.items()
            if path not in now or not (now[path].git_mode or blob.mode == snapshots.SUBMODULE)
        }
        for path, data in contents.items():
            changes[path] = Blob(now[path].git_mode, snapshots.blob_id(data, self.commit))
        tree, _ = snapshots.write_tree(self.git, self.commit, changes)
        style = ("-r", "-p", "--binary", "--no-ext-diff", "--no-textconv")
        return self.git("diff-tree", *style, self.commit, tree, limit=2 * MAX_PATCH_BYTES)

    def _ignored(self, paths: set[str], now: dict[str, Stamp]) -> set[str]:
        for folder in ("", *(path for path, stamp in now.items() if stat.S_ISDIR(stamp.mode))):
            if (rules := self.path / folder / ".gitignore").is_fifo():
                rules.unlink()  # git would wait for a writer
        return snapshots.ignored(self.git, self.path, paths)

    def _tick(self) -> int:
        return snapshots.tick(self._mark.with_name("clock"))


def _boot() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text()
