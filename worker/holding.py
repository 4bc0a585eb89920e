"""A worker as the holder of clones: it stays in touch, and gives up what is no longer its own."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from typing import Any

import structlog
from temporalio import activity
from temporalio.api.workflowservice.v1 import GetSystemInfoRequest
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

from remit.activities.clones.fence import HOLD
from remit.activities.clones.holder import Holder
from remit.activities.clones.requests import CUT_OFF, MOVED
from remit.activities.requests import mission_id
from remit.store.clones import LEASE_S, RENEW_S, Clone
from remit.store.database import StoreDown

log = structlog.get_logger("remit.worker")


class HoldInterceptor(Interceptor):
    """On a seat's queue alone. Nothing runs there but in a clone that this process holds."""

    def __init__(self, holder: Holder) -> None:
        self._holder = holder

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Inbound(next, self._holder)


class _Inbound(ActivityInboundInterceptor):
    def __init__(self, next: ActivityInboundInterceptor, holder: Holder) -> None:
        super().__init__(next)
        self._holder = holder

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        self._holder.needed_until = time.monotonic() + LEASE_S
        # Or it would take every retry for itself, and no other worker would be asked.
        if self._holder.is_cut_off:
            raise _declined("this worker cannot reach Postgres", CUT_OFF)
        if activity.info().activity_type == "open_clone":
            return await self.next.execute_activity(input)
        hold, task = self._holder.holds.get(mission_id()), asyncio.current_task()
        if hold and not hold.checkout.path.is_dir():
            hold.lost = True  # someone has deleted it, and it is made anew
        if hold and task and not hold.lost:
            HOLD.set(hold)
            hold.running.add(task)
            try:
                return await self.next.execute_activity(input)
            except (Exception, asyncio.CancelledError):
                if not hold.lost:
                    raise
            finally:
                hold.running.discard(task)
        raise _declined("this worker does not hold the clone", MOVED)


def _declined(why: str, kind: str) -> ApplicationError:
    benign = ApplicationErrorCategory.BENIGN
    return ApplicationError(why, type=kind, non_retryable=True, category=benign)


@asynccontextmanager
async def holding(client: Client, holder: Holder) -> AsyncIterator[None]:
    """Around the polling, so that a worker which drains is not taken for lost."""
    chores = [
        asyncio.create_task(_repeat(lambda: _renew(client, holder))),
        asyncio.create_task(_repeat(lambda: _tidy(holder))),
    ]
    try:
        yield
    finally:
        for chore in chores:
            chore.cancel()
        await asyncio.wait(chores)


async def _repeat(chore: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            with suppress(StoreDown, RPCError):
                await chore()
        except Exception:
            log.exception("clones could not be looked after")
        await asyncio.sleep(RENEW_S)


async def _renew(client: Client, holder: Holder) -> None:
    """One that Temporal cannot reach holds its missions up, and should lose them."""
    if not holder.is_needed:
        return
    patience = timedelta(seconds=RENEW_S * 2)
    await client.workflow_service.get_system_info(GetSystemInfoRequest(), timeout=patience)
    await holder.renew()


async def _tidy(holder: Holder) -> None:
    seat = holder.seat
    families = seat.families() | {hold.first for hold in holder.holds.values()}
    found = await holder.clones.among(families) if families else {}
    for first in families:
        if (
            not _is_wanted(found.get(first), seat.name)
            and not (lock := holder.lock(first)).locked()
        ):
            async with lock:
                await _give_up(holder, first)
    for other in seat.others():
        theirs = await holder.clones.among(left) if (left := other.families()) else {}
        for clone in theirs.values():
            if clone.state == "closed":
                await asyncio.to_thread(other.clear, clone.mission)


def _is_wanted(clone: Clone | None, seat: str) -> bool:
    if not clone or clone.seat != seat:
        return False
    return clone.state == "kept" or not (clone.ended or clone.state == "closed")


async def _give_up(holder: Holder, first: str) -> None:
    if _is_wanted(clone := await holder.clones.get(first), holder.seat.name):
        return
    await holder.let_go(first)
    is_ours = clone and clone.seat == holder.seat.name
    # Its workflow was terminated, and its changes are still to be stored.
    if clone and is_ours and (hold := await holder.resume(clone)):
        await holder.close(hold)
    else:
        await asyncio.to_thread(holder.seat.clear, first)
    if clone and not is_ours:
        log.warning("clone taken over", mission=first)
