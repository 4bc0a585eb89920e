"""Turns an agent's updates into the ledger's entries: its words, its calls and what it spent."""

import time
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from pydantic import ValidationError

from remit.activities.acp.messages import Chunk, ToolUse, UsageUpdate
from remit.activities.acp.permits import Cleared
from remit.activities.acp.proposals import Proposal, as_asked, is_early, translate
from remit.activities.acp.record import Record, proposal_key
from remit.activities.acp.rpc import MAX_LINE_BYTES, AgentFault
from remit.activities.acp.sessions import Session
from remit.activities.acp.usage import Meter
from remit.activities.tools.results import Status
from remit.activities.tools.tool import Output
from remit.activities.values import as_text, cut
from remit.policies.compute import Spend
from remit.store.database import Database
from remit.store.live import Broadcast

_UNASKED_LOAD = 50
_MAX_OPEN_CALLS = 512
_OUTPUT_BYTES = 1 << 20
_LIVE_CHARACTERS = 200_000
_ENDS: dict[str, Status] = {"completed": "ok", "failed": "error"}


class _Allowed(NamedTuple):
    cleared: Cleared
    since: float


class Minutes:
    def __init__(self, session: Session, record: Record, meter: Meter, database: Database) -> None:
        self._session, self._record, self._meter = session, record, meter
        self._database = database
        self.went_on = 0
        """Rises whenever the agent says something or begins a call."""
        self._words: list[str] = []
        self._length = 0
        self._broadcast: Broadcast | None = None
        self._open: dict[str, ToolUse] = {}
        self._decided: dict[str, list[_Allowed]] = {}
        self._over: set[str] = set()

    @property
    def spend(self) -> Spend:
        reads = [one for one in self._allowed() if one.cleared.judged.tool.kind != "effect"]
        return self._record.spend + self._meter.unrecorded + Spend(tool_calls=len(reads))

    @property
    def running(self) -> set[str]:
        """The keys of the proposals that were allowed and have no result yet."""
        return {proposal_key(one.cleared.pending.key) for one in self._allowed()}

    @property
    def is_busy(self) -> bool:
        """Whether the agent says that an allowed call is under way."""
        uses = (self._open.get(id) for id, allowed in self._decided.items() if allowed)
        return any(use and use.status == "in_progress" for use in uses)

    async def hear(self, kind: Any, update: dict[str, Any]) -> None:
        """An update that makes no sense is passed over."""
        with suppress(ValidationError):
            if kind == "agent_message_chunk":
                self._add_words(Chunk.model_validate(update).content.text)
            elif kind in ("tool_call", "tool_call_update"):
                await self._follow(ToolUse.model_validate(update), kind == "tool_call")
            elif kind in ("usage_update", "token_usage"):
                self._meter.hear(UsageUpdate.model_validate(update))
                if not self._words:
                    await self.flush()

    def is_early(self, asked: ToolUse) -> bool:
        return is_early(self._open.get(asked.tool_call_id), asked, self._session.connection.dialect)

    def proposal_of(self, asked: ToolUse) -> Proposal:
        """Raises `ValueError`."""
        id = asked.tool_call_id
        if earlier := self._open.get(id):
            # It may be asked about again. But the words that came with it are not its output.
            diffs = tuple(one for one in earlier.content if one.type == "diff")
            # One that was allowed and asks for more is under way no longer.
            status = "pending" if self._decided.get(id) else earlier.status
            self._open[id] = earlier.model_copy(update={"content": diffs, "status": status})
        self._over.discard(id)
        self._decided.setdefault(id, [])
        self._check_open()
        return self._translate(as_asked(earlier, asked, self._session.connection.dialect))

    async def begin(self, id: str, calls: list[Cleared]) -> None:
        for cleared in calls:
            if cleared.judged.tool.kind == "effect":
                await self._record.start(*cleared)
            self._decided.setdefault(id, []).append(_Allowed(cleared, time.monotonic()))

    def reject(self, id: str) -> None:
        """Some agents never speak of such a call again."""
        self._meter.next_call()
        if not self._decided.get(id):
            self._decided.pop(id, None)
            self._open.pop(id, None)
            self._over.add(id)

    async def flush(self) -> None:
        words, spent = "".join(self._words), self._meter.take()
        if self._broadcast:
            self._broadcast.close()
        self._words, self._length, self._broadcast = [], 0, None
        if words.strip() or spent != Spend():
            await self._record.said(words, spent)

    async def close(self, status: Status, why: str) -> None:
        """For the calls that will get no result now."""
        await self.flush()
        for id in [*self._decided, *(id for id in self._open if id not in self._decided)]:
            await self._end(id, status, why)

    def _add_words(self, text: str) -> None:
        self._length += len(text)
        if self._length > MAX_LINE_BYTES:
            raise AgentFault(f"flooded remit with a reply of more than {MAX_LINE_BYTES >> 20} MiB")
        if text:
            self.went_on += 1
            self._words.append(text)
        # Watchers get no more than this of one reply: they are sent it far slower than it can come.
        if text and self._length <= _LIVE_CHARACTERS:
            self._broadcast = self._broadcast or Broadcast(
                self._database, self._record.mission.id, self._record.next_key
            )
            self._broadcast.add(text)

    async def _follow(self, update: ToolUse, is_new: bool) -> None:
        id = update.tool_call_id
        if id in self._over and not is_new:
            return
        self._over.discard(id)
        earlier = self._open.get(id)
        use = self._open[id] = earlier.merged(update) if earlier else update
        if not earlier and id not in self._decided:
            self.went_on += 1
            self._check_open()
            await self.flush()
        if use.status in _ENDS:
            if id not in self._decided:
                self._session.connection.pace.bear(_UNASKED_LOAD + len(use.locations))
            await self.flush()
            self._meter.next_call()
            await self._end(id, _ENDS[use.status], _output_of(use))

    async def _end(self, id: str, status: Status, text: str) -> None:
        record, use, output = self._record, self._open.pop(id, None), Output(value=text)
        self._over.add(id)
        if (allowed := self._decided.pop(id, None)) is not None:
            for (pending, judged), since in allowed:
                await record.settle(pending, judged, status, output, time.monotonic() - since)
        elif use:
            try:
                proposal = self._translate(use)
            except ValueError:
                proposal = self._translate(ToolUse.model_validate({"toolCallId": id}))
            key = record.key_for(proposal, self.running)
            # The mission's own tools are recorded where they are served.
            for index, call in enumerate(() if proposal.is_mission_tool else proposal.calls):
                pending = replace(record.pending(f"{key}/{index}", call), marks={"unasked": True})
                await record.settle(pending, None, status, output)

    def _translate(self, use: ToolUse) -> Proposal:
        session = self._session
        return translate(use, session.connection.dialect, session.servers, session.berth.root.path)

    def _allowed(self) -> list[_Allowed]:
        return [one for allowed in self._decided.values() for one in allowed]

    def _check_open(self) -> None:
        if max(len(self._open), len(self._decided)) > _MAX_OPEN_CALLS:
            raise AgentFault(f"flooded remit with more than {_MAX_OPEN_CALLS} unfinished calls")


def _output_of(use: ToolUse) -> str:
    text = "\n".join(filter(None, (one.content.text for one in use.content)))
    return cut(text or ("" if use.raw_output is None else as_text(use.raw_output)), _OUTPUT_BYTES)
