"""What one job sees of its workspace: what is masked, what is read-only, and why."""

import os
import re
import stat
from collections.abc import Mapping
from os.path import isdir

from remit.activities.sandbox.history import Held
from remit.activities.sandbox.job import Job
from remit.activities.sandbox.mounts import Kind, Mount
from remit.activities.sandbox.paths import follow, parents
from remit.activities.sandbox.placeholders import Placeholder, real_mode
from remit.activities.sandbox.protection import Protection
from remit.activities.sandbox.repositories import Repository
from remit.activities.sandbox.survey import AGENT_CONFIG, Mark, Sign
from remit.activities.sandbox.system import certificate_bundle
from remit.activities.sandbox.workspace import Findings
from remit.policies.containment import under

_PART_OF_A_REPOSITORY = (
    "The workspace is part of a larger repository, whose other files look deleted from here. "
    "So git cannot write to it in a shell: use the git tools."
)
_PUBLIC_ROOTS = re.compile(r"/site-packages/.*/cacert\.pem$")


class View:
    """It starts read-only and unmasked."""

    def __init__(self, job: Job, found: Findings) -> None:
        self._job, self._found, self._workspace = job, found, job.root.path
        self.placeholders: list[Placeholder] = []
        self.links: dict[str, str] = {}
        """Links on the way to a protected path, with their targets. No mount can hold one."""
        self.masked: list[str] = []
        self.hidden: set[str] = set()
        self.notes: list[str] = []
        self._covers: list[Mount] = []
        self._guarded: set[str] = set()
        self._access = dict.fromkeys((self._workspace, *self._outside()), Kind.READ)

    @property
    def covered(self) -> list[str]:
        """What is masked, or has a stand-in."""
        return [mount.path for mount in self._covers]

    def mounts(self) -> list[Mount]:
        access = self._access | dict.fromkeys(self._guarded, Kind.READ)
        return self._covers + [
            Mount(path, kind)
            for path, kind in access.items()
            if self._guarded.isdisjoint(parents(path))
        ]

    def hide(self, secretive: Mapping[Repository, Held]) -> None:
        for repository, held in secretive.items():
            self._covers += [Mount(path, Kind.HIDE_TREE) for path in set(repository[1:])]
            self.notes.append(
                f"The git repository at {self._relative(repository.top)} is hidden from commands "
                f"that nobody approved, because it {held}. The git tools work on it."
            )

    def mask(self) -> None:
        shown = {f"{self._workspace}/{path}" for path in self._job.shown}
        opened = shown | {parent for path in shown for parent in parents(path)}
        signs = (Sign.ASKS, Sign.DENIED, Sign.SOCKET, Sign.UNLISTED)
        for mark in sorted((m for m in self._found.marks if m.sign in signs), key=lambda m: m.path):
            path = self._real(mark)
            if not path or _within(path, self.hidden) or mark.path + "/" * mark.is_dir in shown:
                continue
            if self._job.inspects and path in opened:
                continue
            if self._job.git_tool and "/.git/" in f"{path}/":
                continue
            # A withheld directory opens for one file: the others in it have marks of their own.
            if mark.sign is Sign.ASKS and path in (opened if mark.is_dir else shown):
                continue
            if mark.sign is Sign.ASKS and _PUBLIC_ROOTS.search(path) and certificate_bundle():
                # pip and requests need some list of roots here, and the system's tells nothing.
                self._covers.append(Mount(path, Kind.STAND_IN, certificate_bundle() or ""))
                continue
            self.hidden.add(path)
            self._covers.append(Mount(path, Kind.HIDE_TREE if isdir(path) else Kind.HIDE_FILE))
            self.masked.append(self._relative(mark.path) + "/" * isdir(path))

    def open_for_writing(self, sealed: bool, protection: Protection) -> None:
        """All but the wall and what is protected."""
        self._access[self._workspace] = Kind.READ if sealed else Kind.WRITE
        for mark in self._found.marks:
            if mark.sign is Sign.OPEN and not mark.is_link:
                self._access[mark.path] = Kind.WRITE
            elif mark.sign is Sign.WALLED and not mark.path.endswith("/.remit"):
                self._access |= {real: Kind.READ} if (real := self._real(mark)) else {}
            elif mark.sign is Sign.GIT_POINTER and isdir(mark.path):
                self._route(mark.path)
        own = self._found.own
        if own and own.top != self._workspace and "git" in " ".join(self._job.argv):
            self.notes += [] if self._job.git_tool else [_PART_OF_A_REPOSITORY]
        for git_dir in sorted(self._found.paths(Sign.GIT_DIRECTORY)):
            self._admit_git(git_dir)
        for path, text in protection.paths.items():
            self._guard(path, text)
        if self._job.stay.guards_agents:
            usual = {f"{self._workspace}/{name}" for name in AGENT_CONFIG}
            for path in sorted(usual | self._found.paths(Sign.AGENT_CONFIG)):
                self._guard(path, AGENT_CONFIG[os.path.basename(path)])

    def _admit_git(self, git_dir: str) -> None:
        job, own = self._job, self._found.own
        inside = under(git_dir, self._workspace)
        walled = job.judge.walled_tree(self._relative(git_dir) if inside else ".git")
        partly_seen = own and not inside and own.top != self._workspace
        frozen = job.stay.freezes_git or (walled and not job.writes_git)
        if frozen or (partly_seen and not job.git_tool):
            self._guarded.add(git_dir)
        elif own and git_dir == own.common:
            self._access[git_dir] = Kind.WRITE

    def _guard(self, path: str, text: str | None) -> None:
        """Nothing at `path` can be changed or created."""
        directory = os.path.dirname(path)
        if directory in self._guarded and not _is_link_or_placeholder(path):
            return
        if not (real := self._route(path)):
            return
        way = [step for step in (real, *parents(real)) if self._exposed(os.path.dirname(step))]
        first = next((p for p in reversed(way) if not stat.S_ISDIR(real_mode(p))), real)
        if real_mode(first) or first == self._workspace:
            self._guarded.add(first)
        elif os.path.lexists(first) or not _within(first, self._guarded | {*self._job.root.closed}):
            self.placeholders.append(Placeholder(first, text if first == real else None))

    def _route(self, path: str) -> str | None:
        links, real = follow(path)
        self.links |= {link: target for link, target in links.items() if self._exposed(link)}
        return real if real and self._exposed(real) else None

    def _outside(self) -> list[str]:
        """The parts of the workspace's repository that lie beyond it."""
        if not (own := self._found.own):
            return []
        above = [path for path in parents(self._workspace) if under(path, own.top)]
        names = (".git", ".gitignore", ".gitattributes")
        files = (f"{directory}/{name}" for directory in above for name in names)
        found = [path for path in files if os.path.isfile(path) and not os.path.islink(path)]
        return found if under(own.common, self._workspace) else [*found, own.common]

    def _real(self, mark: Mark) -> str | None:
        """A link cannot be mounted on, so what it leads to is."""
        real = follow(mark.path)[1] if mark.is_link else mark.path
        inside = real and real != self._workspace and under(real, self._workspace)
        return real if real and inside and os.path.exists(real) else None

    def _exposed(self, path: str) -> bool:
        own = self._found.own
        return under(path, self._workspace) or bool(own and under(path, own.common))

    def _relative(self, path: str) -> str:
        return os.path.relpath(path, self._workspace)


def _is_link_or_placeholder(path: str) -> bool:
    mode = real_mode(path)
    return stat.S_ISLNK(mode) if mode else os.path.lexists(path)


def _within(path: str, directories: set[str]) -> bool:
    return path in directories or not directories.isdisjoint(parents(path))
