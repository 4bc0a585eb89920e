"""A mission, from its intent to its verdict."""

import asyncio
from collections.abc import Sequence

from pydantic_core import from_json
from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue
from temporalio.exceptions import ActivityError, ApplicationError

from remit.activities.requests import Ending, EndRequest, TurnRequest, literal
from remit.definitions.answers import ANSWER_SIGNAL
from remit.policies.compute import USUAL_TURNS, Spend
from remit.workflows.admission import admit, carried
from remit.workflows.calls import Calls
from remit.workflows.control import Control, Ended, Rollover, bookkeep
from remit.workflows.conversation import Conversation
from remit.workflows.family import Family
from remit.workflows.gate import Gate
from remit.workflows.names import (
    BOARD_MEMO,
    CANCEL_SIGNAL,
    MISSION_WORKFLOW,
    NEWS_SIGNAL,
    PROMPT_SIGNAL,
    REVIEW_SIGNAL,
    STOP_SIGNAL,
)
from remit.workflows.review import Review
from remit.workflows.state import Cursor, Start
from remit.workflows.turns import Turns


@workflow.defn(name=MISSION_WORKFLOW)
class MissionWorkflow:
    @workflow.init
    def __init__(self, start: Start) -> None:
        self._terms, self._input = start.terms, start.input
        self._progress = carried(start)
        self._control = Control(self._terms.clones)
        self._gate = Gate(self._terms, self._progress.gate, self._control)
        self._family = Family(self._progress, self._control, self._gate)
        parts = self._terms, self._progress, self._control, self._gate
        self._calls = Calls(*parts, self._family)
        self._turns = Turns(*parts, self._calls)
        self._conversation = Conversation(
            self._progress, self._control, self._gate, self._calls, self._family, self._turns
        )
        self._review = Review(self._control) if self._terms.writes else None

    @workflow.run
    async def run(self, start: Start) -> str:
        # Apart from this task, so that Temporal's own cancel is one more way to say stop.
        life = asyncio.create_task(self._live(start))
        chores = [asyncio.create_task(c) for c in (self._gate.serve(), self._family.tell_parent())]
        tasks = [life, *chores]
        while not any(task.done() for task in tasks):
            try:
                await workflow.wait_condition(lambda: any(task.done() for task in tasks))
            except asyncio.CancelledError:
                if workflow.cancellation_reason() is None:
                    raise
                self._control.stop("cancelled through Temporal")
        for failed in (chore for chore in chores if chore.done()):
            failed.result()
        return life.result()

    @workflow.signal(dynamic=True)
    def signal(self, name: str, args: Sequence[RawValue]) -> None:
        """Raw, so that a malformed answer is recorded and not dropped by the SDK."""
        payload = args[0].payload if args else Payload()
        if name == ANSWER_SIGNAL:
            self._gate.hear(payload)
        elif name in (PROMPT_SIGNAL, CANCEL_SIGNAL):
            self._conversation.hear(name, payload)
        elif name == NEWS_SIGNAL:
            self._family.hear()
        elif name == REVIEW_SIGNAL and self._review:
            self._review.hear()
        elif name == STOP_SIGNAL and payload.metadata.get("encoding") == b"json/plain":
            try:
                reason = str(from_json(payload.data))[:4000]
            except ValueError:
                reason = "stopped"
            self._control.stop(reason)

    async def _live(self, start: Start) -> str:
        review = None
        try:
            await admit(start, self._progress)
            if review := self._review:
                await review.prepare()
            if self._terms.converses:
                await self._conversation.hold()
            ending = await (self._drive() if self._terms.is_agent else self._run_plain_chain())
        except Ended as ended:
            ending = ended.ending
        except (ActivityError, ApplicationError) as error:
            ending = Ending(status="derailed", reason=literal(str(error.cause or error)))
        except Rollover:
            await self._family.stop_children("its parent ran on for too long without it")
            await workflow.wait_condition(lambda: self._gate.idle)
            if not self._control.stopped:
                again = start.model_copy(update={"progress": self._progress})
                workflow.continue_as_new(again, memo={BOARD_MEMO: self._gate.board()})
            ending = self._control.stopped
        await workflow.wait_condition(lambda: self._gate.idle)
        self._gate.settle_all()
        await self._gate.recorded()
        await self._family.stop_children(f"its parent ended {ending.status}")
        if review:
            await review.capture()
        await self._control.leave()
        request = EndRequest(
            ending=ending, spend=self._progress.spend, is_agent=self._terms.is_agent
        )
        await bookkeep("end_mission", request)
        if review:
            await review.wait()
        await workflow.wait_condition(lambda: self._gate.idle)
        return ending.status

    async def _run_plain_chain(self) -> Ending:
        output = await self._turns.run(self._progress.cursor or self._turns.begin(self._input))
        return Ending(status="landed", reason=literal("the chain reached its end"), output=output)

    async def _drive(self) -> Ending:
        """Sends the intent, then reminders, until `mission_finish` ends the mission."""
        progress = self._progress
        capped = any(cap.bound == "maxTurns" for cap in self._terms.caps)
        while True:
            cursor = progress.cursor or await self._open_turn()
            output = await self._turns.run(cursor)
            if self._terms.flow.steps[cursor.task].toolless:
                ended = literal(f'the agent ended at its toolless task "{cursor.task}"')
                reason = cursor.variables.get("last_error", ended)
                break
            progress.cursor = None
            if not capped and progress.spend.turns >= USUAL_TURNS:
                reason = literal("the agent gave no verdict, even after a reminder")
                break
        return Ending(status="stuck", reason=reason, output=output, blocked=True)

    async def _open_turn(self) -> Cursor:
        progress = self._progress
        try:
            await self._calls.afford("maxTurns")
        except Ended as ended:
            silent = ended.ending.status == "stuck"
            raise Ended(ended.ending.model_copy(update={"blocked": silent})) from None
        number = progress.spend.turns + 1
        request = TurnRequest(number=number, intent=self._input, history=progress.history)
        opened = await self._control.work("open_turn", request, quick=True)
        progress.spend += Spend(turns=1)
        return self._turns.begin(opened.value or self._input)
