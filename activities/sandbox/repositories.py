"""Where a git repository keeps its parts, and what its configuration says."""

import os
import subprocess
from contextlib import suppress
from os.path import dirname, isdir, join, realpath
from typing import NamedTuple

from remit.activities.sandbox.job import SandboxError
from remit.activities.sandbox.paths import parents
from remit.activities.sandbox.stamps import Memo, Watch
from remit.policies.containment import under

# What follows the user into the private home: nothing that holds a credential.
_CARRIED = (
    *("user.name", "user.email", "author.", "committer.", "init.defaultbranch"),
    *("core.autocrlf", "core.eol", "core.safecrlf", "filter.lfs."),
)
_LOCATORS = ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")


class Repository(NamedTuple):
    top: str
    """The working tree."""
    git_dir: str
    common: str
    """Differs from `git_dir` in a linked worktree."""

    @classmethod
    def at(cls, top: str, git_dir: str) -> "Repository":
        return cls(top, git_dir, realpath(join(git_dir, read_line(f"{git_dir}/commondir"))))


class GitConfig(NamedTuple):
    values: dict[str, str]
    files: tuple[str, ...] = ()
    """All that are or might be read, whether or not they exist."""
    ignore: str = ""
    """The text of the user's own ignore file."""
    fault: str = ""

    def carried(self) -> list[tuple[str, str]]:
        return [(key, value) for key, value in self.values.items() if key.startswith(_CARRIED)]


class GitConfigs:
    """Read outside the sandbox, where the user's files are. Listing them runs no program."""

    def __init__(self, home: str) -> None:
        self.home = home
        self._memo: Memo[GitConfig] = Memo(1024)

    def of(self, git: str | None, repository: Repository | None) -> GitConfig:
        if not git:
            return GitConfig({})
        return self._memo.get((git, repository), lambda watch: self._read(git, repository, watch))

    def expand(self, path: str, base: str) -> str:
        return join(base, self.home + path[1:] if path.startswith("~/") else path)

    def settings(self, git: str, *options: str) -> list[tuple[str, str, str, str]]:
        """Scope, file, key and value. Raises `SandboxError` for a file that git cannot read."""
        env = {name: os.environ[name] for name in _LOCATORS if name in os.environ}
        try:
            said = subprocess.run(
                [git, *options, "--list", "-z", "--show-scope", "--show-origin"],
                cwd="/",
                env=env | {"HOME": self.home},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=5,
            )
        except subprocess.TimeoutExpired:
            raise SandboxError("git hangs on its configuration. Try `git config --list`") from None
        if said.returncode:
            cause = " ".join(said.stderr.decode(errors="replace").split())
            raise SandboxError(f"git cannot read its configuration ({cause}). Mend that file")
        words = os.fsdecode(said.stdout).split("\0")
        return [
            (scope, origin.removeprefix("file:"), *setting.partition("\n")[::2])
            for scope, origin, setting in zip(words[::3], words[1::3], words[2::3], strict=False)
        ]

    def _read(self, git: str, repository: Repository | None, watch: Watch) -> GitConfig:
        folder = os.environ.get("XDG_CONFIG_HOME") or f"{self.home}/.config"
        files = [f"{self.home}/.gitconfig", f"{folder}/git/config"]
        options = []
        if repository:
            files += [f"{repository.common}/config", f"{repository.git_dir}/config.worktree"]
            options = [f"--git-dir={repository.git_dir}"]
            watch.add(f"{repository.git_dir}/HEAD")  # an include may depend on the branch
        values, excludes = {}, f"{folder}/git/ignore"
        try:
            settings = self.settings(git, *options, "config")
        except SandboxError as error:
            watch.expire()  # the fault may lie in any included file
            return GitConfig({}, tuple(files), fault=str(error))
        for scope, origin, key, value in settings:
            values[key] = value
            files.append(origin)
            if key.startswith("include") and key.endswith(".path"):
                files.append(self.expand(value, dirname(origin)))
            if key == "core.excludesfile" and scope in ("system", "global"):
                excludes = self.expand(value, self.home)
        watch.add(*files, excludes)
        return GitConfig(values, tuple(dict.fromkeys(files)), read_text(excludes))


def enclosing(start: str, workspace: str, home: str) -> Repository | None:
    """The repository that `start` lies in. One whose tree is the home directory does not count."""
    for top in (start, *parents(start)):
        entry = f"{top}/.git"
        if not under(top, workspace) and under(home, top):
            break
        if not os.path.exists(entry):
            continue
        if not under(top, workspace) and os.stat(entry).st_uid != os.stat(workspace).st_uid:
            break
        repository = Repository.at(top, pointed_at(entry))
        if os.path.exists(f"{repository.git_dir}/HEAD"):
            return repository if _belongs(repository, workspace) else None
    return None


def _belongs(repository: Repository, workspace: str) -> bool:
    """An agent may have written the pointer, so a repository elsewhere must point back."""
    top, git_dir, common = repository
    if under(git_dir, workspace):
        return under(common, workspace)
    if git_dir == f"{top}/.git":
        return True
    back = [read_line(f"{git_dir}/gitdir").removesuffix("/.git")]
    settings = (line.partition("=") for line in read_text(f"{git_dir}/config").splitlines())
    back += [value.strip(' \t"') for key, _, value in settings if key.strip() == "worktree"]
    return any(path and realpath(join(git_dir, path)) == top for path in back)


def pointed_at(entry: str) -> str:
    """The directory that a `.git` is, links to or names."""
    named = "" if isdir(entry) else read_line(entry).removeprefix("gitdir: ")
    return realpath(join(dirname(entry), named) if named else entry)


def read_line(path: str) -> str:
    return read_text(path).partition("\0")[0].rstrip("\r\n")


def read_text(path: str) -> str:
    """Empty unless it is a readable file."""
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            return os.fsdecode(file.read(1 << 18))
    return ""


def config_text(settings: list[tuple[str, str]]) -> str:
    def quoted(text: str) -> str:
        return '"' + text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n") + '"'

    lines, last = [], ""
    for key, value in settings:
        group, _, name = key.rpartition(".")
        section, dot, inner = group.partition(".")
        if group != last:
            lines.append(f"[{section} {quoted(inner)}]" if dot else f"[{section}]")
        lines.append(f"\t{name} = {quoted(value)}")
        last = group
    return "".join(f"{line}\n" for line in lines)
