"""Schedules activities and waits, in a way that a stop or a long history can interrupt."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, CancelledError

from remit.activities.requests import Ending, Outcome, Work, literal
from remit.policies.frozen import Frozen
from remit.workflows.placement import Placement

# Half of what Temporal suggests, which keeps the replay after a crash short.
_HISTORY_EVENTS = 2048
# Children cannot be carried over, so a parent holds out for as long as it safely can.
_PARENT_EVENTS, _PARENT_BYTES = 30_000, 32 << 20
# A workflow hears no signal, and stores no history, until a run of local activities ends.
_LOCAL_RUN = 25
# These retries are for lost workers, missing keys and an absent store. None repeats an effect.
_RETRY = RetryPolicy(timedelta(milliseconds=200), maximum_interval=timedelta(seconds=3))
_REGULAR: workflow.ActivityConfig = {
    "start_to_close_timeout": timedelta(days=30),
    "heartbeat_timeout": timedelta(seconds=10),
    "retry_policy": _RETRY,
    "cancellation_type": workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
}

INTERRUPTED = Ending(status="abandoned", reason=literal("the turn was cancelled"))
"""A stop that ends only a conversation's turn."""

R = TypeVar("R")


class Ended(Exception):
    def __init__(self, ending: Ending) -> None:
        self.ending = ending


class Rollover(Exception):
    """The history is long, and the progress is in a state to be carried over."""


class Control:
    def __init__(self, clones: bool = False) -> None:
        self._placement = Placement(_REGULAR) if clones else None
        self.stopped: Ending | None = None
        self.children = 0
        """How many are open."""
        self._local_run = 0

    def interrupt(self) -> None:
        self.stopped = self.stopped or INTERRUPTED

    def resume(self) -> None:
        if self.stopped is INTERRUPTED:
            self.stopped = None

    def stop(self, reason: str) -> None:
        self.resume()
        self.stopped = self.stopped or Ending(status="abandoned", reason=literal(reason))

    def check(self) -> None:
        """Call only where the progress can be resumed from."""
        self._check_stop()
        if self._history_is_long():
            raise Rollover

    async def until(self, condition: Callable[[], bool]) -> None:
        await workflow.wait_condition(
            lambda: condition() or self.stopped is not None or self._history_is_long()
        )
        self.check()

    async def sleep(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await workflow.wait_condition(lambda: self.stopped is not None, timeout=seconds)
        self._check_stop()

    async def work(self, name: str, request: Frozen, quick: bool = False) -> Outcome:
        """The workflow's own task queue is that of the workspace's host, unless that is a clone.

        A stop cancels the activity, and waits for its end.
        """
        self._check_stop()
        task = request.task if isinstance(request, Work) else None
        if self._placement:
            return await self._placement.work(name, request, task, self._heed)
        self._local_run = self._local_run + 1 if quick and self._local_run < _LOCAL_RUN else 0
        running: asyncio.Future[Outcome]
        if self._local_run:
            running = workflow.start_local_activity(
                name,
                request,
                result_type=Outcome,
                start_to_close_timeout=timedelta(minutes=5),
                retry_policy=_RETRY,
                local_retry_threshold=timedelta(seconds=1),
            )
        else:
            running = workflow.start_activity(
                name, request, result_type=Outcome, **_REGULAR | {"summary": task}
            )
        outcome: Outcome = await self._heed(running)
        return outcome

    async def leave(self) -> None:
        """However the mission ends, before its ending is stored."""
        if self._placement:
            await self._placement.close()

    async def _heed(self, running: asyncio.Future[R]) -> R:
        await workflow.wait_condition(lambda: running.done() or self.stopped is not None)
        if not running.done():
            running.cancel()
        try:
            # One that finished all the same has spent something, which the mission must count.
            return await running
        except (ActivityError, CancelledError, asyncio.CancelledError):
            self._check_stop()
            raise

    def _history_is_long(self) -> bool:
        info = workflow.info()
        events = info.get_current_history_length()
        if self.children:
            return events > _PARENT_EVENTS or info.get_current_history_size() > _PARENT_BYTES
        return events > _HISTORY_EVENTS or info.is_continue_as_new_suggested()

    def _check_stop(self) -> None:
        if self.stopped:
            raise Ended(self.stopped)


async def bookkeep(name: str, request: Any, result: type[R] | None = None) -> R:
    """An activity that nothing interrupts."""
    value: R = await workflow.execute_activity(name, request, result_type=result, **_REGULAR)
    return value
