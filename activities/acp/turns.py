"""The activity that prompts an external agent, and the agents that wait between two of them."""

import asyncio
import contextvars
import uuid
from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field

import structlog
from temporalio import activity

from remit.activities.acp import wording
from remit.activities.acp.record import Books, Record, proposal_key
from remit.activities.acp.requests import AgentRequest
from remit.activities.acp.rpc import AgentFault
from remit.activities.acp.sessions import Session
from remit.activities.acp.turn import Authority, Guest, Turn
from remit.activities.budgets import Budgets
from remit.activities.disk import waits_for_room
from remit.activities.hosting.launch import Berth, Launcher
from remit.activities.pinned import PinnedMission
from remit.activities.requests import Ending, Outcome, Ref, literal, was_stopped
from remit.activities.sandbox.job import SandboxError
from remit.activities.sandbox.launch import to_the_end
from remit.activities.tools.checkpoint import Checkpoint
from remit.activities.tools.mission import FINISH, TOOLS
from remit.definitions.hosting import unenforceable
from remit.policies.compute import MODEL_DRAWS_ON, Spend
from remit.store.ledger import Entry
from remit.store.transcripts import value_item

# Set by the interceptor alone. On a worker without it, no agent is started.
CLEARED_TURN: contextvars.ContextVar[PinnedMission] = contextvars.ContextVar("cleared_turn")

_SESSIONS = "session"

log = structlog.get_logger()


@dataclass
class _Stay:
    """An agent's process, from its launch until `leave` is closed."""

    guest: Guest
    turn: Turn
    leave: AsyncExitStack = field(default_factory=AsyncExitStack)
    launched: bool = False


@dataclass(frozen=True)
class _Parked:
    stay: _Stay
    wanted: asyncio.Event
    lingering: asyncio.Task[None]


class AgentTurns:
    def __init__(
        self,
        launcher: Launcher,
        keys: Mapping[str, str],
        checkpoint: Checkpoint,
        budgets: Budgets,
        books: Books,
    ) -> None:
        self._launcher, self._keys, self._books = launcher, keys, books
        self._authority = Authority(checkpoint, budgets, books.database)
        self._parked: dict[str, _Parked] = {}

    async def clear(self, mission: PinnedMission, request: AgentRequest) -> PinnedMission | Outcome:
        """An `Outcome` means that the agent is not to be prompted."""
        assert mission.charter.hosted
        if why := unenforceable(mission.charter.hosted, mission.stacks[request.task].envelopes):
            return Outcome(ending=Ending(status="stuck", reason=literal(why)))
        return await self._authority.budgets.refusal(mission, request, MODEL_DRAWS_ON) or mission

    @activity.defn
    async def prompt_agent(self, request: AgentRequest) -> Outcome:
        mission = CLEARED_TURN.get()
        while not (outcome := await self._stretch(mission, request)):
            pass
        return outcome

    async def _stretch(self, mission: PinnedMission, request: AgentRequest) -> Outcome | None:
        """None if the agent needs a new sandbox. It then goes on as after a crash."""
        stay, in_place = await self._take_up(mission, request)
        turn, keep = stay.turn, False
        try:
            outcome = None if in_place else turn.record.outcome or await self._begin(stay)
            outcome = outcome or await turn.advance()
            # Only an agent that waits for something can be left alone.
            keep = stay.launched and not outcome.ending
            keep &= turn.is_blocked or turn.record.outcome is not None
            if stay.launched and not keep and not turn.record.outcome:
                await turn.abandon("unknown", "The agent was stopped before this call's result.")
        except (AgentFault, SandboxError) as fault:
            if not stay.launched and waits_for_room(fault):
                raise
            if stay.launched and stay.guest.session.connection.process.exposed:
                return None
            outcome = self._failed(stay.guest.session, fault)
            if stay.launched:
                await turn.abandon("unknown", "The agent failed before this call had a result.")
        except asyncio.CancelledError:
            if not (was_stopped() and stay.launched):
                raise
            await to_the_end(turn.interrupt("stopped", "It was stopped."))
            outcome = Outcome()
        finally:
            if keep:
                self._park(mission.id, stay)
            else:
                await to_the_end(self._dismiss(stay))
        return _accounted(outcome, turn.record)

    async def release(self, mission: str) -> None:
        if stay := await self._unpark(mission):
            try:
                await stay.turn.abandon("stopped", "It was stopped.")
            finally:
                await self._dismiss(stay)

    async def close(self) -> None:
        """The worker is leaving. A call under way keeps its start, as it would after a crash."""
        stays = await asyncio.gather(*map(self._unpark, list(self._parked)))
        await asyncio.gather(*(self._dismiss(stay) for stay in stays if stay))

    async def _take_up(self, mission: PinnedMission, request: AgentRequest) -> tuple[_Stay, bool]:
        """With whether the agent goes on in place. If not, the turn is read from the store."""
        stay = await self._unpark(mission.id)
        try:
            if stay and not stay.turn.record.outcome:
                last = stay.turn.record.request
                if (last.step, last.stretch + 1) == (request.step, request.stretch):
                    stay.turn.record.request = request
                    return stay, True
            record = Record(self._books, mission, request)
            await record.recall()
            idle = stay and stay.turn.record.outcome and not record.prompts
            if stay and idle and not await stay.guest.session.connection.process.outdated():
                stay.turn = Turn(self._authority, stay.guest, record)
                return stay, False
        except BaseException:
            if stay:
                await to_the_end(self._dismiss(stay))
            raise
        if stay:
            await to_the_end(self._dismiss(stay))
        charter = mission.charter
        assert charter.hosted
        tools = [tool for tool in TOOLS if not (charter.converses and tool is FINISH)]
        guest = Guest(Session(charter.hosted, Berth.of(mission), self._keys, tools))
        return _Stay(guest, Turn(self._authority, guest, record)), False

    async def _begin(self, stay: _Stay) -> Outcome | None:
        """Sends the turn's prompt, or what an agent needs to go on after it was stopped."""
        turn, record = stay.turn, stay.turn.record
        if asks := await turn.catch_up():
            return asks
        remembers = stay.launched or await self._launch(stay)
        messages = (await record.history()).messages
        # A prompt that the agent has not replied to may never have reached its session.
        unanswered = messages[-1].role == "user"
        earlier, prompt = (messages[:-1], messages[-1].content) if unanswered else (messages, "")
        recap = wording.recap(earlier) if earlier and not remembers else ""
        notes = turn.take_notes()
        if record.prompts:
            resumed = "\n\n".join(filter(None, (wording.RESTARTED, notes, wording.GO_ON)))
            await record.prompted("" if unanswered else resumed, "the agent is told to go on")
            turn.prompt(recap, prompt, resumed)
        else:
            await record.prompted("", "the agent is prompted")
            turn.prompt(recap, notes, prompt)
        return None

    async def _launch(self, stay: _Stay) -> bool:
        """Returns whether the agent has its earlier session."""
        session, mission, books = stay.guest.session, stay.turn.record.mission.id, self._books
        await stay.leave.enter_async_context(session.launched(self._launcher))
        stay.launched, earlier = True, ""
        if entries := await books.ledger.under(mission, _SESSIONS):
            last = max(entries, key=lambda entry: entry.seq)
            earlier = await books.values.text(mission, Ref(type="string", key=last.key))
        reopened, who, left_out = await session.open(earlier)
        which = "a new session, with a recap" if earlier else "a session"
        text = f"{who} has {'reopened its session' if reopened else f'opened {which}'}"
        key = f"{_SESSIONS}/{uuid.uuid4().hex}"
        notes = [Entry(key=key, kind="agent", data={"text": books.journal.excerpt(text, 300)})]
        notes += [
            Entry(key=f"mcp/{name}", kind="notice", data={"text": f"{name} is left out: {why}"})
            for name, why in left_out.items()
        ]
        await books.journal.note(mission, notes, [value_item(key, session.connection.session)])
        return reopened

    def _failed(self, session: Session, fault: AgentFault | SandboxError) -> Outcome:
        named = f'agent "{session.agent.name}"'
        if isinstance(fault, AgentFault):
            cause = session.explain(fault)
        else:
            cause = str(fault) if named in str(fault) else f"{named} could not be started: {fault}"
        reason = literal(self._books.journal.excerpt(cause, 4000))
        return Outcome(ending=Ending(status="derailed", reason=reason))

    def _park(self, mission: str, stay: _Stay) -> None:
        wanted = asyncio.Event()

        async def linger() -> None:
            try:
                if await stay.turn.linger(wanted):
                    return
            except Exception:
                log.exception("a waiting agent was stopped early", mission=mission)
            try:
                await self._dismiss(stay)
            finally:
                self._parked.pop(mission, None)

        # In a fresh context: it outlives the activity.
        task = asyncio.create_task(linger(), context=contextvars.Context())
        self._parked[mission] = _Parked(stay, wanted, task)

    async def _unpark(self, mission: str) -> _Stay | None:
        """None if there is no process any more."""
        if not (parked := self._parked.get(mission)):
            return None
        parked.wanted.set()
        parked.stay.guest.session.connection.wake()
        try:
            await to_the_end(parked.lingering)
        except asyncio.CancelledError:
            self._parked.pop(mission, None)
            await to_the_end(self._dismiss(parked.stay))
            raise
        return parked.stay if self._parked.pop(mission, None) else None

    async def _dismiss(self, stay: _Stay) -> None:
        await stay.leave.aclose()
        journal = self._books.journal
        notes = stay.guest.session.connection.process.notes if stay.launched else []
        # Keyed by its words, so that each launch does not say the same again.
        entries = [
            Entry(
                key=f"sandbox/{uuid.uuid5(uuid.NAMESPACE_OID, ascii(note)).hex}",
                kind="notice",
                data={"text": journal.excerpt(note, 1000)},
            )
            for note in dict.fromkeys(notes[:50])
        ]
        if entries:
            await journal.note(stay.turn.record.mission.id, entries)


def _accounted(outcome: Outcome, record: Record) -> Outcome:
    """Adds all that the workflow has yet to hear, whichever attempt recorded it."""
    request, ending = record.request, outcome.ending
    now, known = record.spend.model_dump(), request.spend.model_dump()
    spent = Spend.model_validate({name: max(now[name] - known[name], 0) for name in now})
    used = [a.call for a in request.answers if record.is_done(proposal_key(a.call))]
    if ending:
        ending = ending.model_copy(update={"output": record.head if record.prompts else None})
    update = {"value": record.head, "spent": spent, "settled": tuple(used), "ending": ending}
    return outcome.model_copy(update=update)
