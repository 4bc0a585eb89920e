"""The one client under every interface: it fires, finds, follows and stops missions."""

from __future__ import annotations

import asyncio
import getpass
import os
import socket
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from remit.cli.options import no_such
from remit.cli.secrets import redacted
from remit.definitions.answers import Ask
from remit.definitions.external import ExternalAgent
from remit.definitions.servers import Backend, McpServer
from remit.policies.problems import Invalid
from remit.store.database import Absent, Database, StoreDown
from remit.store.firings import Firings
from remit.store.ledger import Entry, Ledger, open_asks
from remit.store.live import Delta, listening
from remit.store.missions import Mission, Missions
from remit.store.registry import Registry
from remit.store.transcripts import Transcripts
from remit.store.workers import Workers
from remit.worker.gone import UnlessGone
from remit.worker.stack.embedded import Stack
from remit.worker.stack.programs import Unavailable
from remit.worker.team.servers import Team
from remit.workflows.names import STOP_SIGNAL

if TYPE_CHECKING:
    from temporalio.client import Client, WorkflowExecutionDescription
    from temporalio.runtime import Runtime

NO_WORKFLOW = "Temporal has no such workflow"
_CHECK_S = 2
_FIRING = timedelta(minutes=1)


class Detail(Mission):
    reports: list[dict[str, Any]]
    plan: dict[str, Any] | None
    asks: list[Ask]
    """Those that are open."""
    answers: list[dict[str, Any]]
    children: list[str]
    child_asks: list[Ask]
    """Those of its children that are open, and left to a person."""
    waiting_for: str | None
    """The variable whose key the worker lacks."""
    advice: str | None = None
    """How that key gets to the worker."""
    unserved: str | None = None
    """Why no worker of the team takes it up, and what to do."""


class Remit:
    def __init__(self, stack: Stack | Team, database: Database) -> None:
        self.stack, self.database = stack, database
        self.team = stack if isinstance(stack, Team) else None
        self.has_store = stack.database_url is not None
        """A laptop has Temporal alone. There, each use of the store raises `Invalid`."""
        self.workers = Workers(database)
        self.missions, self.ledger = Missions(database), Ledger(database)
        self.transcripts = Transcripts(database)
        self.backends, self.mcp_servers = Registry(database, Backend), Registry(database, McpServer)
        self.external_agents = Registry(database, ExternalAgent)
        self._temporal: tuple[str, Client] | None = None

    async def temporal(self) -> Client:
        """Connects on first use: the import alone takes longer than most commands."""
        address = self.stack.temporal_address
        if not self._temporal or self._temporal[0] != address:
            self._temporal = address, await self.stack.connect(runtime=_quiet_runtime())
        return self._temporal[1]

    def hold_keys(self, variables: Iterable[str]) -> frozenset[str]:
        """Hands the worker those that this process has. Returns the names of all that it holds."""
        return self.stack.up(variables)

    def queue(self, pool: str | None) -> str:
        """The task queue of a pool, or else of this host."""
        return self.stack.queue(pool)

    async def unserved(self, mission: Mission) -> str | None:
        """Why it makes no progress, if that is for want of a worker."""
        if not self.team or mission.status != "open":
            return None
        return await self.why_unserved(mission.queue)

    async def why_unserved(self, queue: str) -> str | None:
        return self.team.why_unserved(queue, await self.workers.alive()) if self.team else None

    async def mismatch(self, queue: str) -> str | None:
        """How this client's namespace or codec key differs from that of the queue's workers."""
        return self.team.mismatch(queue, await self.workers.alive()) if self.team else None

    async def require_match(self, queue: str) -> None:
        """Before anything is started in Temporal, where it would fail or never be found."""
        if why := await self.mismatch(queue):
            raise Invalid(why)

    async def signal(self, mission: str, name: str, payload: Any) -> bool:
        """False if its workflow no longer runs."""
        with UnlessGone():
            await (await self.temporal()).get_workflow_handle(mission).signal(name, payload)
            return True
        return False

    async def describe(self, mission: str) -> WorkflowExecutionDescription | None:
        with UnlessGone():
            return await (await self.temporal()).get_workflow_handle(mission).describe()
        return None

    async def find(self, prefix: str) -> Mission:
        found = await self.missions.starting_with(prefix)
        return found[only(prefix, [m.id for m in found], "mission")]

    async def detail(self, prefix: str) -> Detail:
        mission = await self.find(prefix)
        notes = await self.ledger.notes(
            mission.id, "report", "plan", "ask", "resolved", "child", "notice"
        )
        last = await self.ledger.last(mission.id)
        plans = [_dated(note) for note in notes if note.kind == "plan"]
        return Detail(
            **dict(mission),
            reports=[_dated(note) for note in notes if note.kind == "report"],
            plan={**plans[-1], "revision": len(plans)} if plans else None,
            asks=open_asks(notes) if mission.status == "open" else [],
            answers=[note.data for note in notes if note.kind == "resolved"],
            children=list(dict.fromkeys(n.data["child"] for n in notes if n.kind == "child")),
            child_asks=await self._left_to_a_person(notes) if mission.status == "open" else [],
            waiting_for=last.data["variable"] if last.kind == "waiting" else None,
            advice=last.data["text"].partition(": ")[2] if last.kind == "waiting" else None,
            unserved=await self.unserved(mission),
        )

    async def _left_to_a_person(self, notes: Sequence[Entry]) -> list[Ask]:
        left = {note.key: note.data["child"] for note in notes if note.key.startswith("child/")}
        ended = await self.missions.ended_among(list(left.values())) if left else []
        return [
            ask
            for child in dict.fromkeys(left.values())
            if child not in ended
            for ask in open_asks(await self.ledger.notes(child, "ask", "resolved"))
            if f"child/{ask.id}" in left
        ]

    async def stop(self, mission: Mission, reason: str) -> None:
        """Asks it to stop. It has once `follow` ends."""
        reason = await asyncio.to_thread(redacted, reason)
        if not await self.signal(mission.id, STOP_SIGNAL, reason):
            await self.missions.end(mission.id, "abandoned", reason)

    async def terminate(self, mission: Mission, reason: str) -> None:
        """For a workflow that does not heed a stop. Its activities end at their next heartbeat."""
        reason = await asyncio.to_thread(redacted, reason)
        with UnlessGone():
            await (await self.temporal()).get_workflow_handle(mission.id).terminate()
        await self.missions.end(mission.id, "abandoned", reason)

    async def reconcile(self, mission: Mission) -> None:
        """Ends a mission whose workflow cannot, having been terminated or never started."""
        from temporalio.client import WorkflowExecutionStatus as Status

        if mission.status != "open":
            return
        described = await self.describe(mission.id)
        if described is None and datetime.now(UTC) - mission.fired_at > _FIRING:
            # From another namespace, no workflow is to be seen.
            fired_in = (await self.missions.charter(mission.id)).namespace
            astray = self.team and self.team.namespace != fired_in
            if not astray and not await Firings(self.database).is_launching(mission.id):
                await self.missions.end(mission.id, "abandoned", NO_WORKFLOW)
        elif described and described.status not in (Status.RUNNING, Status.CONTINUED_AS_NEW):
            status = described.status.name.lower() if described.status else "closed"
            await self.missions.end(
                mission.id, "abandoned", f"its workflow was {status} in Temporal"
            )

    async def follow(self, mission: Mission, after: int = 0) -> AsyncGenerator[Entry | Delta]:
        """Each entry once and in order until the mission ends, across any crash of the stack."""
        deltas: asyncio.Queue[Delta] = asyncio.Queue()
        ended, replied = mission.status != "open", set()
        while True:
            with suppress(StoreDown):
                async with listening(self.database, mission.id, deltas.put_nowait):
                    pause, checked = 0.0, time.monotonic()
                    while True:
                        entries = await self.ledger.after(mission.id, after)
                        for entry in entries:
                            after = entry.seq
                            ended |= entry.kind == "ended"
                            replied |= {entry.key} if entry.kind == "model" else set()
                            yield entry
                        if ended and not entries:
                            return
                        pause = 0.01 if entries else min(pause + 0.01, 0.2)
                        for delta in await _heard(deltas, pause):
                            if delta.call in replied:
                                continue
                            for entry in await self._before(delta, mission.id, after):
                                after = entry.seq
                                yield entry
                            yield delta
                            checked = time.monotonic()  # text is streaming, so all is well
                        if time.monotonic() - checked > _CHECK_S:
                            ended |= await self._look_after(mission)
                            checked = time.monotonic()
            # A clean-up that failed has taken the place of a cancellation.
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError
            await asyncio.sleep(0.2)
            await asyncio.to_thread(self.stack.revive)

    async def _before(self, delta: Delta, mission: str, after: int) -> list[Entry]:
        """What was written before a reply began, and is yet to be read."""
        entries = [] if delta.offset else await self.ledger.after(mission, after)
        return list(takewhile(lambda e: e.key != delta.call and e.kind != "ended", entries))

    async def _look_after(self, mission: Mission) -> bool:
        """Whether it has ended."""
        from temporalio.service import RPCError

        await asyncio.to_thread(self.stack.revive)
        with suppress(RPCError, RuntimeError, TimeoutError, Unavailable):
            async with asyncio.timeout(_CHECK_S):
                await self.reconcile(mission)
        return (await self.find(mission.id)).status != "open"


@asynccontextmanager
async def connect(stack: Stack | Team, size: int = 4) -> AsyncIterator[Remit]:
    """`size` is how many connections to the store it may hold."""
    stack.up()
    if isinstance(stack, Stack):
        database = await Database.open(stack.database_url, size)
    elif stack.database_url:
        database = await Database.open(stack.database_url, size, shared=True)
    else:
        database = Absent(stack.without_store)
    try:
        yield Remit(stack, database)
    finally:
        await database.close()


def only(prefix: str, ids: Sequence[str], what: str) -> int:
    """The index of the one id that `prefix` stands for."""
    if not prefix or not ids:
        raise no_such(what, prefix)
    if len(set(ids)) > 1:
        raise Invalid(f'"{prefix}" could be {" or ".join(sorted(set(ids)))}. Type more of it.')
    return len(ids) - 1


def whoami() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        user = f"uid {os.getuid()}"
    return f"{user}@{socket.gethostname()}"


@cache
def _quiet_runtime() -> Runtime:
    """The SDK's own would write each retry of a call to the terminal."""
    from temporalio.runtime import Runtime, TelemetryConfig

    return Runtime(telemetry=TelemetryConfig(logging=None))


async def _heard(deltas: asyncio.Queue[Delta], patience: float) -> list[Delta]:
    heard = []
    with suppress(TimeoutError):
        async with asyncio.timeout(patience):
            heard.append(await deltas.get())
    return heard + [deltas.get_nowait() for _ in range(deltas.qsize())]


def _dated(entry: Entry) -> dict[str, Any]:
    return {**entry.data, "at": entry.at and entry.at.isoformat()}
