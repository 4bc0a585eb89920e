"""The two ends of a conversation's turn: a person's prompt, and how the turn came out."""

from typing import Literal

from temporalio import activity

from remit.activities.journal import Journal
from remit.activities.requests import Outcome, Ref, mission_id
from remit.activities.values import Values, draft_history, unanswered
from remit.definitions.messages import Message
from remit.policies.compute import Spend
from remit.policies.frozen import Frozen
from remit.store.conversations import Said, said_key
from remit.store.ledger import Entry, Ledger
from remit.store.transcripts import Addition, History

TurnOutcome = Literal["done", "cancelled", "failed"]

CANCELLED = "[The person cancelled this turn. Do not go on with it unless they ask.]"
INTERRUPTED = "This call was interrupted, and may have had some effect."


class PromptRequest(Frozen):
    number: int
    history: Ref | None


class TurnEnd(PromptRequest):
    outcome: TurnOutcome
    reason: Ref | None
    spend: Spend


class Prompts:
    def __init__(self, ledger: Ledger, journal: Journal, values: Values) -> None:
        self._ledger, self._journal, self._values = ledger, journal, values

    @activity.defn
    async def open_prompt(self, request: PromptRequest) -> Outcome:
        mission, number = mission_id(), request.number
        stored = await self._values.load(mission, Ref(type="json", key=said_key(number)))
        said, key = Said.model_validate(stored), f"prompt/{number}"
        history = await self._history(mission, request.history)
        # An earlier turn's instructions, such as "you have no tools now", were for that turn.
        addition = Addition(afresh=True, messages=(Message(role="user", content=said.text),))
        data = {"number": number, "by": said.by, "text": self._journal.excerpt(said.text, 4000)}
        new = draft_history(key, request.history, history, addition)
        return await self._journal.keep(mission, new, [Entry(key=key, kind="prompt", data=data)])

    @activity.defn
    async def close_turn(self, request: TurnEnd) -> Outcome:
        """Leaves a transcript in which every call has a result, and a true one."""
        mission, key, ref = mission_id(), f"turn_end/{request.number}", request.history
        history = await self._history(mission, ref)
        results = list(unanswered(history))
        if ref and results:
            call = f"{ref.reply}:c{history.calls()[1]}"
            if await self._ledger.under(mission, call):
                results[0] = results[0].model_copy(update={"content": INTERRUPTED})
        if request.outcome == "cancelled":
            results.append(Message(role="user", content=CANCELLED))
        new = draft_history(key, ref, history, Addition(messages=tuple(results)))
        reason = await self._values.text(mission, request.reason) if request.reason else ""
        data = {
            "number": request.number,
            "status": request.outcome,
            "text": self._journal.excerpt(reason, 4000),
        }
        outcome = Outcome(value=new.ref, spent=Spend())
        return await self._journal.settle(
            mission, key, "turn_end", data, outcome, request.spend, [new]
        )

    async def _history(self, mission: str, ref: Ref | None) -> History:
        history: History = await self._values.load(mission, ref) if ref else History()
        return history
