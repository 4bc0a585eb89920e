"""The registered hooks, and the notifications that are on their way to each."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple
from uuid import UUID

from remit.definitions.hooks import TEST, Hook
from remit.policies.frozen import Frozen
from remit.store.database import Database
from remit.store.events import by_index

Progress = Literal["pending", "delivered", "failed"]

# A hook is one worker's at a time, so that it gets its notifications in order and one by one.
# A worker that lacks its keys lets others go first, and then says what is missing.
_CLAIM = """
WITH free AS (
    SELECT h.id AS held, d.* FROM hooks h, LATERAL (
        SELECT * FROM deliveries WHERE hook = h.id AND status = 'pending' AND due_at <= now()
        ORDER BY due_at, id LIMIT 1
    ) d
    WHERE held_until <= now()
        AND (variables <@ $2 OR greatest(held_until, d.at) <= now() - interval '3 seconds')
    FOR UPDATE OF h, d SKIP LOCKED
)
UPDATE hooks SET held_until = now() + $1 FROM free WHERE hooks.id = held
RETURNING spec, name, free.id, message, nid, topic, at, status, attempts, error
"""
_SETTLE = """
WITH settled AS (
    UPDATE deliveries SET status = $2, attempts = $3, error = $4,
        due_at = CASE WHEN $5 > interval '0' THEN now() + $5 ELSE due_at END
    WHERE id = $1 AND status = 'pending'
)
UPDATE hooks SET held_until = now() + $6 WHERE id = (SELECT hook FROM deliveries WHERE id = $1)
"""
_LIST = f"""
SELECT d.id, message, name, nid, e.mission, topic, at, status, attempts, error
FROM hooks h, LATERAL (
    SELECT * FROM deliveries WHERE at <= clock_timestamp() AND {{}} AND {by_index("hook", "h.id")}
    LIMIT $1
) d LEFT JOIN events e USING (nid) ORDER BY d.id DESC LIMIT $1
"""


class Delivery(Frozen):
    id: int
    message: UUID
    """The same in every attempt, so that the receiver can tell a repeat."""
    name: str
    """The hook's."""
    nid: int | None
    mission: str | None = None
    topic: str
    at: datetime
    status: Progress
    attempts: int
    error: str
    """Why the last attempt failed, or what it waits for."""


class Settled(NamedTuple):
    status: Progress
    attempts: int
    error: str = ""
    retry_s: float = 0
    """How long until its next attempt."""
    rest_s: float = 0
    """How long until the hook is sent anything."""


class Hooks:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, hook: Hook) -> bool:
        """False if the name is taken."""
        return bool(
            await self._database.fetch(
                "INSERT INTO hooks (name, topics, variables, spec) VALUES ($1, $2, $3, $4)"
                " ON CONFLICT DO NOTHING RETURNING id",
                *(hook.name, list(hook.topics), hook.variables, hook.model_dump_json()),
            )
        )

    async def remove(self, name: str) -> None:
        await self._database.fetch(
            "WITH gone AS (DELETE FROM hooks WHERE name = $1 RETURNING id)"
            " DELETE FROM deliveries USING gone WHERE hook = gone.id",
            name,
        )

    async def all(self) -> list[Hook]:
        rows = await self._database.fetch("SELECT spec FROM hooks ORDER BY name")
        return [Hook.model_validate_json(row[0]) for row in rows]

    async def unsent(self) -> dict[tuple[str, Progress], int]:
        """How many of each hook's are pending, and how many have failed."""
        rows = await self._database.fetch(
            "SELECT name, status, count(*) FROM deliveries JOIN hooks ON hooks.id = hook"
            " WHERE status IN ('pending', 'failed') AND at <= clock_timestamp() GROUP BY 1, 2"
        )
        return {(name, status): count for name, status, count in rows}

    async def send_test(self, name: str) -> int:
        """Ahead of all that waits for the hook. Returns the delivery's id."""
        rows = await self._database.fetch(
            "INSERT INTO deliveries (hook, topic, due_at) SELECT id, $2, 'epoch' FROM hooks"
            " WHERE name = $1 RETURNING id, pg_notify('remit_dispatch', '')",
            *(name, TEST),
        )
        return int(rows[0][0])

    async def claim(self, lease: timedelta, held: Iterable[str]) -> list[tuple[Hook, Delivery]]:
        """The next one that is due for each hook that no worker holds."""
        rows = await self._database.fetch(_CLAIM, lease, list(held))
        return [(Hook.model_validate_json(row["spec"]), Delivery(**row)) for row in rows]

    async def settle(self, delivery: Delivery, settled: Settled) -> None:
        """Lets go of the hook as well."""
        status, attempts, error, retry_s, rest_s = settled
        times = timedelta(seconds=retry_s), timedelta(seconds=rest_s)
        await self._database.fetch(_SETTLE, delivery.id, status, attempts, error, *times)

    async def drop(self, delivery: Delivery) -> None:
        """For one that has nothing left to tell."""
        await self._database.fetch(
            "WITH gone AS (DELETE FROM deliveries WHERE id = $1 RETURNING hook)"
            " UPDATE hooks SET held_until = now() FROM gone WHERE id = hook",
            delivery.id,
        )

    async def delivery(self, number: int) -> Delivery | None:
        return next(iter(await self._read("deliveries.id = $2", 1, number)), None)

    async def latest(
        self, limit: int, name: str | None = None, status: Progress | None = None
    ) -> list[Delivery]:
        given = {key: value for key, value in (("name", name), ("status", status)) if value}
        where = " AND ".join(f"{key} = ${n}" for n, key in enumerate(given, 2))
        return await self._read(where or "true", limit, *given.values())

    async def _read(self, where: str, *args: Any) -> list[Delivery]:
        return [Delivery(**row) for row in await self._database.fetch(_LIST.format(where), *args)]
