"""When a schedule is due: a cron line in a time zone, or an interval."""

from datetime import UTC, datetime, timedelta
from typing import Self
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from remit.policies.durations import format_duration, parse_duration
from remit.policies.frozen import Frozen
from remit.policies.problems import Invalid

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_FORM = 'Write minute, hour, day, month and weekday, like "30 2 * * mon-fri".'


class Timetable(Frozen):
    cron: str = ""
    every_s: int = 0
    timezone: str = "UTC"
    start: datetime
    """An interval counts from here."""

    @classmethod
    def read(cls, cron: str | None, every: str | None, zone: str, now: datetime) -> Self:
        """As typed. Raises `Invalid`."""
        if (cron is None) == (every is None):
            raise Invalid('say when, with either --cron "30 2 * * *" or --every 1h.')
        return cls(
            cron="" if cron is None else _cron(cron, now),
            every_s=0 if every is None else _interval(every),
            timezone=_zone(zone),
            start=now.replace(microsecond=0),
        )

    def after(self, moment: datetime) -> datetime:
        """The first time that it is due after `moment`."""
        if self.every_s:
            step = timedelta(seconds=self.every_s)
            return self.start + step * (max((moment - self.start) // step, 0) + 1)
        # In an hour that the clocks repeat, the next time on the dial may lie in the past.
        times = CronSim(self.cron, moment.astimezone(ZoneInfo(self.timezone)))
        return next(due for time in times if (due := time.astimezone(UTC)) > moment)

    def __str__(self) -> str:
        if self.every_s:
            return f"every {format_duration(self.every_s)}"
        return f"{self.cron} ({self.timezone})"


def _cron(typed: str, now: datetime) -> str:
    line = _NICKNAMES.get(typed.strip().lower(), " ".join(typed.split()))
    if len(line) > 1000 or len(line.split()) != 5:
        raise Invalid(f'--cron: "{typed[:80]}" is not five fields. {_FORM}')
    try:
        next(CronSim(line, now))
    except CronSimError as error:
        raise Invalid(f'--cron: {str(error).lower()} in "{line[:80]}". {_FORM}') from None
    except (AssertionError, TypeError):  # how the library meets a step after `#` or `L`
        raise Invalid(f'--cron: bad step in "{line[:80]}". {_FORM}') from None
    except StopIteration:
        raise Invalid(f'--cron: no day ever matches "{line[:80]}". {_FORM}') from None
    return line


def _interval(typed: str) -> int:
    try:
        seconds = parse_duration(typed)
    except ValueError as error:
        raise Invalid(f"--every: {error}.") from None
    if seconds < 1 or seconds % 1:
        raise Invalid(f'--every: "{typed[:80]}" is too fine. Give whole seconds, 1s or more.')
    return int(seconds)


def _zone(typed: str) -> str:
    from difflib import get_close_matches

    known = {name.lower(): name for name in available_timezones() - {"localtime"} | {"UTC"}}
    if (wanted := typed.strip().lower()) in known:
        return known[wanted]
    cities = [name for name in sorted(known) if name.endswith(f"/{wanted.replace(' ', '_')}")]
    near = cities or get_close_matches(wanted[:100], known, n=1)
    fix = f'Did you mean "{known[near[0]]}"?' if near else "Write it like Europe/Berlin or UTC."
    raise Invalid(f'--timezone: unknown time zone "{typed[:80]}". {fix}')
