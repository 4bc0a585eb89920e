"""A conversation: in place of the drive loop, one turn for each prompt that a person sends."""

from typing import NoReturn

from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.exceptions import ActivityError, ApplicationError

from remit.activities.conversations import PromptRequest, TurnEnd, TurnOutcome
from remit.activities.requests import Outcome, Ref, literal
from remit.policies.compute import Spend
from remit.workflows.calls import Calls
from remit.workflows.control import INTERRUPTED, Control, Ended, bookkeep
from remit.workflows.family import Family
from remit.workflows.gate import Gate
from remit.workflows.names import CANCEL_SIGNAL, PROMPT_SIGNAL
from remit.workflows.state import Cursor, Progress
from remit.workflows.turns import Turns


class Conversation:
    def __init__(
        self,
        progress: Progress,
        control: Control,
        gate: Gate,
        calls: Calls,
        family: Family,
        turns: Turns,
    ) -> None:
        self._progress, self._talk, self._control = progress, progress.talk, control
        self._gate, self._calls, self._family, self._turns = gate, calls, family, turns
        self._working = False

    def hear(self, name: str, payload: Payload) -> None:
        """Both signals carry a prompt's number, so one that is repeated or late does nothing."""
        plain = payload.metadata.get("encoding") == b"json/plain"
        if not (plain and payload.data.isdigit() and len(payload.data) < 10):
            return
        talk, number = self._talk, int(payload.data)
        if name == PROMPT_SIGNAL:
            talk.said = max(talk.said, number)
        elif name == CANCEL_SIGNAL:
            talk.cancelled = max(talk.cancelled, min(number, talk.said))
            self._heed_cancel()

    async def hold(self) -> NoReturn:
        """Until it is stopped, or continues as new."""
        progress, talk = self._progress, self._talk
        while True:
            await self._control.until(lambda: talk.said > talk.ended)
            number = talk.ended + 1
            outcome, reason = await self._take(number, progress.cursor or await self._open(number))
            await workflow.wait_condition(lambda: self._gate.idle)
            self._gate.settle_all()
            await self._gate.recorded()
            if outcome != "done":
                await self._family.stop_children(f"its parent's turn was {outcome}")
            end = TurnEnd(
                number=number,
                history=progress.history,
                outcome=outcome,
                reason=reason,
                spend=progress.spend,
            )
            progress.history = (await bookkeep("close_turn", end, Outcome)).value
            # A step that was cut short has used its key.
            progress.steps += 1
            progress.cursor, progress.idle_steps, talk.ended = None, 0, number

    async def _open(self, number: int) -> Cursor:
        request = PromptRequest(number=number, history=self._progress.history)
        opened = await self._control.work("open_prompt", request, quick=True)
        self._progress.history = opened.value
        return self._turns.begin(opened.value or literal(""))

    async def _take(self, number: int, cursor: Cursor) -> tuple[TurnOutcome, Ref | None]:
        """Whatever would end a mission ends only the turn. A stop alone ends the conversation."""
        self._working = True
        try:
            self._heed_cancel()
            self._control.check()
            if self._talk.paid < number:
                await self._calls.afford("maxTurns")
                self._progress.spend += Spend(turns=1)
                self._talk.paid = number
            await self._turns.run(cursor)
        except Ended as ended:
            if self._control.stopped is INTERRUPTED:
                return "cancelled", None
            if self._control.stopped:
                raise Ended(self._control.stopped) from None
            return "failed", ended.ending.reason
        except (ActivityError, ApplicationError) as error:
            return "failed", literal(str(error.cause or error))
        finally:
            self._working = False
            self._control.resume()
        return "done", None

    def _heed_cancel(self) -> None:
        if self._working and self._talk.cancelled > self._talk.ended:
            self._control.interrupt()
