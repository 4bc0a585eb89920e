"""A row for each time that a trigger or a schedule fires, from its cause to its mission's end."""

import json
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, Literal

from remit.definitions.events import TYPES
from remit.policies.frozen import Frozen
from remit.store.database import Database
from remit.store.events import by_index
from remit.store.missions import Origin

Outcome = Literal["running", "ok", "error", "refused"]

AT_ONCE = 16
"""How many missions of one trigger or schedule are at work. One that waits on an ask is not."""
_LEASE = timedelta(seconds=10)
_CHECK = timedelta(minutes=5)

# Every worker sees the same oldest few as those that may run, so the limit needs no lock.
# Only a worker of the firing's queue is sure to have the namespace and the codec key for it.
_CLAIM = f"""
WITH served AS (
    SELECT id FROM standing_orders WHERE queue = ANY ($3)
), due AS (
    SELECT id FROM firings WHERE status = 'running' AND due_at <= now() AND id = ANY (ARRAY(
        SELECT oldest.id FROM served s, LATERAL (
            SELECT id FROM firings WHERE status = 'running' AND open_asks = 0
                AND {by_index("standing", "s.id", way="ASC")} LIMIT {AT_ONCE}
        ) oldest
        UNION ALL (
            SELECT id FROM firings WHERE status = 'running' AND open_asks <> 0 AND due_at <= now()
                AND standing = ANY (ARRAY(SELECT id FROM served))
            ORDER BY due_at LIMIT {AT_ONCE}
        )
    ))
    ORDER BY id LIMIT $1 FOR UPDATE SKIP LOCKED
)
UPDATE firings f SET due_at = now() + $2, charter = coalesce(f.charter, s.charter)
FROM due, standing_orders s WHERE f.id = due.id AND s.id = f.standing
RETURNING f.id, f.nid, f.mission, f.charter, f.launched, s.spec, s.input
"""
_LIST = """
SELECT f.id, s.kind, s.name, s.workspace, f.nid, e.kind AS type, e.mission AS subject, f.at,
    f.status, f.reason, m.id AS mission, m.status AS mission_status
FROM ({}) f JOIN standing_orders s ON s.id = f.standing
LEFT JOIN events e USING (nid) LEFT JOIN missions m ON m.id = f.mission ORDER BY f.id DESC
"""


class Claim(Frozen):
    """A firing that is this worker's to launch or to check on, until its lease runs out."""

    id: int
    nid: int | None
    mission: str
    charter: str
    launched: bool
    origin: Origin
    input: Any
    """A schedule's."""


class Firing(Frozen):
    id: int
    kind: Literal["trigger", "schedule"]
    name: str
    workspace: str
    nid: int | None
    type: str | None
    subject: str | None
    """The mission that caused the event."""
    at: datetime
    status: Outcome
    reason: str
    mission: str | None
    """The mission that it fired. None while it waits its turn, or if it was refused."""
    mission_status: str | None


class Firings:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def claim(self, queues: Sequence[str], limit: int) -> list[Claim]:
        return [
            Claim.model_validate(
                json.loads(row["spec"]) | {**row, "input": json.loads(row["input"] or "null")}
            )
            for row in await self._database.fetch(_CLAIM, limit, _LEASE, queues)
        ]

    async def launched(self, claim: Claim) -> None:
        """It is claimed again now and then, in case its workflow was terminated."""
        query = "UPDATE firings SET launched = true, due_at = now() + $2 WHERE id = $1"
        await self._database.fetch(query, claim.id, _CHECK)

    async def fail(self, claim: Claim, reason: str) -> None:
        await self._database.fetch(
            "UPDATE firings SET status = 'error', reason = $2 WHERE id = $1 AND status = 'running'",
            *(claim.id, reason.replace("\0", "")),
        )

    async def is_launching(self, mission: str) -> bool:
        """Whether a worker has yet to start that mission's workflow, however long that takes."""
        query = "SELECT FROM firings WHERE mission = $1 AND status = 'running' AND NOT launched"
        return bool(await self._database.fetch(query, mission))

    async def latest(
        self, limit: int, name: str | None = None, status: Outcome | None = None
    ) -> list[Firing]:
        where, args = ("status = $2", [status]) if status else ("true", [])
        order = "ORDER BY id DESC LIMIT $1"
        if name is None:
            return await self._read(f"SELECT * FROM firings WHERE {where} {order}", limit, *args)
        each = f"SELECT * FROM firings WHERE {where} AND {by_index('standing', 's.id')} LIMIT $1"
        query = (
            f"SELECT f.* FROM standing_orders s, LATERAL ({each}) f WHERE name = ${len(args) + 2}"
        )
        return await self._read(f"{query} {order}", limit, *args, name)

    async def last_of(self, standing: str, ended: bool = False) -> Firing | None:
        query = (
            "SELECT * FROM firings WHERE NOT ($2 AND status = 'running')"
            f" AND {by_index('standing', '$1')} LIMIT 1"
        )
        return next(iter(await self._read(query, standing, ended)), None)

    async def _read(self, firings: str, *args: Any) -> list[Firing]:
        rows = await self._database.fetch(_LIST.format(firings), *args)
        return [Firing.model_validate({**row, "type": TYPES.get(row["type"])}) for row in rows]
