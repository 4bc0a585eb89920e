"""A mission, from its intent to its verdict."""

import asyncio
from collections.abc import Sequence

from pydantic_core import from_json
from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue
from temporalio.exceptions import ActivityError, ApplicationError

from remit.activities.requests import Ending, EndRequest, Ref, TurnRequest, literal
from remit.policies.compute import USUAL_TURNS, Spend
from remit.workflows.calls import Calls
from remit.workflows.chain import ChainRun
from remit.workflows.control import Control, Ended, Rollover, bookkeep
from remit.workflows.gate import Gate
from remit.workflows.names import ANSWER_SIGNAL, BOARD_MEMO, MISSION_WORKFLOW, STOP_SIGNAL
from remit.workflows.state import Cursor, Progress, Start


@workflow.defn(name=MISSION_WORKFLOW)
class MissionWorkflow:
    @workflow.init
    def __init__(self, start: Start) -> None:
        self._terms = start.terms
        self._progress = start.progress or Progress()
        self._control = Control()
        self._gate = Gate(self._terms, self._progress.gate, self._control)
        self._calls = Calls(self._terms, self._progress, self._control, self._gate)

    @workflow.run
    async def run(self, start: Start) -> str:
        # Apart from this task, so that Temporal's own cancel is one more way to say stop.
        tasks = asyncio.create_task(self._live()), asyncio.create_task(self._gate.serve())
        while not any(task.done() for task in tasks):
            try:
                await workflow.wait_condition(lambda: any(task.done() for task in tasks))
            except asyncio.CancelledError:
                if workflow.cancellation_reason() is None:
                    raise
                self._control.stop("cancelled through Temporal")
        if tasks[1].done():
            tasks[1].result()
        return tasks[0].result()

    @workflow.signal(dynamic=True)
    def signal(self, name: str, args: Sequence[RawValue]) -> None:
        """Raw, so that a malformed answer is recorded and not dropped by the SDK."""
        payload = args[0].payload if args else Payload()
        if name == ANSWER_SIGNAL:
            self._gate.hear(payload)
        elif name == STOP_SIGNAL and payload.metadata.get("encoding") == b"json/plain":
            try:
                reason = str(from_json(payload.data))[:4000]
            except ValueError:
                reason = "stopped"
            self._control.stop(reason)

    async def _live(self) -> str:
        try:
            ending = await (self._drive() if self._terms.is_agent else self._run_plain_chain())
        except Ended as ended:
            ending = ended.ending
        except (ActivityError, ApplicationError) as error:
            ending = Ending(status="derailed", reason=literal(str(error.cause or error)))
        except Rollover:
            await workflow.wait_condition(lambda: self._gate.idle)
            if not self._control.stopped:
                carried = Start(terms=self._terms, progress=self._progress)
                workflow.continue_as_new(carried, memo={BOARD_MEMO: self._gate.board()})
            ending = self._control.stopped
        await workflow.wait_condition(lambda: self._gate.idle)
        self._gate.settle_all()
        await self._gate.recorded()
        request = EndRequest(
            ending=ending, spend=self._progress.spend, is_agent=self._terms.is_agent
        )
        await bookkeep("end_mission", request)
        await workflow.wait_condition(lambda: self._gate.idle)
        return ending.status

    async def _run_plain_chain(self) -> Ending:
        output = await self._run_chain(self._progress.cursor or self._begin(self._terms.input))
        return Ending(status="landed", reason=literal("the chain reached its end"), output=output)

    async def _drive(self) -> Ending:
        """Sends the intent, then reminders, until `mission_finish` ends the mission."""
        progress = self._progress
        capped = any(cap.bound == "maxTurns" for cap in self._terms.caps)
        while True:
            cursor = progress.cursor or await self._open_turn()
            output = await self._run_chain(cursor)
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
        request = TurnRequest(number=number, intent=self._terms.input, history=progress.history)
        opened = await self._control.work("open_turn", request, quick=True)
        progress.spend += Spend(turns=1)
        return self._begin(opened.value or self._terms.input)

    def _begin(self, value: Ref) -> Cursor:
        variables = {"input": value, "previous_output": value}
        cursor = Cursor(task=self._terms.flow.first, value=value, variables=variables)
        self._progress.cursor = cursor
        return cursor

    async def _run_chain(self, cursor: Cursor) -> Ref:
        if cursor.output is None:
            parts = (self._control, self._gate, self._calls)
            cursor.output = await ChainRun(self._terms.flow, self._progress, cursor, *parts).run()
        # The last reply may be the one that crossed a cap.
        await self._calls.afford()
        return cursor.output
