"""Reads a directory for a snapshot, and lays a snapshot over one. All of it blocks."""

import os
import re
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from remit.activities.worktrees.git import GitError
from remit.activities.worktrees.snapshots import Stamp, content
from remit.store.clones import Saved

# No sandbox can write these, and each would have git run a program or read another repository.
SEALED = re.compile(r"\.git/(config|config\.worktree|commondir|hooks|objects/info)(/|$)")
# Named for their content. git touches a whole pack to show that one object in it is in use.
_IMMUTABLE = re.compile(r"\.git/objects/(pack/pack-[0-9a-f]+\.(pack|idx)|../[0-9a-f]+)$")
_VANISHED = (FileNotFoundError, NotADirectoryError)


def survey(top: Path) -> dict[str, Stamp]:
    """Every file, link and directory, those of `.git` too. No file is read."""
    found, pending = {}, [""]
    top.stat()  # or a clone that was deleted would pass for one whose files were
    while pending:
        prefix = pending.pop()
        with suppress(*_VANISHED), os.scandir(f"{top}/{prefix}") as entries:
            for entry in entries:
                if stamp := _stamp(path := prefix + entry.name, entry):
                    found[path] = stamp
                    if stat.S_ISDIR(stamp.mode):
                        pending.append(f"{path}/")
    return found


def read(top: Path, path: str, stamp: Stamp) -> Saved | None:
    """None if it has gone since the survey."""
    if stat.S_ISDIR(stamp.mode):
        return Saved(path, stamp.mode)
    with suppress(*_VANISHED):
        return Saved(path, stamp.mode, os.lstat(top / path).st_mtime_ns, content(top, path, stamp))
    return None


def restore(top: Path, snapshot: Iterable[Saved]) -> None:
    """`top` is a real path, where nothing else is at work. No link is ever followed."""
    ordered = sorted(snapshot, key=lambda saved: (bool(saved.mode), saved.path))
    for saved in ordered:
        path, is_dir = f"{top}/{saved.path}", stat.S_ISDIR(saved.mode)
        odd = "\0" in path or {"", ".", ".."} & set(saved.path.split("/"))
        if odd or SEALED.match(saved.path) or (saved.path == ".git" and not is_dir):
            raise GitError(f"the snapshot may not hold {saved.path[:200]!r}")
        if os.path.realpath(above := os.path.dirname(path)) != above:
            raise GitError(f"the snapshot's {saved.path[:200]!r} leads through a link")
        if os.path.isdir(path) and not os.path.islink(path):
            if is_dir:
                continue
            shutil.rmtree(path)
        elif os.path.lexists(path):
            os.unlink(path)
        if saved.mode:
            os.makedirs(above, exist_ok=True)
            _write(path, saved)
    # Last, since a directory may be read-only.
    for saved in reversed(ordered):
        if stat.S_ISDIR(saved.mode):
            os.chmod(top / saved.path, saved.mode & 0o777)


def _write(path: str, saved: Saved) -> None:
    if stat.S_ISDIR(saved.mode):
        os.mkdir(path)
        return
    if stat.S_ISLNK(saved.mode):
        os.symlink(saved.body, path)
    else:
        with open(path, "xb") as file:
            file.write(saved.body)
        os.chmod(path, saved.mode & 0o777)
    # Or a build tool might take an old output for newer than its source.
    os.utime(path, ns=(saved.modified_ns, saved.modified_ns), follow_symlinks=False)


def _stamp(path: str, entry: os.DirEntry[str]) -> Stamp | None:
    """None for what no snapshot holds."""
    if SEALED.match(path):
        return None
    try:
        s = entry.stat(follow_symlinks=False)
        is_dir = stat.S_ISDIR(s.st_mode)
        if is_dir and ~s.st_mode & 0o500:  # a `chmod 000` must not hide a change
            os.chmod(entry, stat.S_IMODE(s.st_mode) | 0o500)
        # A sandbox's placeholder, which stands where a protected path does not exist.
        if s.st_mode & stat.S_ISVTX and (not os.listdir(entry) if is_dir else s.st_size < 4):
            return None
    except _VANISHED:
        return None
    if is_dir or _IMMUTABLE.match(path):
        return Stamp(s.st_mode, 0 if is_dir else s.st_size, 0, 0)
    stamp = Stamp(s.st_mode, s.st_size, s.st_ino, s.st_ctime_ns)
    return stamp if stamp.git_mode else None
