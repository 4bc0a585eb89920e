"""Notices a mount that the kernel drops, as it does when its file is replaced from outside."""

import asyncio
import select
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from remit.activities.sandbox.mounts import mount_points


@contextmanager
def vigil(pid: int, paths: set[str], on_loss: Callable[[set[str]], None]) -> Iterator[None]:
    """Calls `on_loss` once, with those of `paths` that are no mount points for `pid` any more."""
    loop = asyncio.get_running_loop()
    with ExitStack() as stack:
        # A mount table is always readable, and tells of a change by an event that asyncio ignores.
        changes = stack.enter_context(select.epoll())
        with suppress(OSError):  # it has ended already
            table = stack.enter_context(open(f"/proc/{pid}/mountinfo", "rb"))
            changes.register(table, select.EPOLLPRI)

        def look() -> None:
            changes.poll(0)
            if (mounted := mount_points(pid)) and (lost := paths - mounted):
                loop.remove_reader(changes)
                on_loss(lost)

        loop.add_reader(changes, look)
        stack.callback(loop.remove_reader, changes)
        look()
        yield
