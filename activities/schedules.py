"""Turns a tick of a Temporal Schedule into a firing, if the store agrees that one is due."""

import re
from datetime import UTC, datetime

from temporalio import activity

from remit.store.standing import Schedules

_SKEW_S = 60


def temporal_id(key: str) -> str:
    """Of a schedule in Temporal. Each tick's workflow has the same, with its time appended."""
    return f"remit-schedule-{key}"


class Ticks:
    def __init__(self, schedules: Schedules) -> None:
        self._schedules = schedules

    @activity.defn
    async def take_turn(self, _nothing: None) -> float:
        """Returns how long to wait and try again, if Temporal's clock is a little ahead.

        Whoever reaches Temporal can cause a tick, so it is only ever a reason to look.
        """
        named = re.match(temporal_id("([0-9a-f]{12})"), activity.info().workflow_id or "")
        schedule = await self._schedules.get(named[1]) if named else None
        if not schedule or not schedule.next_at:
            return 0.0
        now = datetime.now(UTC)
        if (early := (schedule.next_at - now).total_seconds()) > 0:
            return early if early <= _SKEW_S else 0.0
        # However many times were missed, they make one run.
        await self._schedules.take_turn(schedule, schedule.timetable.after(now))
        return 0.0
