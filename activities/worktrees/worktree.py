"""A write run's checkout. It is a repository of its own, so the user's never hears of it."""

import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from remit.activities.worktrees import snapshots
from remit.activities.worktrees.git import Git
from remit.activities.worktrees.snapshots import SUBMODULE, Blob, Stamp

HISTORY_COMMITS = 200
_REMEMBERED_FILES, _REMEMBERED_BYTES = 1000, 32 << 20
# What is packed already is copied, and no time goes into packing the rest.
_AS_STORED = ("--window=0", "--compression=0", "--delta-base-offset")
_LFS_POINTER = b"version https://git-lfs."


class Baseline(NamedTuple):
    """The worktree as the agent found it."""

    stamps: dict[str, Stamp]
    set_up: dict[str, Blob | None]
    """What set-up wrote, with the stored content of as much of it as is remembered."""


class Missing(NamedTuple):
    submodules: list[str]
    lfs_files: list[str]


class Worktree:
    """Its methods block: call them off the event loop."""

    def __init__(self, program: str, path: Path, base: str) -> None:
        self.path, self.base = path, base
        # Beside the worktree, where no sandbox shows it. The `.git` inside is only for the agent.
        self._own, self._trash = path.with_suffix(".git"), path.with_suffix(".trash")
        self.git = Git.private(program, self._own)
        self._baseline = self._own / "baseline.json"

    @property
    def is_ready(self) -> bool:
        return self._baseline.exists() and self.path.is_dir()

    def create(self, repository: str) -> dict[str, Stamp]:
        """Each file is its blob as committed: no filter or line-end setting is applied."""
        self.remove()
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        user = Git.of_user(self.git.program, repository)
        self.git.create(self.base)
        inner = Git.private(self.git.program, self.path / ".git").create(self.base)
        inner("config", "core.bare", "false")
        with ThreadPoolExecutor(1) as pool:
            copying = pool.submit(self._copy_history, user, inner)
            checkout = inner.borrowing(user).within(self.path)
            checkout("-c", "core.symlinks=true", "read-tree", "--reset", "-u", self.base)
            stamps = self._settled_scan()
            copying.result()
        inner("update-ref", "HEAD", self.base)
        return stamps

    def mark_ready(self, fresh: dict[str, Stamp], was_set_up: bool) -> Missing:
        """From here on, whatever changes is the agent's work."""
        stamps = self._settled_scan() if was_set_up else fresh
        written = [path for path, stamp in stamps.items() if fresh.get(path) != stamp]
        set_up: dict[str, Blob | None] = dict.fromkeys(written)
        written.sort(key=lambda path: (path not in fresh, path.count("/"), stamps[path].size))
        contents, room = [], _REMEMBERED_BYTES
        for path in written[:_REMEMBERED_FILES]:
            if (stamp := stamps[path]).git_mode and stamp.size <= room:
                contents.append(snapshots.content(self.path, path, stamp))
                set_up[path] = Blob(stamp.git_mode, snapshots.blob_id(contents[-1], self.base))
                room -= stamp.size
        snapshots.store(self.git, contents)
        missing = self._missing(stamps)
        draft = self._baseline.with_suffix(".new")
        draft.write_text(json.dumps([stamps, set_up]))
        draft.replace(self._baseline)
        return missing

    def baseline(self) -> Baseline:
        stamps, set_up = json.loads(self._baseline.read_text())
        return Baseline(
            {path: Stamp._make(stamp) for path, stamp in stamps.items()},
            {path: blob and Blob._make(blob) for path, blob in set_up.items()},
        )

    def put_away(self) -> None:
        """At once, however large it is. `remove` frees the space."""
        self._trash.mkdir(parents=True, exist_ok=True)
        with suppress(OSError):
            self.path.rename(self._trash / "worktree")

    def remove(self) -> None:
        remove(self.path, self._own, self._trash)

    def _copy_history(self, user: Git, inner: Git) -> None:
        """Only what the base reaches: no other branch, and no stash."""
        walk = user.line("rev-list", "--parents", f"--max-count={HISTORY_COMMITS}", self.base, "--")
        parents = {commit: rest for commit, *rest in map(str.split, walk.splitlines())}
        edge = [c for c, before in parents.items() if not before or set(before) - parents.keys()]
        (self._own / "shallow").write_text("".join(f"{commit}\n" for commit in edge))
        options = ("--quiet", "--revs", "--missing=allow-any", *_AS_STORED)
        packs = self._own / "objects/pack"
        packer = self.git.borrowing(user)
        packer("pack-objects", *options, str(packs / "pack"), stdin=f"{self.base}\n".encode())
        (self._own / "info/exclude").write_bytes(_excludes(user))
        for pack in packs.iterdir():
            shutil.copy(pack, Path(inner.cwd, "objects/pack"))
        shutil.copy(self._own / "shallow", inner.cwd)

    def _settled_scan(self) -> dict[str, Stamp]:
        stamps = snapshots.scan(self.path)
        snapshots.tick(self._own / "clock")
        return stamps

    def _missing(self, stamps: dict[str, Stamp]) -> Missing:
        tracked = snapshots.listing(self.git, self.base)
        modules = [path for path, blob in tracked.items() if blob.mode == SUBMODULE]
        empty = [path for path in modules if not any(self.path.joinpath(path).glob("*"))]
        rules = (p for p in tracked if p.endswith(".gitattributes") and p in stamps)

        def start(path: str, length: int) -> bytes:
            stamp = stamps[path]
            return snapshots.content(self.path, path, stamp, length) if stamp.git_mode else b""

        if not any(b"filter=lfs" in start(path, 1 << 20) for path in rules):
            return Missing(empty, [])
        small = (path for path in tracked if path in stamps and 100 < stamps[path].size < 1024)
        return Missing(empty, [p for p in small if start(p, 100).startswith(_LFS_POINTER)])


def remove(*paths: Path) -> None:
    """Whatever their modes. Not `rmtree`, which recurses and so stops at a deep enough tree."""
    there = [path for path in paths if path.exists()]
    if there and subprocess.run(("rm", "-rf", "--", *there), capture_output=True).returncode:
        subprocess.run(("chmod", "-R", "u+rwX", "--", *there), capture_output=True)
        subprocess.run(("rm", "-rf", "--", *there), capture_output=True)


def _excludes(user: Git) -> bytes:
    """The ignore rules that are the user's own, and in no commit."""
    folder = user.env.get("XDG_CONFIG_HOME") or f"{user.env.get('HOME')}/.config"
    named = user.line("config", "--path", "core.excludesFile", lenient=True)
    paths = Path(user.cwd, named or f"{folder}/git/ignore"), Path(user.path("info/exclude"))
    return b"\n".join(path.read_bytes() for path in paths if path.is_file())
