"""What goes into a sandbox, and what comes out."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field

from remit.activities.sandbox.network import Hosts
from remit.activities.tools.tool import ToolError
from remit.policies.containment import Root
from remit.policies.frozen import Frozen
from remit.policies.judge import Judge


class SandboxError(ToolError):
    """The command was not run. The text names the cause and the fix."""


@dataclass(frozen=True)
class Stay:
    """What an external agent's sandbox has beyond a command's. Paths are absolute."""

    home: str = ""
    """A directory to stand at the home's path, in place of an empty one in memory."""
    own: Sequence[str] = ()
    """Directories of the home that come from there even inside a path that is shown."""
    binds: Mapping[str, str] = field(default_factory=dict)
    """Paths in the sandbox, and the socket, file or directory that each shows, read-only."""
    writes: Sequence[str] = ()
    hides: Sequence[str] = ()
    empties: Sequence[str] = ()
    """Directories that look empty, and stay so."""
    read_only: bool = False
    """The workspace is, whatever the envelope allows."""
    freezes_git: bool = False
    guards_agents: bool = False
    """The workspace's configuration of agents and editors is protected, as git's is."""
    nests: bool = False
    """It may make user namespaces."""


@dataclass(frozen=True)
class Job:
    """A command, and what it may see. The defaults suit one that nobody approved."""

    argv: Sequence[str]
    root: Root
    judge: Judge
    search_path: str
    cwd: str = "."
    """Resolved, and relative to the workspace."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Added to a clean environment. It never shows in the arguments of any process."""
    reads: Sequence[str] = ()
    """More paths to show, read-only."""
    hosts: Hosts = ()
    shown: frozenset[str] = frozenset()
    """Withheld files to leave unmasked, relative to the workspace. A directory ends in `/`."""
    reads_history: bool = False
    """It may read a repository that holds withheld files."""
    writes_git: bool = False
    """It may write to a walled `.git`, though never to hooks or configuration."""
    git_tool: bool = False
    """It stages only the paths that it names. So it may write to a repository that reaches beyond
    the workspace, where all else looks deleted, and nothing in `.git` is masked from it."""
    inspects: bool = False
    """Nothing is writable, and a denied directory opens for a file in `shown`. Only for git, run
    as remit itself picks."""
    stay: Stay = field(default_factory=Stay)

    @property
    def online(self) -> bool:
        return bool(self.hosts) and all(self.hosts)


class Finished(Frozen):
    exit_code: int
    stdout: bytes
    stderr: bytes
    seconds: float
    timed_out: bool = False
    cut: bool = False
    """The middle of stdout or stderr is missing, and a line there says so."""
    masked: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    """What else the sandbox kept from the command, or undid after it."""


@dataclass(frozen=True)
class Running:
    """Read `stderr` too: a process blocks once nobody does."""

    stdin: asyncio.StreamWriter
    stdout: asyncio.StreamReader
    stderr: asyncio.StreamReader
    wait: Callable[[], Awaitable[int]]
    """The exit code, once the process and all its descendants are gone."""
    kill: Callable[[], None]
    outdated: Callable[[], Awaitable[bool]]
    """Whether a file to mask has appeared or been replaced since it started. If so, restart it."""
    exposed: set[str]
    """Paths that lost their mask or protection, for which an agent was killed. Restart it."""
    masked: tuple[str, ...]
    notes: list[str]
    """Complete only once the sandbox is closed."""
