"""Where a mission waits for people. It alone decides which answer wins."""

from collections import deque
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from pydantic import ValidationError
from temporalio import workflow
from temporalio.api.common.v1 import Payload

from remit.activities.requests import Notes, SignalTimes
from remit.definitions.answers import (
    ANSWER_SIGNAL,
    MAX_ANSWER_BYTES,
    Answer,
    Ask,
    Board,
    Resolution,
)
from remit.definitions.quorum import all_remember, is_met, vote_of
from remit.definitions.statements import Vote
from remit.definitions.terms import Terms
from remit.store.ledger import Entry, Kind
from remit.workflows.admission import heed_ceiling
from remit.workflows.control import Control, bookkeep
from remit.workflows.names import BOARD_MEMO
from remit.workflows.state import GateState

_REMEMBERED = 32
_ENTRIES_AT_ONCE = 16
_OUTCOMES = {"approve": "approved", "deny": "denied", None: "answered"}


class Signal(NamedTuple):
    number: int
    heard_at: datetime
    payload: Payload


class Gate:
    def __init__(self, terms: Terms, state: GateState, control: Control) -> None:
        self._terms, self.state, self._control = terms, state, control
        self._inbox: deque[Signal] = deque()
        self._signals = 0
        self._signal_times: tuple[datetime, ...] = ()
        self._unrecorded: list[Entry] = []

    def hear(self, payload: Payload) -> None:
        self._inbox.append(Signal(self._signals, workflow.now(), payload))
        self._signals += 1

    async def ask(self, first: Ask, *others: Ask) -> Resolution:
        """Opens them all, and waits until the first is resolved and the ledger says so."""
        for ask in (first, *others):
            self._open(ask)
        self._publish()
        await self._control.until(lambda: first.id not in self.state.open and not self._unrecorded)
        return next(answer for answer in self.state.answers if answer.ask == first.id)

    async def recorded(self) -> None:
        """No answer takes effect before the ledger has it."""
        if self._unrecorded:
            await workflow.wait_condition(lambda: not self._unrecorded)

    def settle(self, call: str) -> None:
        """The call needs no answer any more."""
        self._let_go(lambda other: other == call)

    def settle_all(self, but_reply: str = "") -> None:
        """The calls of a reply that is carried on keep their asks and their answers."""
        self._let_go(lambda call: not (but_reply and call.startswith(f"{but_reply}:")))

    def _let_go(self, is_moot: Callable[[str], bool]) -> None:
        state = self.state
        state.answers = [answer for answer in state.answers if not is_moot(answer.call)]
        if moot := [ask for ask in state.open.values() if is_moot(ask.call)]:
            self._withdraw(moot)
            self._publish()

    @property
    def idle(self) -> bool:
        return not self._inbox and not self._unrecorded

    def board(self) -> Board:
        state = self.state
        asks = tuple(state.open.values())
        return Board(asks=asks, resolved=tuple(state.resolved), ignored=state.ignored)

    async def serve(self) -> None:
        """Takes answers in the order of the history, and expires asks by the server's timer."""
        while True:
            due = await self._wait()
            heard = bool(self._inbox)
            while self._inbox:
                await self._consider(self._inbox[0])
                self._inbox.popleft()
            # Every answer given before the timer fired has been considered by now.
            overdue = [a for a in self.state.open.values() if due and a.expires_at == due]
            for ask in overdue:
                self._resolve(ask, outcome="expired")
            if heard or overdue:
                self._publish()
            while self._unrecorded:
                entries = tuple(self._unrecorded[:_ENTRIES_AT_ONCE])
                await bookkeep("record", Notes(entries=entries))
                del self._unrecorded[: len(entries)]

    async def _wait(self) -> datetime | None:
        """Returns the deadline whose timer fired, if that is what ended the wait."""
        due = self._due()
        timeout = max(due - workflow.now(), timedelta(milliseconds=1)) if due else None
        try:
            await workflow.wait_condition(lambda: not self.idle, timeout=timeout)
        except TimeoutError:
            return due
        return None

    def _due(self) -> datetime | None:
        return min((a.expires_at for a in self.state.open.values() if a.expires_at), default=None)

    def _open(self, ask: Ask) -> None:
        state = self.state
        if ask.id in state.open or any(answer.ask == ask.id for answer in state.answers):
            return
        self._withdraw([other for other in state.open.values() if other.call == ask.call])
        now, ceiling = workflow.now(), self._terms.ceiling_s
        lasts = timedelta(seconds=min(ask.timeout_s or ceiling, ceiling))
        times = {"opened_at": now, "expires_at": None if ask.timeout_s < 0 else now + lasts}
        state.open[ask.id] = ask = ask.model_copy(update=times)
        self._note("ask", ask.model_dump(mode="json"), f"ask/{ask.id}")

    async def _consider(self, signal: Signal) -> None:
        try:
            answer = _read(signal.payload)
        except ValueError as error:
            self._note("ignored", {"verified": False, "why": str(error)})
            return
        if answer.actor == "agent":
            await heed_ceiling(self.state)
        ask = self.state.open.get(answer.ask)
        late = ask and ask.expires_at and await self._is_late(signal, ask.expires_at)
        # The wait for the server's time may have outlasted the ask.
        if late and (ask := self.state.open.get(answer.ask)):
            self._resolve(ask, outcome="expired")
        if not (ask := self.state.open.get(answer.ask)):
            known = next((r for r in reversed(self.state.resolved) if r.ask == answer.ask), None)
            self._ignore(answer, f"already {known}" if known else "no such ask is open")
        elif why := answer.misfit(ask) or self._charge_agent(answer, ask):
            self._ignore(answer, why)
        elif ask.needs:
            self._count(answer, ask)
        else:
            self._accept(answer, ask)

    def _count(self, answer: Answer, ask: Ask) -> None:
        """A denial or an edit settles the ask at once. Approvals add up."""
        try:
            vote = vote_of(ask, answer)
        except ValueError as error:
            self._ignore(answer, str(error))
            return
        if answer.verdict == "deny" or answer.arguments is not None:
            self._accept(answer, ask, (vote,))
        elif is_met(ask, votes := (*ask.votes, vote)):
            self._accept(answer, ask, votes)
        else:
            self.state.open[ask.id] = ask = ask.model_copy(update={"votes": votes})
            text = f"{vote.name} approved ask {ask.id}, which needs {ask.progress}"
            data = {"text": text, "ask": ask.id, "by": vote.name, "reason": answer.reason}
            self._note("notice", {**data, "verified": True, "votes": [vote.model_dump()]})

    def _accept(self, answer: Answer, ask: Ask, votes: tuple[Vote, ...] = ()) -> None:
        short = answer.arguments is not None and not is_met(ask, votes)
        said = {
            "outcome": "edited" if short else _OUTCOMES[answer.verdict],
            "answer_id": answer.id,
            "by": " and ".join(vote.name for vote in votes) or answer.by or "an unnamed client",
            "actor": answer.actor,
            "text": answer.reason if answer.answer is None else answer.answer,
            "partial": answer.partial,
            "verified": bool(votes),
            "votes": votes,
        }
        scope = ask.scope if answer.remember and all_remember(votes) else None
        self._resolve(ask, **said, arguments=answer.arguments, scope=scope)
        for other in list(self.state.open.values()):
            unexpired = other.expires_at is None or workflow.now() <= other.expires_at
            if scope and (other.scope, other.needs) == (scope, ask.needs) and unexpired:
                self._resolve(other, **said)

    async def _is_late(self, signal: Signal, deadline: datetime) -> bool:
        """A signal heard after the deadline may have waited for a worker since before it."""
        if signal.heard_at <= deadline:
            return False
        if signal.number >= len(self._signal_times):
            read = await bookkeep("read_signal_times", ANSWER_SIGNAL, SignalTimes)
            self._signal_times = read.times
        return self._signal_times[signal.number] > deadline

    def _charge_agent(self, answer: Answer, ask: Ask) -> str | None:
        """Counts an agent's answer against the envelope's `attention`, or says why it cannot."""
        state = self.state
        limits = self._terms.answerers, state.ceiling or self._terms.answerers
        if answer.actor == "person":
            return None
        if ask.kind == "question" and all(state.agent_answers < n.questions for n in limits):
            state.agent_answers += 1
        elif ask.kind != "question" and all(state.agent_approvals < n.approvals for n in limits):
            state.agent_approvals += 1
        else:
            return "the envelope's attention budget leaves this ask to a person"
        return None

    def _withdraw(self, asks: Iterable[Ask]) -> None:
        for ask in asks:
            self._resolve(ask, outcome="withdrawn")

    def _resolve(self, ask: Ask, **said: Any) -> None:
        state = self.state
        asked = ask.model_dump(include={"kind", "call", "digest", "envelope", "rule"})
        resolution = Resolution(ask=ask.id, at=workflow.now(), **asked, **said)
        brief = resolution.model_copy(update={"text": "", "arguments": None})
        del state.open[ask.id]
        names = tuple(v.model_copy(update={"statement": "", "signature": ""}) for v in brief.votes)
        listed = brief.model_copy(update={"votes": names})
        state.resolved = [*state.resolved[1 - _REMEMBERED :], listed]
        if resolution.outcome != "withdrawn":
            state.answers.append(resolution)
        if resolution.scope:
            state.grants.append(brief)
        self._note("resolved", resolution.model_dump(mode="json"))

    def _ignore(self, answer: Answer, why: str) -> None:
        latest = list(self.state.ignored.items())[1 - _REMEMBERED :]
        self.state.ignored = dict([*latest, (answer.id, why)])
        said = answer.model_dump(mode="json", exclude_none=True)
        self._note("ignored", {**said, "verified": False, "why": why})

    def _note(self, kind: Kind, data: dict[str, Any], prefix: str = "gate") -> None:
        self.state.entries += 1
        self._unrecorded.append(Entry(key=f"{prefix}/{self.state.entries}", kind=kind, data=data))

    def _publish(self) -> None:
        workflow.upsert_memo({BOARD_MEMO: self.board()})


def _read(payload: Payload) -> Answer:
    if payload.metadata.get("encoding") != b"json/plain":
        raise ValueError("the signal does not decode")
    if len(payload.data) > MAX_ANSWER_BYTES:
        raise ValueError(f"the signal is larger than {MAX_ANSWER_BYTES} bytes")
    try:
        return Answer.model_validate_json(payload.data)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        raise ValueError(f"the signal is malformed: {place} {fault['msg']}"[:300]) from None
