"""The workspace's files, for `@` completion. Only names are read."""

import heapq
import os
from collections import deque
from contextlib import suppress
from pathlib import Path

from pathspec import GitIgnoreSpec

_MOST_LISTED = 100_000
_ALWAYS_IGNORED = [".git", "node_modules/", "__pycache__/", ".venv/"]


def list_files(workspace: str) -> list[str]:
    """Shallow ones first, without what the top `.gitignore` names. A directory ends in `/`."""
    ignored = GitIgnoreSpec.from_lines(_ALWAYS_IGNORED)
    with suppress(OSError, ValueError):
        if (own := Path(workspace, ".gitignore")).is_file():
            ignored += GitIgnoreSpec.from_lines(own.read_text("utf-8-sig", "replace").splitlines())
    found: list[str] = []
    waiting = deque([""])
    while waiting and len(found) < _MOST_LISTED:
        directory = waiting.popleft()
        with suppress(OSError), os.scandir(os.path.join(workspace, directory)) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                path = directory + entry.name + "/" * entry.is_dir(follow_symlinks=False)
                if path.isprintable() and not ignored.match_file(path):
                    found.append(path)
                    waiting += [path] * path.endswith("/")
    return found


def matching(files: list[str], typed: str, limit: int) -> list[str]:
    """Paths that start with it, then names that do, then paths that hold it."""
    wanted = typed.casefold()

    def rank(path: str) -> int:
        folded = path.casefold()
        return 0 if folded.startswith(wanted) else 1 if f"/{wanted}" in folded else 2

    held = (p for p in files if wanted in p.casefold() and not (p == typed and p.endswith("/")))
    return heapq.nsmallest(limit, held, key=rank)
