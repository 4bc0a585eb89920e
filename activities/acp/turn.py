"""One turn of a running agent: it is prompted, heard and answered, until it stops or must wait."""

import asyncio
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field

from remit.activities.acp import wording
from remit.activities.acp.connection import PERMISSION, kind_of, read, result_of
from remit.activities.acp.messages import Permission, Stop
from remit.activities.acp.minutes import Minutes
from remit.activities.acp.permits import Cleared, Refused, decide
from remit.activities.acp.proposals import Proposal, plan_of
from remit.activities.acp.record import Record, proposal_key
from remit.activities.acp.rpc import AgentFault, Frame
from remit.activities.acp.server import MissionCall
from remit.activities.acp.sessions import Session
from remit.activities.acp.usage import Meter
from remit.activities.budgets import Budgets
from remit.activities.requests import Outcome
from remit.activities.tools.checkpoint import Asking, Checkpoint, Settled
from remit.activities.tools.results import Status
from remit.activities.tools.tool import Output, ToolError
from remit.activities.values import as_text
from remit.policies.compute import Bound, Spend
from remit.policies.durations import parse_duration
from remit.store.database import Database

_LAST_WORDS_SECONDS = 1
_UPDATE_SECONDS = 10
_REQUEST_LOAD = 10
_MAX_WAITING = 256
_MAX_REJECTIONS = 100
_MAX_NOTES = 20


@dataclass(frozen=True)
class Authority:
    checkpoint: Checkpoint
    budgets: Budgets
    database: Database


@dataclass
class Guest:
    """What lasts as long as the agent's process, which may be several turns."""

    session: Session
    meter: Meter = field(default_factory=Meter)
    notes: deque[str] = field(default_factory=lambda: deque(maxlen=_MAX_NOTES))
    """ACP's rejection has no room for a reason, so these wait for a prompt or a tool's result."""


@dataclass(frozen=True)
class _Request:
    proposal: Proposal
    origin: MissionCall | tuple[Frame, Permission] | None
    """None for what needs no answer."""


class Turn:
    def __init__(self, authority: Authority, guest: Guest, record: Record) -> None:
        self._authority, self._guest, self.record = authority, guest, record
        self._agent = guest.session.connection
        self._minutes = Minutes(guest.session, record, guest.meter, authority.database)
        self._unread: deque[tuple[Frame, Permission, float]] = deque()
        """Each with the time until which an update may complete it."""
        self._waiting: deque[_Request] = deque()
        self._prompt: int | None = None
        self._stop: Stop | None = None
        self._checked = record.request.spend
        self._told: dict[str, Settled] = {}
        self._rejected: set[str] = set()
        self._rejected_at: int | None = None

    @property
    def is_blocked(self) -> bool:
        """Whether the agent waits for an answer."""
        return bool(self._waiting and self._waiting[0].origin)

    async def catch_up(self) -> Outcome | None:
        """Takes the answers that came while no process was there. An `Outcome` is one more ask."""
        record, notes = self.record, self._guest.notes
        for key in dict.fromkeys(proposal_key(answer.call) for answer in record.request.answers):
            if record.is_done(key) or not key.startswith(f"{record.request.step}/"):
                continue
            proposal = await record.held(key)
            match await decide(self._authority.checkpoint, record, key, proposal):
                case Refused(pending, settled):
                    output = Output(value=settled.text)
                    await record.settle(pending, settled.judged, settled.status, output)
                    self._told[proposal.digest] = settled
                    notes.append(wording.settled(proposal, settled))
                case Asking() as asking:
                    # One that started is asked about only if the agent wants it again.
                    if asking.ask.kind != "outcome_unknown":
                        return await self._ask(asking, proposal)
                case _:
                    notes.append(wording.approved(proposal))
        notes.extend(map(wording.interrupted, record.interrupted.values()))
        return None

    def prompt(self, *parts: str) -> None:
        self._guest.meter.begin_prompt()
        self._prompt = self._agent.prompt("\n\n".join(filter(None, parts)))

    def take_notes(self) -> str:
        notes = "\n\n".join(self._guest.notes)
        self._guest.notes.clear()
        return notes

    async def advance(self) -> Outcome:
        """To the turn's end, or to where only the workflow can say how it goes on."""
        limit = self._guest.session.agent.config.idle_timeout
        while not self.record.outcome:
            if pause := await self._overspent():
                return pause
            if self._stop:
                await self._conclude(self._stop)
            elif self._waiting:
                if pause := await self._settle(self._waiting[0]):
                    return pause
                self._waiting.popleft()
            elif self._unread:
                await self._listen(self._unread[0][2] - time.monotonic())
                self._read_requests()
            elif not await self._listen(parse_duration(limit)):
                raise AgentFault(f"sent nothing for its idle_timeout of {limit}")
        if self.record.outcome.ending:
            await self.interrupt("unknown", "The mission ended before this call had a result.")
        return self.record.outcome

    async def linger(self, wanted: asyncio.Event) -> bool:
        """Keeps the record while nobody prompts. Returns whether the turn can go on in place."""
        config, loop = self._guest.session.agent.config, asyncio.get_running_loop()
        deadline = loop.time() + parse_duration(config.linger)
        patience = deadline + parse_duration(config.idle_timeout)
        with suppress(AgentFault):
            while not self._stop and not await self._overspent():
                if wanted.is_set():
                    return True
                # To stop it in the middle of an allowed call would leave that call half done.
                left = (patience if self._minutes.is_busy else deadline) - loop.time()
                if left <= 0:
                    break
                await self._listen(left)
        await self._minutes.flush()
        return False

    async def interrupt(self, status: Status, why: str) -> None:
        """An agent that is cancelled tells what it has spent, and saves its session."""
        if self._prompt is not None:
            self._agent.cancel()
            loop = asyncio.get_running_loop()
            deadline = loop.time() + _LAST_WORDS_SECONDS
            with suppress(AgentFault):
                while not self._stop and (left := deadline - loop.time()) > 0:
                    while self._waiting:
                        if isinstance(origin := self._waiting.pop().origin, tuple):
                            self._agent.turn_away(origin[0])
                    await self._listen(left)
        await self.abandon(status, why)

    async def abandon(self, status: Status, why: str) -> None:
        self._agent.process.kill()
        await self._minutes.close(status, why)

    async def _listen(self, seconds: float) -> bool:
        """Takes one message, and returns whether there was one."""
        try:
            async with asyncio.timeout(seconds):
                event = await self._agent.next()
        except TimeoutError:
            return False
        if event is None:
            pass
        elif self._prompt is None:
            self._agent.turn_away(event)
        elif isinstance(event, MissionCall):
            self._queue(Proposal(calls=(event.call,)), event)
        elif event.method == PERMISSION:
            if permission := self._agent.permission(event):
                self._unread.append((event, permission, time.monotonic() + _UPDATE_SECONDS))
                self._check_waiting()
        elif event.method is None and event.id == self._prompt:
            self._stop = read(Stop, result_of(event, "session/prompt"), "session/prompt")
            self._guest.meter.end_prompt(self._stop.usage)
            self._prompt = None
        elif (update := kind_of(event))[0] == "plan":
            self._queue(plan_of(update[1]), None)
        else:
            await self._minutes.hear(*update)
        self._read_requests()
        return True

    def _read_requests(self) -> None:
        while self._unread:
            frame, permission, deadline = self._unread[0]
            if self._minutes.is_early(permission.tool_call) and time.monotonic() < deadline:
                return
            self._unread.popleft()
            self._take_request(frame, permission)

    def _take_request(self, frame: Frame, permission: Permission) -> None:
        try:
            proposal = self._minutes.proposal_of(permission.tool_call)
            if permission.option("allow_once") is None:
                raise ValueError("it offers no way to allow it just once")
        except ValueError as error:
            self._agent.answer(frame, permission, False)
            self._guest.notes.append(f"A request of yours was rejected: {error}.")
            return
        if proposal.is_mission_tool:
            self._agent.answer(frame, permission, True)
        else:
            self._queue(proposal, (frame, permission))

    def _queue(
        self, proposal: Proposal, origin: MissionCall | tuple[Frame, Permission] | None
    ) -> None:
        self._agent.pace.bear(_REQUEST_LOAD * len(proposal.calls))
        self._waiting.append(_Request(proposal, origin))
        self._check_waiting()

    def _check_waiting(self) -> None:
        if len(self._waiting) + len(self._unread) > _MAX_WAITING:
            raise AgentFault(f"flooded remit with more than {_MAX_WAITING} requests at once")

    async def _settle(self, request: _Request) -> Outcome | None:
        """With an `Outcome`, the request stays open."""
        record, proposal = self.record, request.proposal
        if told := self._told.pop(proposal.digest, None):
            self._refuse(request, told)
            return None
        await self._minutes.flush()
        cost = Spend(tool_calls=0 if proposal.is_mission_tool else len(proposal.calls))
        # Of several paths, the last must still fit.
        before_last = Spend(tool_calls=max(cost.tool_calls - 1, 0))
        if cost.tool_calls and (refusal := await self._refusal(("maxToolCalls",), before_last)):
            return refusal
        key = record.key_for(proposal, self._minutes.running)
        match await decide(self._authority.checkpoint, record, key, proposal), request.origin:
            case Asking() as asking, _:
                return await self._ask(asking, proposal)
            case Refused(pending, settled), _:
                output = Output(value=settled.text)
                await record.settle(pending, settled.judged, settled.status, output)
                self._refuse(request, settled)
            case list(calls), (frame, permission):
                await self._minutes.begin(permission.tool_call.tool_call_id, calls)
                self._agent.answer(frame, permission, True)
            case [cleared], _:
                await self._serve(request, cleared)
        return None

    async def _serve(self, request: _Request, cleared: Cleared) -> None:
        """Runs one of the mission's tools. `mission_finish` never returns to the agent."""
        pending, judged = cleared
        status: Status
        try:
            status, output = "ok", await judged.tool.run(judged.args, judged.context)
        except ToolError as error:
            status, output = "error", Output(value=str(error))
        await self.record.settle(pending, judged, status, output)
        if isinstance(request.origin, MissionCall) and not self.record.outcome:
            self._return(request.origin, as_text(output.value), status != "ok")

    def _refuse(self, request: _Request, settled: Settled) -> None:
        if isinstance(request.origin, MissionCall):
            self._return(request.origin, settled.text, settled.status != "answered")
        elif request.origin:
            frame, permission = request.origin
            self._agent.answer(frame, permission, False)
            self._minutes.reject(permission.tool_call.tool_call_id)
            self._guest.notes.append(wording.settled(request.proposal, settled))
            is_new = request.proposal.digest not in self._rejected
            self._rejected.add(request.proposal.digest)
            self._rejected_at = self._minutes.went_on if is_new else None

    def _return(self, call: MissionCall, text: str, failed: bool) -> None:
        self._guest.meter.next_call()
        self._rejected_at = None
        call.answer("\n\n".join(filter(None, (text, self.take_notes()))), failed)

    async def _ask(self, asking: Asking, proposal: Proposal) -> Outcome:
        await self.record.hold(asking, proposal)
        return Outcome(asks=(asking.ask,))

    async def _conclude(self, stop: Stop) -> None:
        """Some agents stop at a rejection. That is no end of the turn, unless they keep at it."""
        await self._minutes.close("unknown", "The agent told of no result.")
        rejected_at, self._rejected_at, self._stop = self._rejected_at, None, None
        self._waiting.clear()
        self._unread.clear()
        cut_short = rejected_at == self._minutes.went_on or stop.stop_reason == "cancelled"
        if rejected_at is not None and cut_short and len(self._rejected) <= _MAX_REJECTIONS:
            text = f"{self.take_notes()}\n\n{wording.GO_ON}".strip()
            await self.record.prompted(text, "the agent stopped at a rejection, and is told why")
            self.prompt(text)
        else:
            await self.record.stopped(stop.stop_reason)

    async def _overspent(self) -> Outcome | None:
        """What an agent spends by itself is known only afterwards."""
        if (spend := self._minutes.spend) == self._checked:
            return None
        refusal = await self._refusal(())
        self._checked = self._checked if refusal else spend
        return refusal

    async def _refusal(
        self, draws_on: tuple[Bound, ...], more: Spend | None = None
    ) -> Outcome | None:
        record, spend = self.record, self._minutes.spend + (more or Spend())
        request = record.request.model_copy(update={"spend": spend})
        cost = Spend(tool_calls=len(draws_on))
        return await self._authority.budgets.refusal(record.mission, request, draws_on, cost)
