"""Builds a worker from its parts. Every worker is built here, so none lacks the interceptor."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from temporalio.client import Client
from temporalio.worker import Interceptor, UnsandboxedWorkflowRunner, Worker

from remit.activities.acp.record import Books
from remit.activities.acp.turns import CLEARED_TURN, AgentTurns
from remit.activities.admission import Admission
from remit.activities.budgets import Budgets
from remit.activities.children import Stores
from remit.activities.clones.fence import FencedLedger
from remit.activities.clones.holder import Holder
from remit.activities.clones.seat import seated
from remit.activities.conversations import Prompts
from remit.activities.headless.run import CLEARED_DRIVER, Drivers
from remit.activities.hosting.launch import Launcher
from remit.activities.journal import Journal
from remit.activities.keys import Keys
from remit.activities.limits import Limits
from remit.activities.models.call import CLEARED_MODEL, ModelCalls
from remit.activities.models.providers import Providers
from remit.activities.pinned import PinnedMissions
from remit.activities.records import Records
from remit.activities.redaction import Redactor
from remit.activities.rendering import Rendering
from remit.activities.sandbox.sandbox import Sandbox
from remit.activities.schedules import Ticks
from remit.activities.tools.call import CLEARED_CALL, ToolCalls
from remit.activities.tools.catalogue import Catalogue
from remit.activities.tools.checkpoint import Checkpoint
from remit.activities.tools.mcp.toolset import McpSessions
from remit.activities.tools.results import Results
from remit.activities.values import Values
from remit.activities.worktrees.runs import WriteRuns
from remit.store.database import Database
from remit.store.families import Families
from remit.store.missions import Missions
from remit.store.standing import Schedules
from remit.store.transcripts import Transcripts
from remit.worker.dispatch.dispatcher import dispatching
from remit.worker.holding import HoldInterceptor, holding
from remit.worker.interceptor import HEARTBEAT_S, Class, Clearance, EnvelopeInterceptor
from remit.worker.process import polling
from remit.worker.stack.home import Home
from remit.workflows.mission import MissionWorkflow
from remit.workflows.review import ReviewWorkflow
from remit.workflows.schedule import TickWorkflow

DRAIN_S = 10
"""How long running activities get to finish when a worker is told to stop."""


@dataclass(frozen=True)
class Parts:
    activities: list[Callable[..., Any]]
    interceptor: EnvelopeInterceptor
    holder: Holder
    database: Database
    keys: Keys


@asynccontextmanager
async def assemble(
    database: Database, sandbox: Sandbox, keys: Keys, home: Home, limits: Limits | None = None
) -> AsyncIterator[Parts]:
    closing = AsyncExitStack()
    seat = closing.enter_context(seated(home.clones, limits))
    ledger, missions = FencedLedger(database), Missions(database)
    stores = Stores(missions, Families(database), ledger)
    budgets = Budgets(stores.families)
    values = Values(Transcripts(database))
    redactor = Redactor(keys)
    journal = Journal(ledger, values, redactor)
    pinned = PinnedMissions(
        missions, (*home.closed, *sandbox.closed), home.checkouts, ledger, limits, seat.path
    )
    providers, sessions = Providers(keys), McpSessions(sandbox, keys)
    catalogue = Catalogue(sessions, journal)
    lends = limits.shows if limits else lambda _: True
    launcher = Launcher(sandbox, keys, home.state / "agents", lends)

    async def release(mission: str) -> None:
        await agents.release(mission)
        await sessions.release(mission)
        await launcher.release(mission)
        pinned.forget(mission)
        values.forget(mission)

    checkpoint = Checkpoint(catalogue, sandbox, stores, journal)
    results = Results(catalogue, journal)
    tools = ToolCalls(checkpoint, budgets, results, journal, values)
    books = Books(database, ledger, journal, values, results)
    agents = AgentTurns(launcher, keys, checkpoint, budgets, books)
    drivers = Drivers(launcher, ledger, journal, values, budgets)
    models = ModelCalls(providers, catalogue, budgets, journal, values, database)
    rendering = Rendering(pinned, catalogue, journal, values)
    records = Records(stores, journal, values, release)
    prompts = Prompts(ledger, journal, values)
    writes = WriteRuns(database, pinned, sandbox, journal, redactor, home.checkouts)
    holder = Holder(database, ledger, pinned, sandbox, journal, seat, release)
    activities: list[Callable[..., Any]] = [
        Admission(missions, pinned, redactor).admit,
        tools.call_tool,
        models.call_model,
        agents.prompt_agent,
        drivers.run_driver,
        prompts.open_prompt,
        prompts.close_turn,
        rendering.open_turn,
        rendering.prepare_input,
        rendering.print_line,
        rendering.read_as_text,
        writes.prepare_worktree,
        writes.capture_worktree,
        writes.check_review,
        holder.place_clone,
        holder.open_clone,
        holder.close_clone,
        Ticks(Schedules(database)).take_turn,
        records.record,
        records.end_processes,
        records.end_mission,
        records.read_signal_times,
    ]
    clearances = {
        Class.TOOL: Clearance(tools.clear, CLEARED_CALL),
        Class.MODEL: Clearance(models.clear, CLEARED_MODEL),
        Class.AGENT: Clearance(agents.clear, CLEARED_TURN),
        Class.DRIVER: Clearance(drivers.clear, CLEARED_DRIVER),
    }
    async with closing:
        closing.push_async_callback(providers.close)
        closing.push_async_callback(sessions.close)
        closing.push_async_callback(agents.close)
        await closing.enter_async_context(launcher.sweeping(missions.ended_among))
        interceptor = EnvelopeInterceptor(pinned, clearances, journal)
        yield Parts(activities, interceptor, holder, database, keys)


@asynccontextmanager
async def working(
    client: Client,
    queues: Sequence[str],
    parts: Parts,
    holds_clones: bool = True,
    drain_s: float = DRAIN_S,
    outer: Sequence[Interceptor] = (),
) -> AsyncIterator[None]:
    """All that a worker's process does while it is up. On leaving, it drains."""
    async with AsyncExitStack() as running:
        if holds_clones:
            queues = (*queues, parts.holder.seat.name)
            await running.enter_async_context(holding(client, parts.holder))
        workers = [_build_worker(client, queue, parts, drain_s, outer) for queue in queues]
        async with polling(workers), dispatching(client, parts.database, parts.keys, queues):
            yield


def _build_worker(
    client: Client, queue: str, parts: Parts, drain_s: float, outer: Sequence[Interceptor]
) -> Worker:
    """On the queue of its seat, it works in the clones that it holds, and runs no workflow."""
    is_seat = queue == parts.holder.seat.name
    holds = [HoldInterceptor(parts.holder)] if is_seat else []
    return Worker(
        client,
        task_queue=queue,
        workflows=[] if is_seat else [MissionWorkflow, ReviewWorkflow, TickWorkflow],
        activities=parts.activities,
        interceptors=[*outer, *holds, parts.interceptor],
        # Temporal's sandbox would import the workflow anew for each mission. Replay tests and the
        # import contracts keep it deterministic instead.
        workflow_runner=UnsandboxedWorkflowRunner(),
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
        max_heartbeat_throttle_interval=timedelta(seconds=HEARTBEAT_S),
        graceful_shutdown_timeout=timedelta(seconds=drain_s),
        max_concurrent_activities=500,
    )
