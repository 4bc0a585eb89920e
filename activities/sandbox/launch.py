"""Starts bubblewrap, and sees to it that nothing in it outlives its caller or the worker."""

import asyncio
import json
import os
import signal
import subprocess
from collections.abc import AsyncIterator, Awaitable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple, TypeVar

from remit.activities.sandbox.job import SandboxError
from remit.activities.sandbox.mounts import PRIVATE, Mount, Passed, as_arguments
from remit.activities.sandbox.proxy import Proxy
from remit.activities.sandbox.system import HOSTNAME, identity

T = TypeVar("T")

MAX_ARGUMENTS = 4000
MAX_ARGUMENT_BYTES = (128 << 10) - 1
_GRACE_SECONDS = 0.25
_LINE_LIMIT = 64 << 20

_CONFINEMENT = (
    *("--unshare-all", "--unshare-user", "--cap-drop", "ALL"),
    *("--die-with-parent", "--new-session", "--as-pid-1", "--hostname", HOSTNAME),
    *("--proc", "/proc", "--dev", "/dev"),
)
# The first process. When it ends the kernel kills the rest, and only then does bubblewrap exit.
# Its first write fails if the worker died too early for --die-with-parent to notice.
_INIT = f"{PRIVATE}/sh"
_SCRIPT = r'printf "\001" >&2 && (exec "$@"); exit $?'
_READY = b"\x01"


class Layout(NamedTuple):
    argv: Sequence[str]
    cwd: str
    env: Mapping[str, str]
    mounts: list[tuple[Mount, Mount | None]]
    files: Mapping[str, str]
    nests: bool = False


class Unbuilt(SandboxError):
    """bubblewrap failed. The text is its own."""


@asynccontextmanager
async def launch(bwrap: Path, layout: Layout, proxy: Proxy | None) -> AsyncIterator["Process"]:
    check_words(layout.argv, *layout.env, *layout.env.values(), layout.cwd)
    stack = AsyncExitStack()
    try:
        with Passed() as passed:
            status, status_end = os.pipe()
            gate_end, gate = os.pipe()
            status_pipe = stack.enter_context(open(status, "rb", 0))  # noqa: SIM115
            gate_pipe = stack.enter_context(open(gate, "wb", 0))  # noqa: SIM115
            words = ["--json-status-fd", passed.add(status_end), "--block-fd", passed.add(gate_end)]
            words += _arguments(layout, passed)
            hidden = passed.data(b"".join(os.fsencode(word) + b"\0" for word in words))
            # From the event loop's thread: --die-with-parent fires when the spawning thread ends.
            popen = subprocess.Popen(
                [bwrap, "--args", hidden, "--", _INIT, "-c", _SCRIPT, "sandbox", *layout.argv],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                bufsize=0,
                cwd="/",
                env={},
                pass_fds=passed.descriptors,
                start_new_session=True,
            )
        process = Process(popen, status_pipe, stack)
        await to_the_end(process.attach())
        try:
            if proxy and process.pid:
                stack.push_async_callback(proxy.close)
                await proxy.open(process.pid)
        except (OSError, SandboxError):
            # Unless its first process has ended, when bubblewrap's own complaint says more.
            if os.path.exists(f"/proc/{process.pid}/ns/net"):
                raise
        gate_pipe.close()
        if (first := await process.stderr.read(1)) != _READY:
            process.kill()
            complaint = (first + await process.stderr.read()).decode(errors="replace")
            raise Unbuilt(" ".join(complaint.split()).removeprefix("bwrap: "))
        yield process
    finally:
        await to_the_end(stack.aclose())


async def to_the_end(work: Awaitable[T]) -> T:
    """Awaits `work` even if cancelled, however often, and only then passes the cancel on."""
    task, cancel = asyncio.ensure_future(work), None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancel = error
    if cancel:
        raise cancel from task.exception()
    return task.result()


class Process:
    """Not asyncio's subprocess, which takes a thread and cannot end while output is unread."""

    def __init__(
        self, popen: subprocess.Popen[bytes], status: IO[bytes], stack: AsyncExitStack
    ) -> None:
        self._popen, self._status, self._stack = popen, status, stack
        self.pid = 0
        """Of the first process in the sandbox."""

    async def attach(self) -> None:
        status = await self._reader(self._status)
        self.stdout = await self._reader(self._popen.stdout)
        self.stderr = await self._reader(self._popen.stderr)
        loop = asyncio.get_running_loop()
        pipe, protocol = await loop.connect_write_pipe(
            lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), self._popen.stdin
        )
        self._stack.callback(_abort, pipe)
        self.pid = json.loads(await status.readline() or "{}").get("child-pid", 0)
        self._exit = asyncio.create_task(self._reap(status))
        self._stack.push_async_callback(self._stop)
        self.stdin = asyncio.StreamWriter(pipe, protocol, None, loop)

    async def wait(self) -> int:
        return await asyncio.shield(self._exit)

    def kill(self) -> None:
        """After a moment's warning, in which git removes its lock files."""
        if not self.pid or self._popen.poll() is not None:
            return
        try:
            os.killpg(self.pid, signal.SIGTERM)
        except ProcessLookupError:  # it is still being built
            self.kill_now()
        else:
            asyncio.get_running_loop().call_later(_GRACE_SECONDS, self.kill_now)

    def kill_now(self) -> None:
        if self._popen.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)

    async def _reader(self, pipe: IO[bytes] | None) -> asyncio.StreamReader:
        reader = asyncio.StreamReader(_LINE_LIMIT)
        transport, _ = await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), pipe
        )
        self._stack.callback(transport.close)
        return reader

    async def _reap(self, status: asyncio.StreamReader) -> int:
        await status.read()  # it closes as bubblewrap exits, so the wait below is over at once
        return self._popen.wait()

    async def _stop(self) -> None:
        self.kill()
        await self._exit


def _abort(pipe: asyncio.WriteTransport) -> None:
    if not pipe.is_closing() or pipe.get_write_buffer_size():
        pipe.abort()


def _arguments(layout: Layout, passed: Passed) -> list[str]:
    user, group = identity()
    words = [*_CONFINEMENT, "--uid", str(user), "--gid", str(group)]
    if not layout.nests:  # a user namespace could shed the mounts that hold a path in place
        words += ["--disable-userns"]
    # Root needs no capability to write to /proc/sys, even where it goes by another id.
    if os.geteuid() in (0, os.stat("/proc").st_uid):
        words += _all_but_processes() if layout.nests else ["--remount-ro", "/proc"]
    # A copy that cannot be read cannot be traced either, and so cannot be told to live on.
    words += ["--perms", "0111", "--file", passed.add(os.open("/bin/sh", os.O_RDONLY)), _INIT]
    words += passed.files(layout.files) + as_arguments(layout.mounts, passed)
    for name, value in layout.env.items():
        words += ["--setenv", name, value]
    return [*words, "--remount-ro", "/", "--chdir", layout.cwd]


def _all_but_processes() -> list[str]:
    """Read-only. A new user namespace is set up by writing to its process's own files."""
    shared = (e.path for e in os.scandir("/proc") if not e.name.isdigit() and not e.is_symlink())
    words = [word for path in shared for word in ("--ro-bind-try", path, path)]
    # Each namespace has limits of its own there, and bubblewrap's --disable-userns sets one.
    return [*words, "--bind", "/proc/sys/user", "/proc/sys/user"]


def check_words(argv: Sequence[str], *others: str) -> None:
    if not argv or len(argv) > MAX_ARGUMENTS:
        raise SandboxError(f"a command takes 1 to {MAX_ARGUMENTS} words. Pass more through stdin")
    for word in (*argv, *others):
        try:
            encoded = os.fsencode(word)
        except UnicodeEncodeError:
            raise SandboxError("the command is not valid Unicode. Write it again") from None
        # In bubblewrap's arguments a NUL would start the next one.
        if 0 in encoded:
            raise SandboxError("the command or a variable holds a NUL byte. Remove it")
        if len(encoded) > MAX_ARGUMENT_BYTES:
            raise SandboxError("an argument is over 128 KiB. Pass it through stdin or a file")
