"""What to show so that the programs on `PATH` run, and no more of what lies beside them."""

import glob
import os
from os.path import basename, dirname

from remit.activities.sandbox.mounts import Kind, Mount
from remit.activities.sandbox.paths import follow, parents
from remit.activities.sandbox.stamps import Watch
from remit.activities.sandbox.system import system_mounts
from remit.policies.containment import under
from remit.policies.judge import Judge

# What is shown beside a `bin` directory, by the file that gives the installation away.
_BESIDE = {
    ".": ("lib", "lib64", "libexec", "include", "share", "pyvenv.cfg"),
    "conda-meta": ("conda-meta", "ssl", "etc/fonts", "*-conda-linux-gnu"),
    "pkg/tool": ("pkg", "src", "api", "VERSION", "go.env"),
    "lib/modules": ("conf", "jmods", "release"),
    "bin/m2.conf": ("boot", "conf/logging"),
    "Cellar": ("Cellar", "opt"),
}
# What a program keeps in the home directory and cannot work without.
_AT_HOME = {
    "rustup": (".rustup", ".cargo/registry"),
    "go": ("go/pkg/mod",),
    "asdf": (".tool-versions",),
}
_USUAL_VENVS = (".venv/bin", "venv/bin")
_NEVER = ("/dev", "/proc", "/sys", "/run/remit")


class Toolchains:
    """An agent can write to the workspace, so no link there decides what is shown."""

    def __init__(
        self, search_path: str, workspace: str, home: str, judge: Judge, watch: Watch
    ) -> None:
        self.mounts: set[Mount] = set()
        self._workspace, self._home, self._judge, self._watch = workspace, home, judge, watch
        self._system = tuple(f"{m.path}/" for m in system_mounts() if m.kind is Kind.SHOW)
        self._listed: set[str] = set()
        entries = [entry for entry in search_path.split(":") if entry.startswith("/")]
        for entry in dict.fromkeys([*entries, *(f"{workspace}/{v}" for v in _USUAL_VENVS)]):
            watch.add(entry)
            if directory := self._reach(entry):
                self._add_directory(directory)
            else:
                self._add_interpreter(f"{entry}/python")

    def _reach(self, path: str) -> str | None:
        """The real path, made reachable by the same links as on the host."""
        links, real = follow(path, self._workspace)
        if real and os.path.exists(real):
            self._add_links(links)
        return real

    def _add_links(self, links: dict[str, str]) -> None:
        outside = (link for link in links if not self._in_system(link))
        self.mounts.update(Mount(link, Kind.LINK, links[link]) for link in outside)

    def _show(self, path: str) -> None:
        real = self._reach(path)
        if real and os.path.exists(real) and not self._too_wide(real):
            self.mounts.add(Mount(real, Kind.SHOW))

    def _too_wide(self, path: str) -> bool:
        return (
            under(self._home, path)
            or under(self._workspace, path)
            or path in ("/tmp", "/var", "/etc", "/run")
            or any(under(path, never) for never in _NEVER)
            or self._withheld(path, tree=True)
        )

    def _add_directory(self, directory: str) -> None:
        if directory in self._listed or self._too_wide(directory):
            return
        self._listed.add(directory)
        self._watch.add(directory)
        try:
            entries = list(os.scandir(directory))
        except OSError:
            return
        system = self._in_system(directory)
        if not system:
            self._show(directory)
            self._add_installation(directory)
        for entry in entries:
            for name in _AT_HOME.get(entry.name, ()):
                self._watch.add(f"{self._home}/{name}")
                self._show(f"{self._home}/{name}")
            if entry.is_symlink():
                self._add_program(entry.path)
            elif not system and entry.is_dir() and self._withheld(entry.path, tree=True):
                self.mounts.add(Mount(entry.path, Kind.HIDE_TREE))
            elif not system and entry.is_file() and self._withheld(entry.path):
                self.mounts.add(Mount(entry.path, Kind.HIDE_FILE))

    def _add_installation(self, directory: str) -> None:
        prefix = dirname(directory)
        if under(self._home, prefix) or prefix == "/tmp":
            return
        if prefix == f"{self._home}/.local":  # `share` there holds keyrings and logins
            self._show(f"{prefix}/lib")
        elif basename(directory) == "shims":  # pyenv, rbenv, asdf and their kin
            self._show(prefix)
        elif basename(directory) in ("bin", "sbin"):
            self._watch.add(prefix)
            for sign, patterns in _BESIDE.items():
                for pattern in patterns if os.path.exists(f"{prefix}/{sign}") else ():
                    for name in glob.glob(pattern, root_dir=prefix):
                        self._show(f"{prefix}/{name}")

    def _add_program(self, link: str) -> None:
        """As pipx, npm, Homebrew and every venv link to theirs."""
        real = self._reach(link)
        if not real or self._in_system(real) or not _is_program(real):
            return
        if packages := [path for path in parents(real) if basename(path) == "node_modules"]:
            self._show(packages[-1])
        elif basename(dirname(real)) == "bin":
            self._add_directory(dirname(real))
        elif not self._withheld(real):
            self._show(real)

    def _add_interpreter(self, link: str) -> None:
        """A venv in the workspace may bring in a real installation of Python, and nothing else."""
        links, real = follow(link)
        if not real or under(real, self._workspace) or basename(dirname(real)) != "bin":
            return
        if glob.glob("lib/python*/os.py", root_dir=dirname(dirname(real))):
            self._add_links(links)
            self._add_directory(dirname(real))

    def _withheld(self, path: str, tree: bool = False) -> bool:
        """By name. An envelope that keeps reads to the workspace does not mean its toolchains."""
        action = self._judge.withheld_tree(path) if tree else self._judge.withheld(path)
        return action > self._judge.withheld("/any/other")

    def _in_system(self, path: str) -> bool:
        return f"{path}/".startswith(self._system)


def trusted_program(name: str, search_path: str, workspace: str) -> str | None:
    """The first `name` on the path that no agent could have put there."""
    for entry in [*search_path.split(":"), *os.defpath.split(":")]:
        path = f"{entry}/{name}"
        if entry.startswith("/") and _is_program(path) and follow(path, workspace)[1]:
            return path
    return None


def _is_program(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)
