"""Standing orders: the triggers and schedules that fire missions with nobody there."""

import hashlib
import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any, ClassVar, NamedTuple

from remit.definitions.charter import Pinned
from remit.definitions.events import kinds_matching
from remit.definitions.timetable import Timetable
from remit.policies.frozen import Frozen
from remit.store.database import Database
from remit.store.missions import Origin

# A firing that a worker has claimed goes on: its mission may be running already.
_RETIRE = """
WITH retired AS (
    UPDATE standing_orders SET live = false WHERE live AND id = ANY($1)
    RETURNING id, kind
)
UPDATE firings SET status = 'refused', reason = 'its ' || kind || ' was removed first' FROM retired
WHERE standing = retired.id AND status = 'running' AND firings.charter IS NULL
"""
_TRIGGERS = "SELECT spec FROM standing_orders WHERE live AND kind = 'trigger'"
_TRIGGERS_THERE = f"{_TRIGGERS} AND queue = $1 AND workspace = $2 ORDER BY name"
_PUT_TRIGGER = """
INSERT INTO standing_orders (id, kind, queue, workspace, name, charter, variables, spec, listens)
VALUES ($1, 'trigger', $2, $3, $4, $5, $6, $7, $8)
ON CONFLICT (id) DO UPDATE SET live = true, charter = $5, variables = $6, spec = $7, listens = $8
"""
# Of any number of tries for one due time, the first moves `next_at` and the others find it moved.
_TAKE_TURN = """
WITH busy AS (
    SELECT EXISTS (
        SELECT FROM firings WHERE standing = $1 AND status = 'running' AND ($4 OR charter IS NULL)
    ) AS skips
), taken AS (
    UPDATE standing_orders SET next_at = $3, skipped = skipped + skips::integer FROM busy
    WHERE id = $1 AND live AND next_at = $2 RETURNING id, skips
), fired AS (
    INSERT INTO firings (standing) SELECT id FROM taken WHERE NOT skips RETURNING id
)
SELECT pg_notify('remit_dispatch', '') FROM fired
"""


class Place(NamedTuple):
    """A workspace. The same path on another host is another one, as is a URL in another pool."""

    queue: str
    path: str


class Standing(Frozen):
    """What every mission that it fires is given."""

    name: str
    queue: str
    workspace: str
    """A directory, or a repository's URL."""
    ref: str = ""
    chain: Pinned
    envelope: Pinned | None
    charter: str
    """The SHA-256 of its pinned `Charter`."""
    variables: tuple[str, ...]
    """Those whose keys its missions need."""
    origin: Origin


class LiveTrigger(Standing):
    description: str
    listen_for: str
    file: str

    @property
    def id(self) -> str:
        named = f"{self.queue}\0{self.workspace}\0{self.name}"
        return hashlib.sha256(named.encode()).hexdigest()[:32]


class Schedule(Standing):
    id: str
    timetable: Timetable
    overlap: bool
    next_at: datetime | None = None
    """None while it is paused."""
    skipped: int = 0
    """How often it was due while its last mission was still open."""

    changing: ClassVar[set[str]] = {"next_at", "skipped"}


class Triggers:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def live(self, place: Place | None = None) -> list[LiveTrigger]:
        query = _TRIGGERS_THERE if place else f"{_TRIGGERS} ORDER BY queue, workspace, name"
        rows = await self._database.fetch(query, *place or ())
        return [LiveTrigger.model_validate_json(row[0]) for row in rows]

    async def sync(self, place: Place, triggers: Sequence[LiveTrigger]) -> list[LiveTrigger]:
        """Makes these the workspace's triggers, all at once. Returns those that it had."""
        async with self._database.connection() as connection, connection.transaction():
            await connection.execute("SELECT pg_advisory_xact_lock(1, hashtext($1))", place.path)
            rows = await connection.fetch(_TRIGGERS_THERE, *place)
            before = [LiveTrigger.model_validate_json(row[0]) for row in rows]
            for each in triggers:
                listens = kinds_matching(each.listen_for)
                await connection.execute(
                    _PUT_TRIGGER, each.id, *_columns(each), each.model_dump_json(), listens
                )
            gone = {each.id for each in before} - {each.id for each in triggers}
            await connection.execute(_RETIRE, list(gone))
        return before


class Schedules:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, schedule: Schedule, value: Any) -> bool:
        """`value` is the input of each mission. False if the name is taken."""
        spec = schedule.model_dump_json(exclude=Schedule.changing)
        return bool(
            await self._database.fetch(
                "INSERT INTO standing_orders"
                " (id, kind, queue, workspace, name, charter, variables, spec, input, next_at)"
                " VALUES ($1, 'schedule', $2, $3, $4, $5, $6, $7, $8, $9)"
                " ON CONFLICT DO NOTHING RETURNING id",
                *(schedule.id, *_columns(schedule), spec, json.dumps(value), schedule.next_at),
            )
        )

    async def live(self) -> list[Schedule]:
        return await self._read("true ORDER BY name")

    async def get(self, key: str) -> Schedule | None:
        return next(iter(await self._read("id = $1", key)), None)

    async def remove(self, schedule: Schedule) -> None:
        await self._database.fetch(_RETIRE, [schedule.id])

    async def set_next(self, schedule: Schedule, next_at: datetime | None) -> None:
        query = "UPDATE standing_orders SET next_at = $2 WHERE id = $1"
        await self._database.fetch(query, schedule.id, next_at)

    async def take_turn(self, schedule: Schedule, following: datetime) -> None:
        """Queues the firing that was due at its `next_at`, unless that would overlap."""
        await self._database.fetch(
            _TAKE_TURN, schedule.id, schedule.next_at, following, not schedule.overlap
        )

    async def _read(self, where: str, *args: Any) -> list[Schedule]:
        rows = await self._database.fetch(
            "SELECT spec, next_at, skipped FROM standing_orders"
            f" WHERE live AND kind = 'schedule' AND {where}",
            *args,
        )
        return [
            Schedule(**json.loads(spec), next_at=next_at, skipped=skipped)
            for spec, next_at, skipped in rows
        ]


async def standing_variables(database: Database) -> list[str]:
    """The keys that the worker will need with no command there to hand them over."""
    rows = await database.fetch(
        "SELECT unnest(variables) FROM standing_orders WHERE live"
        " UNION SELECT unnest(variables) FROM hooks"
    )
    return [row[0] for row in rows]


def _columns(each: Standing) -> tuple[Any, ...]:
    return each.queue, each.workspace, each.name, each.charter, list(each.variables)
