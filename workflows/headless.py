"""The one turn of a headless driver. It ends the mission, since a driver has no tool to."""

from remit.activities.headless.requests import DriverRequest
from remit.activities.requests import Ref
from remit.definitions.terms import Terms
from remit.workflows.calls import Calls
from remit.workflows.control import Control
from remit.workflows.gate import Gate
from remit.workflows.state import Cursor, Progress


async def headless_turn(
    terms: Terms, progress: Progress, cursor: Cursor, control: Control, gate: Gate, calls: Calls
) -> Ref:
    # It runs again only after a person has renewed a budget.
    while True:
        control.check()
        await calls.afford()
        request = DriverRequest(
            step=f"headless/{cursor.attempt}",
            task=cursor.task,
            value=cursor.value,
            spend=progress.spend,
            renewals=progress.renewals,
            resumed=cursor.attempt > 0,
        )
        cursor.attempt += 1
        await calls.dispatch("run_driver", request, cursor)
