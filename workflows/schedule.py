"""One tick of a schedule. It takes no input: what runs, and whether, is in the store."""

from temporalio import workflow

from remit.workflows.control import bookkeep

TICK_WORKFLOW = "schedule-tick"


@workflow.defn(name=TICK_WORKFLOW)
class TickWorkflow:
    @workflow.run
    async def run(self) -> None:
        if early := await bookkeep("take_turn", None, float):
            await workflow.sleep(early + 0.01)
            await bookkeep("take_turn", None, float)
