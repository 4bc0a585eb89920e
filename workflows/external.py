"""A turn of an external agent: stretches of work, with a wait for a person between them."""

from remit.activities.acp.requests import AgentRequest
from remit.activities.requests import Ref
from remit.definitions.terms import Terms
from remit.workflows.calls import Calls
from remit.workflows.control import Control, Ended
from remit.workflows.gate import Gate
from remit.workflows.state import Cursor, Progress


async def external_turn(
    terms: Terms, progress: Progress, cursor: Cursor, control: Control, gate: Gate, calls: Calls
) -> Ref:
    while True:
        # From the gate, so that a run that has continued as new waits too, and starts no agent.
        if asks := [ask for ask in gate.state.open.values() if ask.kind != "budget"]:
            await gate.ask(*asks)
        control.check()
        await gate.recorded()
        request = AgentRequest(
            step=f"acp/{progress.spend.turns}.{progress.steps}",
            stretch=cursor.attempt,
            task=cursor.task,
            value=cursor.value,
            spend=progress.spend,
            renewals=progress.renewals,
            answers=tuple(gate.state.answers),
            grants=tuple(gate.state.grants),
        )
        cursor.attempt += 1
        outcome = await calls.dispatch("prompt_agent", request, cursor)
        progress.history = outcome.value or progress.history
        if control.stopped:
            raise Ended(control.stopped)
        for call in outcome.settled:
            gate.settle(call)
        if outcome.asks:
            await gate.ask(*outcome.asks)
        elif outcome.value and not outcome.exhausted:
            gate.settle_all()
            return outcome.value
