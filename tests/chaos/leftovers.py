"""What is left in the enclosure that should not be."""

import os
import time
from contextlib import suppress
from pathlib import Path

from tests.chaos.blows import children
from tests.chaos.enclosure import DISK
from tests.harness import PATIENCE_S, alive

# The stack's own, at fixed names that its next start takes over.
_STACKS = ("worker.sock", ".s.PGSQL.5432")
_LISTENING_UNIX, _LISTENING_TCP = "00010000", "0A"


def leftovers(stack):
    """With every mission ended: first beside the running stack, and then without it."""
    found = _lasting(stack)
    stack.down()
    return found or _lasting(stack)


def _lasting(stack):
    """Clearing up may follow a mission's end by a moment."""
    deadline = time.monotonic() + PATIENCE_S
    while (found := _left(stack)) and time.monotonic() < deadline:
        time.sleep(0.2)
    return found


def _left(stack):
    worktrees = [f"worktree left: {path}" for path in stack.home.checkouts.glob("*")]
    return [*_processes(stack), *_sockets(stack), *worktrees]


def _processes(stack):
    postgres = stack.postgres.pid
    expected = {1, os.getpid(), stack.worker.pid, stack.temporal.pid, postgres}
    expected.update(children(postgres))
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if int(path.name) not in expected and alive(path.name):
                words = (path / "cmdline").read_text().replace("\0", " ")
                yield f"process left: {words[:200]}"


def _sockets(stack):
    files = [path for top in (Path("/tmp").glob("remit-*"), [DISK]) for path in top]
    names = [str(path) for top in files for path in top.rglob("*") if path.is_socket()]
    yield from (f"socket left: {name}" for name in names if not name.endswith(_STACKS))
    running = bool(stack.worker.pid)
    for row in _table("unix"):
        if row[3] == _LISTENING_UNIX and not (running and row[-1].endswith(_STACKS)):
            yield f"socket left: {row[-1]} listens"
    temporals = {_target(link) for link in Path(f"/proc/{stack.temporal.pid}/fd").glob("*")}
    for row in _table("tcp"):
        if row[3] == _LISTENING_TCP and f"socket:[{row[9]}]" not in temporals:
            yield f"socket left: port {int(row[1].partition(':')[2], 16)} listens"


def _table(name):
    return [line.split() for line in Path("/proc/net", name).read_text().splitlines()[1:]]


def _target(link):
    with suppress(OSError):
        return os.readlink(link)
