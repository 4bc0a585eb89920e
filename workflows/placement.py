"""Sends a mission's work to the worker that holds its clone, and finds another if that is lost."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ActivityError, ApplicationError
from temporalio.exceptions import TimeoutError as TimedOut

from remit.activities.clones.requests import CUT_OFF, MOVED, Placing
from remit.activities.requests import Outcome
from remit.policies.frozen import Frozen

# Then the store is asked whether the holder is lost. A busy one only gets the activity again.
_UNTAKEN = timedelta(seconds=3)

Heed = Callable[[asyncio.Future[Any]], Awaitable[Any]]
"""Waits for an activity, which a stop may cancel."""


class Placement:
    def __init__(self, config: workflow.ActivityConfig) -> None:
        self._config = config
        self._holder = ""
        """The queue of the worker that has the clone open."""
        self._failed = False

    async def work(
        self, name: str, request: Frozen, summary: str | None, heed: Heed, ending: bool = False
    ) -> Outcome:
        """To send an activity again is safe: it looks in the journal first, as after any crash."""
        missed = ""
        while True:
            queue = self._holder
            try:
                if not queue:
                    placing = Placing(missed=missed, ending=ending)
                    if not (queue := await heed(self._start("place_clone", placing, str))):
                        return Outcome()
                    await heed(self._start("open_clone", Frozen(), Outcome, queue))
                    self._holder = queue
                outcome: Outcome = await heed(self._start(name, request, Outcome, queue, summary))
            except ActivityError as error:
                cause = error.cause
                said = cause.type if isinstance(cause, ApplicationError) else None
                if not (said in (MOVED, CUT_OFF) or isinstance(cause, TimedOut)):
                    self._failed = not self._holder
                    raise
                missed, self._holder = "" if said == MOVED else queue, ""
            else:
                return outcome

    async def close(self) -> None:
        """If it fails, the snapshot is still there, and the mission must get to its end."""
        if not self._failed:
            with suppress(ActivityError):
                await self.work("close_clone", Frozen(), None, lambda running: running, ending=True)

    def _start(
        self, name: str, request: Frozen, result: type, queue: str = "", summary: str | None = None
    ) -> asyncio.Future[Any]:
        config = self._config | {"summary": summary}
        if queue:
            config |= {"task_queue": queue, "schedule_to_start_timeout": _UNTAKEN}
        return workflow.start_activity(name, request, result_type=result, **config)
