"""What no tool may change under any envelope, since it runs or rules outside the sandbox."""

from collections.abc import Collection
from functools import cached_property
from os.path import isdir, realpath

from remit.activities.sandbox.paths import parents
from remit.activities.sandbox.repositories import Repository, pointed_at
from remit.activities.sandbox.survey import Sign
from remit.activities.sandbox.workspace import Findings

# Each with the text of its placeholder, under which git behaves as it does without the file.
_GIT_PARTS = {"commondir": "./\n", "config": "", "config.worktree": "", "hooks": None}
_WORKTREE_PARTS = {"commondir": "./\n", "gitdir": "", "config.worktree": ""}


class Protection:
    """It reads the disk: use it off the event loop."""

    def __init__(self, workspace: str, found: Findings, programs: Collection[str]) -> None:
        self._workspace, self._found = workspace, found
        pointers = [path for path in found.paths(Sign.GIT_POINTER) if not isdir(path)]
        self.paths: dict[str, str | None] = dict.fromkeys(
            sorted([*pointers, *found.paths(Sign.REMIT)])
        )
        """Absolute, each with the text of its placeholder, or None for a directory."""
        for git_dir in sorted(found.paths(Sign.GIT_DIRECTORY)):
            linked = Repository.at("", git_dir).common != git_dir
            parts = _WORKTREE_PARTS if linked else _GIT_PARTS
            self.paths |= {f"{git_dir}/{name}": text for name, text in parts.items()}
        self.paths |= {path: None if is_dir else "" for path, is_dir in found.controls}
        self.paths |= dict.fromkeys((f"{workspace}/.remit", *programs))

    def covers(self, path: str) -> bool:
        """For a tool that writes files by name. To such a tool, all of a `.git` is closed."""
        full = f"{self._workspace}/{path}"
        return has_sealed_name(path) or not self._real.isdisjoint((full, *parents(full)))

    @cached_property
    def _real(self) -> set[str]:
        """What a protected path links or points to is as good as itself."""
        stores = set(map(pointed_at, self._found.paths(Sign.GIT_POINTER)))
        stores &= self._found.paths(Sign.GIT_DIRECTORY)
        real = {*map(realpath, self.paths), *stores, pointed_at(f"{self._workspace}/.git")}
        return real - set(parents(self._workspace))


def has_sealed_name(path: str) -> bool:
    """Some file systems ignore case, and a name's trailing dots and spaces."""
    return any(part.casefold().rstrip(". ") in (".git", ".remit") for part in path.split("/"))
