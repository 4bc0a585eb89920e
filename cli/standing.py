"""Pins what a trigger or a schedule is to fire, and makes it live."""

import secrets
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from remit.cli.charters import draw_up, variables_needed
from remit.cli.client import Remit, whoami
from remit.cli.orders import Order
from remit.cli.text import one_line, shortened, tell
from remit.definitions.timetable import Timetable
from remit.definitions.triggers import Resolved
from remit.policies.problems import Invalid, suggest
from remit.store.missions import Card, Origin, sha256
from remit.store.standing import LiveTrigger, Place, Schedule, Schedules, Standing, Triggers

# Each mission gets its own time. Without one, the same files make the same charter.
_UNFIRED = datetime.fromtimestamp(0, UTC)


class Synced(NamedTuple):
    trigger: LiveTrigger
    change: str


async def sync(
    remit: Remit, place: Place, wanted: Sequence[tuple[Resolved, Order]]
) -> list[Synced]:
    triggers = []
    for (trigger, document, *_), order in wanted:
        pinned = await _pin(remit, order, "trigger", trigger.name)
        told = {"description": trigger.description, "listen_for": trigger.listen_for.type}
        triggers.append(LiveTrigger(**pinned, **told, file=document.source))
    before = {each.name: each for each in await Triggers(remit.database).sync(place, triggers)}
    await note_unserved(remit, triggers)
    synced = []
    for each in triggers:
        old = before.pop(each.name, None)
        synced.append(Synced(each, "unchanged" if old == each else "changed" if old else "added"))
    return [*synced, *(Synced(each, "retired") for each in before.values())]


async def add_schedule(
    remit: Remit, name: str, order: Order, timetable: Timetable, overlap: bool
) -> Schedule:
    from remit.worker.dispatch.clock import Clock

    await remit.require_match(remit.queue(order.options.pool))
    schedule = Schedule(
        **await _pin(remit, order, "schedule", name),
        id=secrets.token_hex(6),
        timetable=timetable,
        overlap=overlap,
        next_at=timetable.after(datetime.now(UTC)),
    )
    schedules, clock = Schedules(remit.database), Clock(await remit.temporal(), schedule)
    if not await schedules.add(schedule, order.input):
        raise Invalid(f'"{name}" is taken. Run `remit schedule remove {name}` first.')
    try:
        await clock.start()
    except BaseException:
        await schedules.remove(schedule)
        raise
    await note_unserved(remit, [schedule])
    return schedule


async def note_unserved(remit: Remit, orders: Sequence[Standing]) -> dict[str, str]:
    """Tells which of them cannot fire for want of a worker. Returns why, by queue."""
    unserved = {}
    for queue in dict.fromkeys(each.queue for each in orders):
        if why := await remit.why_unserved(queue):
            unserved[queue] = why
            names = ", ".join(each.name for each in orders if each.queue == queue)
            tell(one_line(f"{shortened(names, 200)}: {why}"))
    return unserved


async def find_schedule(remit: Remit, name: str) -> Schedule:
    known = {schedule.name: schedule for schedule in await Schedules(remit.database).live()}
    if name not in known:
        hint = suggest(name, known) or " See `remit schedule list`."
        raise Invalid(f'there is no schedule "{name[:80]}".{hint}')
    return known[name]


async def _pin(remit: Remit, order: Order, kind: str, name: str) -> dict[str, Any]:
    """Pins its charter. Returns the fields of its `Standing`."""
    charter, missing_key = await draw_up(remit, order)
    body = charter.model_copy(update={"fired_at": _UNFIRED}).model_dump_json().encode()
    await remit.missions.pin([body])
    for warning in order.warnings:
        tell(one_line(warning))
    if missing_key:
        tell(f"{missing_key} is not set. Its missions wait until you export it and run `remit up`.")
    origin = Origin(intent=shortened(order.intent, 1000), fired_by=f"{whoami()} ({kind} {name})")
    card = Card.of(charter, origin)
    return {
        "name": name,
        "queue": charter.queue,
        "workspace": card.workspace,
        "ref": card.ref,
        "chain": charter.chain,
        "envelope": charter.envelope,
        "charter": sha256(body),
        "variables": sorted(set(variables_needed(charter))),
        "origin": origin,
    }
