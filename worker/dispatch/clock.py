"""A schedule's counterpart in Temporal, which ticks at least whenever it is due."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim
from temporalio import client as temporal
from temporalio.client import Client, ScheduleCalendarSpec, ScheduleIntervalSpec, ScheduleRange

from remit.activities.schedules import temporal_id
from remit.definitions.timetable import Timetable
from remit.store.standing import Schedule
from remit.worker.gone import UnlessGone
from remit.workflows.schedule import TICK_WORKFLOW

_LAST_DAYS = range(26, 32)
_DAY = timedelta(days=1)


class Clock:
    def __init__(self, client: Client, schedule: Schedule) -> None:
        self._client, self._schedule = client, schedule
        self._handle = client.get_schedule_handle(temporal_id(schedule.id))

    async def start(self) -> None:
        """Anew, so that nothing is left of a pause or of an edit made in Temporal."""
        await self.remove()
        schedule, name = self._schedule, self._handle.id
        tick = temporal.ScheduleActionStartWorkflow(
            TICK_WORKFLOW, id=name, task_queue=schedule.queue
        )
        # A tick is over at once, and overlap is judged by missions. One tick after an outage
        # is enough to catch up; a cron line's last may be a year old.
        every_s = schedule.timetable.every_s
        policy = temporal.SchedulePolicy(
            overlap=temporal.ScheduleOverlapPolicy.BUFFER_ONE,
            catchup_window=timedelta(seconds=every_s + 60 if every_s else 366 * 86400),
        )
        state = temporal.ScheduleState(note=f"remit schedule {schedule.name}")
        with suppress(temporal.ScheduleAlreadyRunningError):
            await self._client.create_schedule(
                name,
                temporal.Schedule(tick, spec_of(schedule.timetable), policy, state),
                trigger_immediately=True,  # it may have come due since the store was told
            )

    async def pause(self) -> None:
        with UnlessGone():
            await self._handle.pause(note=f"remit schedule {self._schedule.name}, paused")

    async def remove(self) -> None:
        with UnlessGone():
            await self._handle.delete()

    async def ticks(self) -> bool:
        with UnlessGone():
            return not (await self._handle.describe()).schedule.state.paused
        return False


def spec_of(timetable: Timetable) -> temporal.ScheduleSpec:
    if timetable.every_s:
        every = timedelta(seconds=timetable.every_s)
        return temporal.ScheduleSpec(intervals=_repeated([timetable.start], every))
    return temporal.ScheduleSpec(
        calendars=list(_calendars(timetable)),
        intervals=_repeated(_as_clocks_change(timetable), _DAY),
        time_zone_name=timetable.timezone,
    )


def _repeated(moments: Iterable[datetime], every: timedelta) -> list[ScheduleIntervalSpec]:
    """Temporal counts an interval from 1970, in no time zone."""
    offsets = {timedelta(seconds=moment.timestamp()) % every for moment in moments}
    return [ScheduleIntervalSpec(every, offset) for offset in sorted(offsets)]


def _calendars(timetable: Timetable) -> Iterator[ScheduleCalendarSpec]:
    """Temporal reads a cron line its own way, so it is given the times. A tick too many is idle."""
    line = CronSim(timetable.cron, timetable.start)
    days = [day for each in line.days for day in ([each] if each > 0 else _LAST_DAYS)]
    weekdays = [(each if isinstance(each, int) else each[0]) % 7 for each in line.weekdays]
    both = [(days, weekdays)]
    either = [(days, list(range(7))), (list(range(1, 32)), weekdays)]
    for month_days, week_days in both if line.day_and else either:
        yield ScheduleCalendarSpec(
            minute=_ranges(line.minutes),
            hour=_ranges(line.hours),
            day_of_month=_ranges(month_days),
            month=_ranges(line.months),
            day_of_week=_ranges(week_days),
        )


def _as_clocks_change(timetable: Timetable) -> Iterator[datetime]:
    """When its times of day fall due, as the clocks jump or repeat an hour in the coming years.

    Temporal's calendars miss a time that is skipped, and in some zones the first pass of one that
    is repeated.
    """
    zone, hour = ZoneInfo(timetable.timezone), timedelta(hours=1)
    daily = timetable.model_copy(update={"cron": " ".join([*timetable.cron.split()[:2], *"***"])})
    for moment in (timetable.start + n * hour for n in range(2 * 366 * 24)):
        before, after = (each.astimezone(zone).utcoffset() for each in (moment, moment + hour))
        if before is not None and after is not None and (shift := abs(after - before)):
            due = moment - shift
            while (due := daily.after(due)) <= moment + hour + shift:
                yield due


def _ranges(values: Iterable[int]) -> list[ScheduleRange]:
    return [ScheduleRange(value) for value in sorted(set(values))]
