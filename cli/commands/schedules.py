"""`schedule …`."""

import os
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from remit.cli.commands.events import facts_of, pinned_of
from remit.cli.commands.missions import BackendName, Input, Pool, RepoRef, RepoUrl, Variables
from remit.cli.commands.registries import Name, checked_name
from remit.cli.options import Json, Policy, Workspace, group, registered_agents, with_remit
from remit.cli.text import one_line, say, say_json, say_table, tell
from remit.policies.problems import Invalid

if TYPE_CHECKING:
    from remit.cli.client import Remit
    from remit.store.standing import Schedule

app = group("Fire missions by the clock.")


@app.command()
def add(
    name: Name,
    target: Annotated[str, typer.Argument(metavar="AGENT|CHAIN.json")],
    intent: Annotated[str, typer.Argument(metavar="INTENT", help="What it should do.")] = "",
    cron: Annotated[str | None, typer.Option(metavar="LINE", help='Like "30 2 * * 1-5".')] = None,
    every: Annotated[
        str | None, typer.Option("--every", "--interval", metavar="D", help="Such as 15m or 1d.")
    ] = None,
    timezone: Annotated[
        str | None,
        typer.Option("--timezone", "--tz", metavar="ZONE", help="Default: this machine's."),
    ] = None,
    overlap: Annotated[
        Literal["skip", "allow"], typer.Option(help="While its last mission is still open.")
    ] = "skip",
    policy: Policy = None,
    source: Input = None,
    var: Variables = None,
    workspace: Workspace = None,
    repo: RepoUrl = None,
    ref: RepoRef = None,
    pool: Pool = None,
    backend: BackendName = None,
    model: BackendName = None,
    as_json: Json = False,
) -> None:
    """Add a schedule. Its agent or chain, its envelope and its input are pinned as they are now."""
    from remit.cli.orders import Options
    from remit.cli.repos import order_on
    from remit.cli.standing import add_schedule
    from remit.definitions.timetable import Timetable

    checked_name(name)
    zone = _local_zone(needed=cron is not None) if timezone is None else timezone
    Timetable.read(cron, every, zone, datetime.now(UTC))
    given = Options(
        target, intent, policy, False, source, None, var or (), workspace, backend, model, pool
    )
    order = order_on(repo, ref, given, registered_agents())

    async def work(remit: "Remit") -> "Schedule":
        # Read again, so that an interval counts from when the stack is up.
        timetable = Timetable.read(cron, every, zone, datetime.now(UTC))
        return await add_schedule(remit, name, order, timetable, overlap == "allow")

    schedule = with_remit(work)
    chain, envelope = pinned_of(schedule)
    tell(one_line(f"{chain} under envelope {envelope}, {schedule.timetable}"))
    _say_state(schedule, "added", as_json)


@app.command("list")
def list_schedules(as_json: Json = False) -> None:
    """List the schedules, each with its next run and its last outcome."""
    from remit.cli.standing import note_unserved
    from remit.cli.views import when
    from remit.store.firings import Firings
    from remit.store.standing import Schedules
    from remit.worker.dispatch.clock import Clock

    async def describe(
        remit: "Remit", schedule: "Schedule", unserved: str | None
    ) -> tuple[Any, list[str]]:
        firings = Firings(remit.database)
        last, ended = [await firings.last_of(schedule.id, only) for only in (False, True)]
        facts = _facts(schedule) | {"last": last, "last_ended": ended, "unserved": unserved}
        if schedule.next_at and not await Clock(await remit.temporal(), schedule).ticks():
            facts |= {"state": "stalled", "next_run": None}
            tell(f"Temporal has lost or paused it: run `remit schedule resume {schedule.name}`.")
        shown = [each for each in ([last] if last == ended else [last, ended]) if each]
        outcome = "; before, ".join(
            f"{each.mission_status or each.status} {each.mission or ''} ({when(each.at)})"
            for each in shown
        )
        due = _next(schedule) if facts["next_run"] else str(facts["state"])
        due += " (waits for a worker)" * bool(unserved and facts["next_run"])
        row = [schedule.name, str(schedule.timetable), *pinned_of(schedule), due, outcome]
        return facts, [*row, str(schedule.skipped)]

    async def work(remit: "Remit") -> list[tuple[Any, list[str]]]:
        live = await Schedules(remit.database).live()
        unserved = await note_unserved(remit, [each for each in live if each.next_at])
        return [await describe(remit, each, unserved.get(each.queue)) for each in live]

    described = with_remit(work)
    if as_json:
        say_json([facts for facts, _ in described])
    else:
        header = ("NAME", "WHEN", "AGENT", "ENVELOPE", "NEXT", "LAST", "SKIPPED")
        say_table(header, [row for _, row in described], "No schedules.")


@app.command()
def pause(name: Name, as_json: Json = False) -> None:
    """Fire nothing until it is resumed. A mission that is open goes on."""
    _change(name, "paused", as_json)


@app.command()
def resume(name: Name, as_json: Json = False) -> None:
    """Go on from now. The runs that a pause left out are not made up for."""
    _change(name, "resumed", as_json)


@app.command()
def remove(name: Name, as_json: Json = False) -> None:
    """Remove a schedule. A mission that is open goes on."""
    _change(name, "removed", as_json)


def _change(name: str, change: Literal["paused", "resumed", "removed"], as_json: bool) -> None:
    from remit.cli.standing import find_schedule, note_unserved
    from remit.store.standing import Schedules
    from remit.worker.dispatch.clock import Clock

    async def work(remit: "Remit") -> "Schedule":
        schedule, schedules = await find_schedule(remit, name), Schedules(remit.database)
        clock, next_at = Clock(await remit.temporal(), schedule), None
        if change == "resumed":
            await remit.require_match(schedule.queue)
            await note_unserved(remit, [schedule])
            next_at = schedule.timetable.after(datetime.now(UTC))
        # The store has the say, so this holds even if the rest is cut short.
        await schedules.set_next(schedule, next_at)
        await {"paused": clock.pause, "resumed": clock.start, "removed": clock.remove}[change]()
        if change == "removed":
            await schedules.remove(schedule)
        return schedule.model_copy(update={"next_at": next_at})

    _say_state(with_remit(work), change, as_json)


def _say_state(schedule: "Schedule", change: str, as_json: bool) -> None:
    if as_json:
        say_json(_facts(schedule) | ({"state": change} if change == "removed" else {}))
    else:
        due = f": next run {_next(schedule)}" if schedule.next_at else ""
        say(f"{change} {schedule.name}{due}")


def _facts(schedule: "Schedule") -> dict[str, Any]:
    facts = facts_of(schedule)
    overlap = "allow" if schedule.overlap else "skip"
    state = "active" if schedule.next_at else "paused"
    timetable, next_run = facts.pop("timetable"), facts.pop("next_at")
    return {**facts, **timetable, "overlap": overlap, "state": state, "next_run": next_run}


def _next(schedule: "Schedule") -> str:
    from zoneinfo import ZoneInfo

    zone, due = ZoneInfo(schedule.timetable.timezone), schedule.next_at
    return f"{due.astimezone(zone):%Y-%m-%d %H:%M:%S %Z}" if due else ""


def _local_zone(needed: bool) -> str:
    from zoneinfo import available_timezones

    given = os.environ.get("TZ", "").lstrip(":") or "/etc/localtime"
    if given == "/etc/localtime" and not os.path.exists(given):
        return "UTC"
    name = (os.path.realpath(given) if given[0] == "/" else given).rpartition("zoneinfo/")[2]
    if name in available_timezones():
        return name
    if needed:
        raise Invalid("this machine's time zone has no name. Pass one, like --timezone UTC.")
    return "UTC"
