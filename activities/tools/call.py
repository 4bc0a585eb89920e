"""The tool activity: clears a call, and runs it once."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial

import structlog
from temporalio import activity

from remit.activities.budgets import Budgets
from remit.activities.journal import Journal
from remit.activities.keys import MissingKey
from remit.activities.pinned import PinnedMission
from remit.activities.requests import Outcome, ToolRequest, was_stopped
from remit.activities.tools.builtin import BUILTIN, QUICK_READS
from remit.activities.tools.checkpoint import Asking, Checkpoint, Judged, Settled, explain
from remit.activities.tools.delegation import START
from remit.activities.tools.mission import FINISH, Awaiting
from remit.activities.tools.pending import Pending, pending_calls
from remit.activities.tools.results import Results, Status
from remit.activities.tools.tool import Output, ToolError
from remit.activities.values import Values
from remit.policies.compute import Bound, exhausted
from remit.store.database import StoreDown
from remit.store.transcripts import value_item

MAX_OPEN_ASKS = 16
_STORE_PATIENCE_S = 300

log = structlog.get_logger()


@dataclass(frozen=True)
class ClearedCall:
    pending: Pending
    judged: Judged
    starts: int


# Set by the interceptor alone. On a worker without it, no call can run.
CLEARED_CALL: ContextVar[ClearedCall] = ContextVar("cleared_call")


class ToolCalls:
    def __init__(
        self,
        checkpoint: Checkpoint,
        budgets: Budgets,
        results: Results,
        journal: Journal,
        values: Values,
    ) -> None:
        self._checkpoint, self._budgets, self._results = checkpoint, budgets, results
        self._journal, self._values = journal, values
        self._settling: dict[tuple[str, str], asyncio.Task[Outcome]] = {}

    async def clear(self, mission: PinnedMission, request: ToolRequest) -> ClearedCall | Outcome:
        """An `Outcome` means that the call is not to run, or has run already."""
        value = await self._values.load(mission.id, request.value)
        pending, *queued = pending_calls(mission, request, value, MAX_OPEN_ASKS)
        if settling := self._settling.get((mission.id, pending.key)):
            return await asyncio.shield(settling)
        starts = 0
        # To repeat a quick read costs less than to look it up, and the first result holds anyway.
        if pending.name not in QUICK_READS:
            finished, starts = await self._journal.recall(mission.id, pending.key)
            if finished:
                return finished
        draws_on: tuple[Bound, ...] = ("maxToolCalls",) if pending.cost.tool_calls else ()
        # A first child must find the call that starts it paid for.
        starts_child = BUILTIN.get(pending.name) is START
        paying = request.model_copy(update={"delegates": True}) if starts_child else request
        if refusal := await self._budgets.refusal(mission, paying, draws_on, pending.cost):
            return refusal
        if activity.info().is_local and pending.name not in QUICK_READS:
            raise PermissionError(f"{pending.name} may not run as a local activity")
        match await self._checkpoint.decide(pending, starts):
            case Settled(status, text, judged):
                return await self._results.settle(pending, judged, status, Output(value=text))
            case Asking() as asking:
                return await self._ask(pending, asking, queued)
            case judged:
                return ClearedCall(pending, judged, starts)

    @activity.defn
    async def call_tool(self, request: ToolRequest) -> Outcome:
        cleared = CLEARED_CALL.get()
        pending, judged = cleared.pending, cleared.judged
        if judged.tool.kind == "effect":
            await self._results.start(pending, judged, cleared.starts)
        began = time.monotonic()
        status: Status
        try:
            async with asyncio.timeout(request.timeout) as deadline:
                status, output = "ok", await judged.tool.run(judged.args, judged.context)
        except asyncio.CancelledError:
            if was_stopped():
                await self._results.settle(
                    pending, judged, "stopped", Output(value="It was stopped.")
                )
            raise
        except (StoreDown, MissingKey):
            raise
        except Exception as error:
            status, output = "error", Output(value=explain(error))
            if deadline.expired():
                status, output = "timeout", Output(value="the task timed out during this call")
            elif not isinstance(error, ToolError | OSError):
                log.exception("tool crashed", tool=judged.call.name)
        if isinstance(output, Awaiting):
            return await self._results.defer(pending, judged, output)
        seconds = round(time.monotonic() - began, 3)
        settle = partial(self._results.settle, pending, judged, status, output, seconds)
        if judged.tool.kind != "effect":
            return await settle()
        # This is the only copy of the effect's result. It outlives the activity, which the SDK
        # cancels when Temporal is out of reach.
        key = (pending.mission.id, pending.key)
        task = self._settling[key] = asyncio.create_task(_patiently(settle))
        task.add_done_callback(lambda _: self._settling.pop(key))
        return await asyncio.shield(task)

    async def _ask(self, pending: Pending, first: Asking, queued: list[Pending]) -> Outcome:
        """Also asks about the calls behind this one, so that one visit can answer them all."""
        mission, request = pending.mission, pending.request
        askings, spend = [first], request.spend + pending.cost
        paths = {_path(first.judged)}
        for later in queued if first.ask.kind == "permission" else ():
            if BUILTIN.get(later.name) is FINISH:
                break
            spend += later.cost
            if exhausted(mission.stacks[request.task].caps, spend, request.renewals):
                break
            decision = await self._checkpoint.decide(later)
            path = _path(decision if isinstance(decision, Judged) else decision.judged)
            # A diff means little until the earlier change to that file has been made.
            if isinstance(decision, Asking) and not (path and path in paths):
                askings += [decision] if decision.ask.kind == "permission" else []
            paths.add(path)
        if texts := [value_item(f"ask/{a.ask.id}", a.whole_text) for a in askings if a.ask.partial]:
            await self._journal.note(mission.id, [], texts)
        return Outcome(asks=tuple(asking.ask for asking in askings))


async def _patiently(settle: Callable[[], Awaitable[Outcome]]) -> Outcome:
    for _ in range(_STORE_PATIENCE_S):
        try:
            return await settle()
        except StoreDown:
            await asyncio.sleep(1)
    return await settle()


def _path(judged: Judged | None) -> str | None:
    if judged and (path := judged.call.args.get("path")):
        return judged.context.root.locate(str(path)).resolved
    return None
