"""Stands before every activity. What it cannot classify does not run."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum, auto
from typing import Any, NamedTuple

import structlog
from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

from remit.activities.disk import waits_for_room
from remit.activities.journal import Journal
from remit.activities.keys import MissingKey
from remit.activities.limits import Unserved
from remit.activities.pinned import PinnedMission, PinnedMissions
from remit.activities.requests import Outcome, mission_id
from remit.store.database import StoreDown
from remit.store.ledger import Entry

HEARTBEAT_S = 0.5
"""A stop reaches a running activity with the answer to its next heartbeat."""

log = structlog.get_logger()


class Class(Enum):
    TOOL = auto()
    """Judged by the envelope's rules and budgets."""
    MODEL = auto()
    """Judged by its allowlists and budgets."""
    AGENT = auto()
    """Judged by its budgets. Each request within it passes the checkpoint that tools do."""
    DRIVER = auto()
    """A headless CLI cannot ask. Judged by its budgets, and by whether the envelope can hold."""
    WORKTREE = auto()
    """Makes a clone or a write run's worktree, and runs the user's set-up command, sandboxed."""
    VALUE = auto()
    """Makes a value from stored ones."""
    RECORD = auto()
    """Writes down what the workflow decided. It is retried until it has."""


CLASSES: Mapping[str, Class] = {
    "call_tool": Class.TOOL,
    "call_model": Class.MODEL,
    "prompt_agent": Class.AGENT,
    "run_driver": Class.DRIVER,
    "admit": Class.VALUE,
    "open_turn": Class.VALUE,
    "open_prompt": Class.RECORD,
    "close_turn": Class.RECORD,
    "prepare_input": Class.VALUE,
    "print_line": Class.VALUE,
    "read_as_text": Class.VALUE,
    "prepare_worktree": Class.WORKTREE,
    "place_clone": Class.WORKTREE,
    "open_clone": Class.WORKTREE,
    "close_clone": Class.WORKTREE,
    "capture_worktree": Class.RECORD,
    "check_review": Class.RECORD,
    "take_turn": Class.RECORD,
    "record": Class.RECORD,
    "end_processes": Class.RECORD,
    "end_mission": Class.RECORD,
    "read_signal_times": Class.RECORD,
}


class Clearance(NamedTuple):
    clear: Callable[[PinnedMission, Any], Awaitable[Any]]
    """An `Outcome` takes the activity's place. Anything else is what the activity may do."""
    handed_in: ContextVar[Any]
    """The activity reads it from there, so without the interceptor it has nothing to run."""


class EnvelopeInterceptor(Interceptor):
    def __init__(
        self, missions: PinnedMissions, clearances: Mapping[Class, Clearance], journal: Journal
    ) -> None:
        self._missions, self._clearances, self._journal = missions, clearances, journal

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Inbound(next, self._guard)

    async def _guard(self, request: Any, run: Callable[[], Awaitable[Any]]) -> Any:
        info = activity.info()
        if (kind := CLASSES.get(info.activity_type)) is None:
            message = f"the activity {info.activity_type} has no class, so it may not run"
            raise ApplicationError(message, non_retryable=True)
        try:
            with _heartbeats(not info.is_local):
                if clearance := self._clearances.get(kind):
                    cleared = await clearance.clear(await self._missions.get(mission_id()), request)
                    if isinstance(cleared, Outcome):
                        return cleared
                    clearance.handed_in.set(cleared)
                return await run()
        except (MissingKey, StoreDown) as error:
            if isinstance(error, MissingKey):
                key = f"waiting/{info.workflow_run_id}/{info.activity_id}/{error.variable}"
                data = {"variable": error.variable, "text": str(error)}
                await self._journal.note(mission_id(), [Entry(key=key, kind="waiting", data=data)])
            raise ApplicationError(str(error), category=ApplicationErrorCategory.BENIGN) from None
        except Unserved as error:
            raise ApplicationError(str(error), non_retryable=True) from None
        except Exception as error:
            log.exception("activity failed", mission=mission_id(), activity=info.activity_type)
            message = self._journal.excerpt(f"{type(error).__name__}: {error}", 1000)
            retried = kind is Class.RECORD or waits_for_room(error)
            raise ApplicationError(message, non_retryable=not retried) from None


class _Inbound(ActivityInboundInterceptor):
    def __init__(
        self,
        next: ActivityInboundInterceptor,
        guard: Callable[[Any, Callable[[], Awaitable[Any]]], Awaitable[Any]],
    ) -> None:
        super().__init__(next)
        self._guard = guard

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        request = input.args[0] if input.args else None
        return await self._guard(request, lambda: self.next.execute_activity(input))


@contextmanager
def _heartbeats(wanted: bool) -> Iterator[None]:
    """By timer, so that a short activity sends none."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle | None

    def beat() -> None:
        nonlocal timer
        activity.heartbeat()
        timer = loop.call_later(HEARTBEAT_S, beat)

    timer = loop.call_later(HEARTBEAT_S, beat) if wanted else None
    try:
        yield
    finally:
        if timer:
            timer.cancel()
