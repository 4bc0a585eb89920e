"""git outside any sandbox. It blocks: call it off the event loop."""

import os
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

_SECONDS = 1800
_INERT = ("--no-replace-objects", "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false")
_NO_FETCHING = {"GIT_ALLOW_PROTOCOL": "none", "GIT_NO_LAZY_FETCH": "1"}
_UNCONFIGURED = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_ATTR_NOSYSTEM": "1",
}
# In `info/attributes`, this overrules every `.gitattributes`.
_RAW = "* -text !eol -filter -ident !working-tree-encoding !diff !merge\n"


class GitError(Exception):
    pass


class TooLarge(Exception):
    pass


@dataclass(frozen=True)
class Git:
    program: str
    cwd: str
    env: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of_user(cls, program: str, directory: str) -> Self:
        """With the user's settings, but none of a hook's variables that point git elsewhere."""
        kept = ("GIT_CONFIG_", "GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_CEILING_", "GIT_EXEC_")
        env = {k: v for k, v in os.environ.items() if k[:4] != "GIT_" or k.startswith(kept)}
        return cls(program, directory, env | {"GIT_OPTIONAL_LOCKS": "0"})

    @classmethod
    def private(cls, program: str, git_dir: Path) -> Self:
        """On a repository of remit's own. Nobody's settings or attributes reach it."""
        return cls(program, str(git_dir), {**_UNCONFIGURED, "GIT_DIR": str(git_dir)})

    def create(self, like: str) -> Self:
        """Makes the private repository, for objects whose ids look `like` this one."""
        info = Path(self.cwd, "info")
        info.mkdir(parents=True)
        options = ("--template=", f"--object-format={algorithm(like)}", "--initial-branch=work")
        self("init", "--quiet", "--bare", *options)
        (info / "attributes").write_text(_RAW)
        return self

    def using(self, **variables: object) -> Self:
        return replace(self, env={**self.env, **{k: str(v) for k, v in variables.items()}})

    def borrowing(self, other: "Git") -> Self:
        """Reads the objects of `other` too."""
        path = other.path("objects").replace("\\", "\\\\").replace('"', '\\"')
        return self.using(GIT_ALTERNATE_OBJECT_DIRECTORIES=f'"{path}"')

    def within(self, worktree: Path) -> Self:
        return replace(self.using(GIT_WORK_TREE=worktree), cwd=str(worktree))

    def path(self, name: str) -> str:
        """Of a file in the git directory."""
        return os.path.join(self.cwd, self.line("rev-parse", "--git-path", name))

    def sources(self) -> list[str]:
        """The real paths of the directories that it reads objects from."""
        counted = self.line("-c", "core.quotePath=false", "count-objects", "-v").split("\n")
        others = (line.partition(" ")[2] for line in counted if line.startswith("alternate: "))
        return [os.path.realpath(path) for path in (self.path("objects"), *others)]

    def line(self, *args: str, stdin: bytes = b"", lenient: bool = False) -> str:
        return os.fsdecode(self(*args, stdin=stdin, lenient=lenient)).removesuffix("\n")

    def names(self, *args: str, stdin: bytes = b"", lenient: bool = False) -> list[str]:
        return os.fsdecode(self(*args, stdin=stdin, lenient=lenient)).split("\0")[:-1]

    def __call__(
        self, *args: str, stdin: bytes = b"", lenient: bool = False, limit: int | None = None
    ) -> bytes:
        """`lenient` takes the exit code 1 to mean that nothing was found."""
        with tempfile.TemporaryFile() as output:
            try:
                done = subprocess.run(
                    (self.program, *_INERT, *args),
                    cwd=self.cwd,
                    env={**self.env, **_NO_FETCHING, "LC_ALL": "C"},
                    input=stdin,
                    stdout=output,
                    stderr=subprocess.PIPE,
                    timeout=_SECONDS,
                )
            except (OSError, subprocess.TimeoutExpired) as error:
                if not os.path.isdir(self.cwd):
                    raise GitError(f"{self.cwd} is gone. If it was moved, move it back") from None
                raise GitError(f"git cannot run: {error}") from None
            if done.returncode not in (0, lenient):
                said = " ".join(done.stderr[-2000:].decode(errors="replace").split())
                raise GitError(said.removeprefix("fatal: ") or f"exit status {done.returncode}")
            if limit is not None and output.tell() > limit:
                raise TooLarge(f"the patch is over {limit >> 20} MiB")
            output.seek(0)
            return output.read()

    def blobs(self, ids: set[str]) -> dict[str, bytes]:
        said = self("cat-file", "--batch", stdin="".join(f"{i}\n" for i in ids).encode())
        found, start = {}, 0
        while start < len(said):
            end = said.index(b"\n", start)
            name, kind, *size = said[start:end].decode().split()
            if not size:
                raise GitError(f"the object {name} is {kind}")
            start = end + int(size[0]) + 2
            found[name] = said[end + 1 : start - 1]
        return found


def algorithm(object_id: str) -> str:
    return "sha256" if len(object_id) == 64 else "sha1"
