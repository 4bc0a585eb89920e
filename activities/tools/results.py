"""Stores a call's start and its result, and words the result for whoever made the call."""

import json
from contextlib import suppress
from typing import Any, Literal

from remit.activities.journal import Journal
from remit.activities.requests import Ending, Failure, Outcome, literal
from remit.activities.tools.catalogue import Catalogue
from remit.activities.tools.checkpoint import Judged
from remit.activities.tools.mission import Awaiting, Finished, Noted
from remit.activities.tools.pending import Pending
from remit.activities.tools.tool import Output, ToolError
from remit.activities.values import Draft, as_text, cut, draft, draft_history
from remit.definitions.messages import Message
from remit.definitions.templates import TemplateError, render, uses_tools
from remit.store.database import StoreDown
from remit.store.ledger import Entry, FileVersion
from remit.store.transcripts import Addition, History

Status = Literal["ok", "answered", "denied", "error", "malformed", "timeout", "stopped", "unknown"]


class Results:
    def __init__(self, catalogue: Catalogue, journal: Journal) -> None:
        self._catalogue, self._journal = catalogue, journal

    async def start(self, pending: Pending, judged: Judged, starts: int) -> None:
        """Spends the grant: of two attempts that hold it, only one can write this entry."""
        data, drafts = self._describe(pending, judged)
        tool = judged.tool
        if pending.mission.charter.converses and tool.toolset == "local_fs" and tool.preview:
            with suppress(ToolError, OSError):  # the call itself will say why
                shown = await tool.preview(judged.args, judged.context)
                drafts.append(draft(f"{pending.key}/diff", shown.text))
        entry = Entry(key=f"{pending.key}/start/{starts}", kind="call", data=data)
        if not await self._journal.note(pending.mission.id, [entry], [new.item for new in drafts]):
            raise StoreDown("another attempt has started this call")

    async def defer(self, pending: Pending, judged: Judged, output: Awaiting) -> Outcome:
        """The ledger has a child's start, with its verdict, long before the call has a result."""
        if output.child.opening:
            data, drafts = self._describe(pending, judged)
            child = output.child.mission
            data |= {"child": child, "text": f"started mission {child} for agent {output.agent}"}
            entry = Entry(key=f"{pending.key}/started", kind="child", data=data)
            await self._journal.note(pending.mission.id, [entry], [new.item for new in drafts])
        return Outcome(awaits=output.child)

    async def settle(
        self,
        pending: Pending,
        judged: Judged | None,
        status: Status,
        output: Output,
        seconds: float = 0,
    ) -> Outcome:
        key, succeeded = pending.key, status in ("ok", "answered")
        data, drafts = self._describe(pending, judged)
        data |= {"status": status, "seconds": seconds}
        if judged and judged.call.toolset == "local_shell" and isinstance(output.value, dict):
            data["exit_code"] = output.value["exit_code"]
        fields: dict[str, Any] = {"call": key, "spent": pending.cost, "seconds": seconds}
        error = None if succeeded else as_text(output.value)
        seen = FileVersion(**output.seen.model_dump()) if output.seen else None
        if pending.history is not None:
            text = as_text(output.value)
            content = _for_model(pending.history, judged, status, text)
            if seen and not content.endswith(text):
                seen = seen._replace(whole=False)
            result = Message(role="tool", call_id=pending.call_id, content=content)
            addition = Addition(messages=(*pending.said, result))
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
        data: dict[str, Any] = {"task": pending.task.id, **pending.marks}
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


def _for_model(history: History, judged: Judged | None, status: Status, text: str) -> str:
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
