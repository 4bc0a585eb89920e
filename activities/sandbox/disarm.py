"""After a job: undoes what no mount could prevent, since a new repository may have any name.

Nothing is deleted. What would run later, outside any sandbox, is renamed and reported.
"""

import os
import re
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os.path import dirname, join, lexists, realpath
from pathlib import Path

from remit.activities.sandbox.job import SandboxError
from remit.activities.sandbox.paths import beside, open_real
from remit.activities.sandbox.repositories import Repository, config_text, pointed_at
from remit.activities.sandbox.survey import Sign
from remit.activities.sandbox.workspace import Findings, Workspace
from remit.policies.containment import under

# What `git init`, `clone` and `submodule` write. None of it names a program.
_HARMLESS = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks"
    r"|precomposeunicode|autocrlf|eol|sparsecheckout(cone)?)|index\.sparse|user\.(name|email)"
    r"|extensions\.(objectformat|refstorage|partialclone|worktreeconfig)"
    r"|remote\..*\.(url|fetch|mirror|tagopt|promisor|partialclonefilter)"
    r"|branch\..*\.(remote|merge)|submodule\.(.*\.)?(url|active)"
)


class Disarming:
    def __init__(self, workspace: Workspace, before: Findings, guards_agents: bool) -> None:
        self._workspace, self._before, self._after = workspace, before, before
        self._guards_agents = guards_agents
        self._notes: list[str] = []
        # Not by path: the user may move a repository meanwhile, and the job then take its place.
        self._known = {
            sign: set(map(_identity, before.paths(sign)))
            for sign in (Sign.GIT_DIRECTORY, Sign.GIT_POINTER, Sign.REMIT, Sign.AGENT_CONFIG)
        }

    def run(self, links: Mapping[str, str]) -> list[str]:
        """`links` are put back as they were. Returns what was done, as sentences."""
        for link, target in links.items():
            if not os.path.islink(link) or os.readlink(link) != target:
                with self._attempt(link):
                    self._set_aside(link)
                    with beside(link) as directory:
                        os.symlink(target, os.path.basename(link), dir_fd=directory)
        self._look()
        for path in self._new(Sign.GIT_DIRECTORY):
            with self._attempt(path):
                self._disarm(path)
        for path in self._new(Sign.GIT_POINTER):
            if pointed_at(path) not in self._after.paths(Sign.GIT_DIRECTORY) and _has_content(path):
                with self._attempt(path):
                    self._set_aside(path)
        # One that was there before was read-only, so it is the user who has saved it anew.
        configs = set(self._new(Sign.AGENT_CONFIG)) - self._before.paths(Sign.AGENT_CONFIG)
        for path in self._new(Sign.REMIT) + sorted(configs if self._guards_agents else ()):
            own = join(self._workspace.path, os.path.basename(path))
            with self._attempt(path):
                # A new worktree or clone has a copy of the tracked one.
                if path != own and _has_content(path) and not _same(path, realpath(own)):
                    self._set_aside(path)
        fresh = self._after.paths(Sign.WALLED) - self._before.paths(Sign.WALLED)
        walled = [self._relative(path) for path in sorted(fresh) if _has_content(path)]
        if walled := [path for path in walled if not path.endswith(".remit")]:
            self._notes.append(
                f"New, though the envelope denies writing: {', '.join(walled[:10])}."
            )
        return self._notes

    def _look(self) -> None:
        """Also into the directories that the job made unlistable."""
        tried = self._before.paths(Sign.UNLISTED)
        while True:
            self._after = self._before._replace(marks=self._workspace.marks(self._before.own))
            if not (locked := self._after.paths(Sign.UNLISTED) - tried):
                return
            tried |= locked
            for path in locked:
                with self._attempt(path):
                    _unlock(path)

    def _new(self, sign: Sign) -> list[str]:
        found = {path: _identity(path) for path in self._after.paths(sign)}
        return sorted(path for path, it in found.items() if it and it not in self._known[sign])

    def _disarm(self, git_dir: str) -> None:
        hooks, common = f"{git_dir}/hooks", Repository.at("", git_dir).common
        known = common in self._after.paths(Sign.GIT_DIRECTORY)
        if not known or Repository.at("", common).common != common:
            self._set_aside(f"{git_dir}/commondir")
        if lexists(hooks) and not _only_samples(hooks):
            self._set_aside(hooks)
        for path in (f"{git_dir}/config", f"{git_dir}/config.worktree"):
            settings = self._settings(path) if lexists(path) else []
            kept = [(k, v) for k, v in settings or () if self._harmless(k, v, git_dir)]
            if kept != settings:
                self._set_aside(path)
                _create(path, config_text(kept))

    def _settings(self, path: str) -> list[tuple[str, str]] | None:
        """None where they cannot be vouched for."""
        git, configs = self._workspace.git, self._workspace.configs
        if not git or not stat.S_ISREG(os.lstat(path).st_mode):
            return None
        try:
            return [row[2:] for row in configs.settings(git, "config", f"--file={path}")]
        except SandboxError:
            return None

    def _harmless(self, key: str, value: str, git_dir: str) -> bool:
        if key == "core.worktree":
            return under(realpath(join(git_dir, value)), self._workspace.path)
        return bool(_HARMLESS.fullmatch(key))

    def _set_aside(self, path: str) -> None:
        if not lexists(path):
            return
        name, aside = os.path.basename(path), f"{path}.disarmed"
        while lexists(aside):
            aside = f"{path}.disarmed-{os.urandom(3).hex()}"
        _unlock(dirname(path))
        with beside(path) as directory:
            os.rename(name, os.path.basename(aside), src_dir_fd=directory, dst_dir_fd=directory)
        self._notes.append(
            f"{self._relative(path)} could run programs outside the sandbox, "
            f"so it was renamed to {self._relative(aside)}."
        )

    @contextmanager
    def _attempt(self, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._notes.append(
                f"{self._relative(path)} could not be made safe ({error}). Check it."
            )

    def _relative(self, path: str) -> str:
        return os.path.relpath(path, self._workspace.path)


def _identity(path: str) -> tuple[int, int] | None:
    try:
        found = os.lstat(path)
    except OSError:
        return None
    return found.st_dev, found.st_ino


def _same(path: str, model: str) -> bool:
    """Links never are: the same text may lead elsewhere."""
    try:
        ours, theirs = os.lstat(path), os.lstat(model)
        if stat.S_ISDIR(ours.st_mode) and stat.S_ISDIR(theirs.st_mode):
            names = sorted(os.listdir(path))
            alike = names == sorted(os.listdir(model))
            return alike and all(_same(f"{path}/{name}", f"{model}/{name}") for name in names)
        plain = stat.S_ISREG(ours.st_mode) and stat.S_ISREG(theirs.st_mode)
        alike = plain and ours.st_size == theirs.st_size
        return alike and Path(path).read_bytes() == Path(model).read_bytes()
    except OSError:
        return False


def _create(path: str, text: str) -> None:
    with beside(path) as directory:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with open(os.open(os.path.basename(path), flags, 0o666, dir_fd=directory), "wb") as file:
            file.write(os.fsencode(text))


def _unlock(directory: str) -> None:
    descriptor = open_real(directory)
    try:
        if (mode := stat.S_IMODE(os.fstat(descriptor).st_mode)) & 0o700 != 0o700:
            os.chmod(f"/proc/self/fd/{descriptor}", mode | 0o700)
    finally:
        os.close(descriptor)


def _only_samples(hooks: str) -> bool:
    plain = stat.S_ISDIR(os.lstat(hooks).st_mode)
    return plain and all(name.endswith(".sample") for name in os.listdir(hooks))


def _has_content(path: str) -> bool:
    try:
        found = os.lstat(path)
        return bool(os.listdir(path) if stat.S_ISDIR(found.st_mode) else found.st_size)
    except OSError:
        return lexists(path)
