"""What a write run adds to a mission: a worktree before it, and a review after it."""

from contextlib import suppress
from datetime import timedelta

from temporalio import workflow

from remit.activities.worktrees.runs import Nothing
from remit.workflows.control import Control, Ended, bookkeep
from remit.workflows.names import REVIEW_SIGNAL, REVIEW_WORKFLOW

# In case whoever decided died before they could signal.
_RECHECK = timedelta(days=1)
# The review is in the store, and outlives a workflow that has waited for years or been flooded.
_HISTORY_EVENTS = 20_000
# The activities of a terminated workflow run on until their next heartbeat.
_STRAGGLERS = timedelta(seconds=2)


class Review:
    def __init__(self, control: Control) -> None:
        self._control, self._heard = control, False

    def hear(self) -> None:
        """The `review` signal only prompts a look at the store. What it says is not read."""
        self._heard = True

    async def prepare(self) -> None:
        """Before the first turn, and again after each continue-as-new."""
        if ending := (await self._control.work("prepare_worktree", Nothing())).ending:
            raise Ended(ending)

    async def capture(self) -> None:
        """However the mission ends, before its ending is stored."""
        await bookkeep("end_processes", Nothing())
        await bookkeep("capture_worktree", Nothing())

    async def wait(self) -> None:
        """After its ending is stored. A cancel ends the wait, and leaves the patch as it is."""

        def cancelled() -> bool:
            return workflow.cancellation_reason() is not None

        while await bookkeep("check_review", Nothing(), bool):
            if cancelled() or workflow.info().get_current_history_length() > _HISTORY_EVENTS:
                return
            with suppress(TimeoutError):
                await workflow.wait_condition(lambda: self._heard or cancelled(), timeout=_RECHECK)
            self._heard = False


@workflow.defn(name=REVIEW_WORKFLOW)
class ReviewWorkflow:
    """Takes over, under the same id, from a write run's workflow that was terminated."""

    def __init__(self) -> None:
        self._review = Review(Control())

    @workflow.run
    async def run(self) -> None:
        await workflow.sleep(_STRAGGLERS)
        await self._review.capture()
        await self._review.wait()

    @workflow.signal(name=REVIEW_SIGNAL)
    def hear(self, _state: str) -> None:
        self._review.hear()
