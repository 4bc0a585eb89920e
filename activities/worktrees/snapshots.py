"""A directory as a git tree, byte for byte.

git never looks into the directory, so nothing that is planted there has a say: no hook, filter,
attribute, setting or nested repository. All of it blocks: call it off the event loop.
"""

import hashlib
import os
import stat
import time
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from remit.activities.worktrees.git import Git, algorithm
from remit.policies.containment import Root

FILE, EXECUTABLE, LINK, SUBMODULE = "100644", "100755", "120000", "160000"
SNIFFED = 8000
"""git calls a file binary if it has a NUL among this many bytes."""


class Stamp(NamedTuple):
    """Whatever writes to a file moves `changed_ns`, and nothing can set that back."""

    mode: int
    size: int
    inode: int
    changed_ns: int

    @property
    def git_mode(self) -> str:
        """Blank for a pipe, a socket or a directory."""
        if stat.S_ISREG(self.mode):
            return EXECUTABLE if self.mode & stat.S_IXUSR else FILE
        return LINK if stat.S_ISLNK(self.mode) else ""


class Blob(NamedTuple):
    mode: str
    id: str


def scan(top: Path) -> dict[str, Stamp]:
    """All but directories, without reading any. A nested `.git` is one entry, whatever it is."""
    found, pending = {}, [""]
    while pending:
        prefix = pending.pop()
        _open_up(f"{top}/{prefix}", os.R_OK | os.X_OK)
        with os.scandir(f"{top}/{prefix}") as entries:
            for entry in entries:
                if entry.name != ".git" and entry.is_dir(follow_symlinks=False):
                    pending.append(f"{prefix}{entry.name}/")
                elif prefix or entry.name != ".git":
                    s = entry.stat(follow_symlinks=False)
                    found[prefix + entry.name] = Stamp(
                        s.st_mode, s.st_size, s.st_ino, s.st_ctime_ns
                    )
    return found


def content(top: Path, path: str, stamp: Stamp, limit: int | None = None) -> bytes:
    """A link's is its target. No link is followed."""
    if stamp.git_mode == LINK:
        return os.readlink(os.fsencode(top / path))
    _open_up(f"{top}/{path}", os.R_OK)
    with open(Root(str(top)).open(path), "rb") as file:
        return file.read(stamp.size if limit is None else limit)


def tick(clock: Path) -> int:
    """Touches it until the file system's time has moved on, so that the next write shows."""
    clock.touch()
    then = clock.stat().st_ctime_ns
    while (now := clock.stat().st_ctime_ns) == then:
        time.sleep(0.001)
        clock.touch()
    return now


def ignored(git: Git, top: Path, paths: Collection[str]) -> set[str]:
    """Here git does read the directory's `.gitignore` files, and would wait on a pipe."""
    if not paths:
        return set()
    # The dot keeps a name that starts with a colon from being read as a pattern.
    asked = os.fsencode("".join(f"./{path}\0" for path in paths))
    check = ("check-ignore", "--no-index", "-z", "--stdin")
    return {path[2:] for path in git.within(top).names(*check, stdin=asked, lenient=True)}


def listing(git: Git, tree: str) -> dict[str, Blob]:
    rows = (row.partition("\t") for row in git.names("ls-tree", "-r", "-z", tree))
    return {path: Blob(about[:6], about[about.rindex(" ") + 1 :]) for about, _, path in rows}


def blob_id(data: bytes, like: str) -> str:
    return hashlib.new(algorithm(like), b"blob %d\0%b" % (len(data), data)).hexdigest()


def store(git: Git, contents: Collection[bytes]) -> None:
    if contents:
        stream = b"".join(b"blob\ndata %d\n%b\n" % (len(data), data) for data in contents)
        git("fast-import", "--quiet", stdin=stream)


def write_tree(git: Git, base: str, changes: Mapping[str, Blob | None]) -> tuple[str, set[str]]:
    """`base` with these stored blobs and deletions. Also the names that git will not hold."""
    index = Path(git.cwd, f"index-{os.urandom(6).hex()}")
    git, gone = git.using(GIT_INDEX_FILE=index), Blob("0", "0" * len(base))
    ordered = sorted(changes.items(), key=lambda change: change[1] is not None)
    rows = "".join(f"{' '.join(blob or gone)}\t{path}\0" for path, blob in ordered)
    try:
        git("read-tree", base)
        git("update-index", "-z", "--index-info", stdin=os.fsencode(rows))
        wanted = {path for path, blob in changes.items() if blob}
        return git.line("write-tree"), wanted.difference(git.names("ls-files", "-z"))
    finally:
        index.unlink(missing_ok=True)


def follow(top: Path, link: str) -> str | None:
    """Where it leads, wherever the directory is checked out. None if that is outside it."""
    *place, name = link.split("/")
    ahead, hops = [name], 0
    while ahead and hops < 255:
        if (part := ahead.pop()) == "..":
            if not place:
                return None
            place.pop()
        elif part not in ("", "."):
            if not os.path.islink(path := os.path.join(top, *place, part)):
                place.append(part)
            elif (target := os.readlink(path)).startswith("/"):
                return None
            else:
                ahead += reversed(target.split("/"))
                hops += 1
    return "/".join(place)


def _open_up(path: str, wanted: int) -> None:
    """A `chmod 000` must not hide a change."""
    if not os.access(path, wanted) and not stat.S_ISLNK(mode := os.lstat(path).st_mode):
        os.chmod(path, stat.S_IMODE(mode) | wanted << 6)
