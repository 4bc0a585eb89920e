"""Activities that write down what the workflow decided."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import Any

from temporalio import activity

from remit.activities.children import Stores
from remit.activities.journal import Journal
from remit.activities.requests import EndRequest, Notes, SignalTimes, mission_id
from remit.activities.tools.mission import Report
from remit.activities.values import Values, as_text
from remit.policies.frozen import Frozen
from remit.store.ledger import Entry
from remit.store.transcripts import History


class Records:
    def __init__(
        self,
        stores: Stores,
        journal: Journal,
        values: Values,
        release: Callable[[str], Awaitable[None]],
    ) -> None:
        self._missions, self._ledger, self._journal = stores.missions, stores.ledger, journal
        self._values, self._release = values, release

    @activity.defn
    async def record(self, notes: Notes) -> None:
        mission, error = mission_id(), {}
        if notes.error:
            text = await self._values.text(mission, notes.error)
            error["error"] = self._journal.excerpt(text, 1000)
        entries = [
            entry.model_copy(update={"data": self._redacted(entry.data) | error})
            for entry in notes.entries
        ]
        await self._journal.note(mission, entries)

    @activity.defn
    async def end_processes(self, _: Frozen) -> None:
        """An agent that waits on an ask is still alive, and could write during a capture."""
        await self._release(mission_id())

    @activity.defn
    async def end_mission(self, request: EndRequest) -> None:
        mission, ending = mission_id(), request.ending
        reason = self._journal.excerpt(await self._values.text(mission, ending.reason), 4000)
        output = await self._values.load(mission, ending.output) if ending.output else None
        if isinstance(output, History):
            output = _last_words(output) if request.is_agent else as_text(output)
        entries = []
        if ending.blocked:
            words = self._journal.excerpt(as_text(output or reason).strip() or reason, 200_000)
            summary = self._journal.excerpt(words.partition("\n")[0], 4000)
            report = Report(summary=summary, kind="blocker", detail=words * (words != summary))
            entries.append(Entry(key="blocker", kind="report", data=report.model_dump()))
        elif request.is_agent:
            output = await self._result(mission) or output or reason
        await self._release(mission)
        # Each has ended by now, unless the stop came between its row and its workflow.
        for note in await self._ledger.notes(mission, "child"):
            await self._missions.end(note.data["child"], "abandoned", "its parent ended")
        # An agent that waits spends between activities, where only the store hears of it.
        spend = request.spend.at_least((await self._missions.get(mission)).spend)
        await self._missions.end(mission, ending.status, reason, output, entries, spend)

    @activity.defn
    async def read_signal_times(self, name: str) -> SignalTimes:
        """When the server took each such signal of this run. A workflow cannot see that itself."""
        run = activity.info().workflow_run_id
        handle = activity.client().get_workflow_handle(mission_id(), run_id=run)
        times: list[datetime] = [
            event.event_time.ToDatetime(UTC)
            async for event in handle.fetch_history_events()
            if event.workflow_execution_signaled_event_attributes.signal_name == name
        ]
        return SignalTimes(times=tuple(times))

    def _redacted(self, data: dict[str, Any]) -> dict[str, Any]:
        """Keys, hashes and verified signatures are no secrets, and an audit needs them exact."""
        exact = {key: data[key] for key in ("needs", "votes") if key in data}
        redacted: dict[str, Any] = self._journal.redacted(data | dict.fromkeys(exact))
        return redacted | exact

    async def _result(self, mission: str) -> Any:
        reports = [entry.data for entry in await self._ledger.notes(mission, "report")]
        result = next((r for r in reversed(reports) if r["kind"] == "result"), None)
        return result and f"{result['summary']}\n\n{result['detail']}".strip()


def _last_words(history: History) -> str:
    """Of the last reply, or else of the last one that was not just a step on the way."""
    replies = [message for message in history.messages if message.role == "assistant"]
    final = [reply for reply in replies if not reply.calls or reply is replies[-1]]
    return next((reply.content for reply in reversed(final) if reply.content.strip()), "")
