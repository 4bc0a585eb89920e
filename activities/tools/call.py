"""The tool activity: clears a call, runs it once, and stores what came of it."""

import asyncio
import json
import time
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import structlog
from temporalio import activity

from remit.activities.journal import Journal
from remit.activities.keys import MissingKey
from remit.activities.pinned import PinnedMission
from remit.activities.requests import Ending, Failure, Outcome, ToolRequest, literal, was_stopped
from remit.activities.tools.builtin import BUILTIN, QUICK_READS
from remit.activities.tools.catalogue import Catalogue
from remit.activities.tools.checkpoint import Asking, Checkpoint, Judged, Settled, explain
from remit.activities.tools.mission import FINISH, Finished, Noted
from remit.activities.tools.pending import Pending, pending_calls
from remit.activities.tools.tool import Output, ToolError
from remit.activities.values import Draft, Values, as_text, cut, draft, draft_history
from remit.definitions.messages import Message
from remit.definitions.templates import TemplateError, render, uses_tools
from remit.policies.compute import Bound, Spend, exhausted
from remit.store.database import StoreDown
from remit.store.ledger import Entry, FileVersion
from remit.store.transcripts import Addition, History, value_item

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
        self, checkpoint: Checkpoint, catalogue: Catalogue, journal: Journal, values: Values
    ) -> None:
        self._checkpoint, self._catalogue = checkpoint, catalogue
        self._journal, self._values = journal, values

    async def clear(self, mission: PinnedMission, request: ToolRequest) -> ClearedCall | Outcome:
        """An `Outcome` means that the call is not to run, or has run already."""
        value = await self._values.load(mission.id, request.value)
        pending, *queued = pending_calls(mission, request, value, MAX_OPEN_ASKS)
        starts = 0
        # To repeat a quick read costs less than to look it up, and the first result holds anyway.
        if pending.name not in QUICK_READS:
            finished, starts = await self._journal.recall(mission.id, pending.key)
            if finished:
                return finished
        draws_on: tuple[Bound, ...] = ("maxToolCalls",) if _cost(pending).tool_calls else ()
        if cap := exhausted(
            mission.stacks[request.task].caps, request.spend, request.renewals, draws_on
        ):
            return Outcome(exhausted=cap)
        if activity.info().is_local and pending.name not in QUICK_READS:
            raise PermissionError(f"{pending.name} may not run as a local activity")
        match await self._checkpoint.decide(pending, starts):
            case Settled(status, text, judged):
                return await self._settle(pending, judged, status, Output(value=text))
            case Asking() as asking:
                return await self._ask(pending, asking, queued)
            case judged:
                return ClearedCall(pending, judged, starts)

    @activity.defn
    async def call_tool(self, request: ToolRequest) -> Outcome:
        cleared = CLEARED_CALL.get()
        pending, judged = cleared.pending, cleared.judged
        if judged.tool.kind == "effect":
            await self._start(cleared)
        began = time.monotonic()
        try:
            async with asyncio.timeout(request.timeout) as deadline:
                status, output = "ok", await judged.tool.run(judged.args, judged.context)
        except asyncio.CancelledError:
            if was_stopped():
                await self._settle(pending, judged, "stopped", Output(value="It was stopped."))
            raise
        except (StoreDown, MissingKey):
            raise
        except Exception as error:
            status, output = "error", Output(value=explain(error))
            if deadline.expired():
                status, output = "timeout", Output(value="the task timed out during this call")
            elif not isinstance(error, ToolError | OSError):
                log.exception("tool crashed", tool=judged.call.name)
        seconds = round(time.monotonic() - began, 3)
        # The effect has happened, and this is the only copy of its result.
        for _ in range(_STORE_PATIENCE_S if judged.tool.kind == "effect" else 0):
            try:
                return await self._settle(pending, judged, status, output, seconds)
            except StoreDown:
                await asyncio.sleep(1)
        return await self._settle(pending, judged, status, output, seconds)

    async def _start(self, cleared: ClearedCall) -> None:
        """Spends the grant: of two attempts that hold it, only one can write this entry."""
        pending = cleared.pending
        data, drafts = self._describe(pending, cleared.judged)
        entry = Entry(key=f"{pending.key}/start/{cleared.starts}", kind="call", data=data)
        if not await self._journal.note(pending.mission.id, [entry], [new.item for new in drafts]):
            raise StoreDown("another attempt has started this call")

    async def _ask(self, pending: Pending, first: Asking, queued: list[Pending]) -> Outcome:
        """Also asks about the calls behind this one, so that one visit can answer them all."""
        mission, request = pending.mission, pending.request
        askings, spend = [first], request.spend + _cost(pending)
        paths = {first.judged.call.args.get("path") and _path(first.judged)}
        for later in queued if first.ask.kind == "permission" else ():
            if BUILTIN.get(later.name) is FINISH:
                break
            spend += _cost(later)
            if exhausted(mission.stacks[request.task].caps, spend, request.renewals):
                break
            decision = await self._checkpoint.decide(later)
            judged = decision if isinstance(decision, Judged) else decision.judged
            path = judged and judged.call.args.get("path") and _path(judged)
            # A diff means little until the earlier change to that file has been made.
            if isinstance(decision, Asking) and not (path and path in paths):
                askings += [decision] if decision.ask.kind == "permission" else []
            paths.add(path)
        if texts := [value_item(f"ask/{a.ask.id}", a.whole_text) for a in askings if a.ask.partial]:
            await self._journal.note(mission.id, [], texts)
        return Outcome(asks=tuple(asking.ask for asking in askings))

    async def _settle(
        self,
        pending: Pending,
        judged: Judged | None,
        status: str,
        output: Output,
        seconds: float = 0,
    ) -> Outcome:
        key, succeeded = pending.key, status in ("ok", "answered")
        data, drafts = self._describe(pending, judged)
        data |= {"status": status, "seconds": seconds}
        if judged and judged.call.toolset == "local_shell" and status == "ok":
            data["exit_code"] = output.value["exit_code"]
        fields: dict[str, Any] = {"call": key, "spent": _cost(pending), "seconds": seconds}
        error = None if succeeded else as_text(output.value)
        seen = FileVersion(**output.seen.model_dump()) if output.seen else None
        if pending.history is not None:
            text = as_text(output.value)
            content = _for_model(pending.history, judged, status, text)
            if seen and not content.endswith(text):
                seen = seen._replace(whole=False)
            result = Message(role="tool", call_id=pending.call_id, content=content)
            addition = Addition(messages=(result,))
            drafts.append(draft_history(key, pending.request.value, pending.history, addition))
            fields["value"] = drafts[-1].ref
        elif succeeded:
            try:
                drafts.append(draft(key, await self._shape(pending, output.value, fields)))
                fields["value"] = drafts[-1].ref
            except TemplateError as fault:
                error = f"output_template: {fault}"
        if error is not None:
            data["error"] = self._journal.excerpt(error, 1000)
            if pending.history is None or status in ("malformed", "timeout"):
                drafts.append(draft(f"{key}/error", f"{pending.name}: {error}"))
                final = succeeded or status in ("denied", "unknown")
                fields["failure"] = Failure(error=drafts[-1].ref, final=final)
        notes = []
        if isinstance(output, Noted):
            note = self._journal.redacted(output.note)
            notes.append(Entry(key=f"{key}/{output.kind}", kind=output.kind, data=note))
        if isinstance(output, Finished):
            drafts.append(draft(f"{key}/reason", output.reason))
            reason = drafts[-1].ref if output.reason else literal("")
            fields["ending"] = Ending(
                status=output.status, reason=reason, output=fields.get("value")
            )
        mission, spend = pending.mission.id, pending.request.spend
        return await self._journal.settle(
            mission, key, "result", data, Outcome(**fields), spend, drafts, notes, seen
        )

    async def _shape(self, pending: Pending, value: Any, fields: dict[str, Any]) -> Any:
        """A `tools` task's output. A rendered one is also its token."""
        mission, task = pending.mission, pending.task
        if not (template := task.output_template):
            return value
        offers = await self._catalogue.offers(mission, task) if uses_tools(template) else ()
        text = render(template, mission.macros(pending.request.edges, offers), value)
        fields["token"] = self._journal.token(task, text)
        return text

    def _describe(
        self, pending: Pending, judged: Judged | None
    ) -> tuple[dict[str, Any], list[Draft]]:
        """For the ledger. Arguments that are long or hold a secret go beside the transcript."""
        data: dict[str, Any] = {"task": pending.task.id}
        if judged is None:
            name, given = pending.name, pending.arguments
            excerpt = self._journal.excerpt
            return data | {"tool": excerpt(name, 200), "summary": excerpt(given, 500)}, []
        verdict, args = judged.verdict, judged.call.args
        data |= {"tool": judged.call.name, "verdict": str(verdict.action), "rule": verdict.rule}
        data |= {"envelope": verdict.envelope} if verdict.envelope else {}
        data |= {"ask": judged.grant.ask} if judged.grant else {}
        data |= {"edited": True} if judged.edit else {}
        spelt = " ".join(f"{name}={as_text(value)}" for name, value in args.items())
        summary = self._journal.excerpt(spelt, 500)
        if summary == spelt:
            return data | {"args": args}, []
        return data | {"summary": summary}, [draft(f"{pending.key}/args", args)]


def _cost(pending: Pending) -> Spend:
    """Every call counts, a refused one too, but an agent can always report and finish."""
    return Spend(
        tool_calls=int(not (pending.name.startswith("mission.") and pending.name in BUILTIN))
    )


def _path(judged: Judged) -> str:
    return judged.context.root.locate(str(judged.call.args["path"])).resolved


def _for_model(history: History, judged: Judged | None, status: str, text: str) -> str:
    if status in ("error", "malformed", "timeout"):
        text = f"Error: {text}"
    if history.limit and status == "ok":
        room, size = (history.limit - history.tokens - 500) * 3, len(text.encode())
        # A result that is shorter than the note would gain nothing by being cut.
        if size > max(room, 200):
            text = cut(text, room)
            text += (
                f"\n[Cut to {len(text.encode())} of {size} bytes, to fit the token limit. For the "
                "rest, ask for a part: a line range, a narrower path, or a command's head or tail.]"
            )
    if judged and judged.edit:
        edited = cut(json.dumps(judged.call.args, ensure_ascii=False), 4000)
        text = (
            f"[{judged.edit.by} replaced this call's arguments with {edited}. "
            f"Do not try the original again.]\n{text}"
        )
    return text
