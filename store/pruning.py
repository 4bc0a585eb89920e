"""Deletes missions that ended long ago, a whole family at a time, and what only they used."""

from collections.abc import AsyncIterator
from datetime import datetime
from typing import Any

from remit.policies.frozen import Frozen
from remit.store.database import Database
from remit.store.reviews import UNDECIDED

_FAMILIES_AT_ONCE = 200
# Those of the other tables follow the mission's row by their foreign keys.
_ROWS_OF_A_MISSION = ("ledger", "items", "seen_files", "idempotency_keys")

# A family goes only when none of it is open, recent, under review or awaited by a trigger.
_FAMILIES = """
SELECT first.id, array(SELECT id FROM missions WHERE id = first.id OR family = first.id)
FROM missions first
WHERE first.id > $2 AND first.family IS NULL AND first.ended_at < $1 AND NOT EXISTS (
    SELECT FROM missions m WHERE (m.id = first.id OR m.family = first.id) AND (
        m.status = 'open' OR m.ended_at >= $1
        OR EXISTS (SELECT FROM reviews WHERE mission = m.id AND state = ANY ($4))
        OR EXISTS (SELECT FROM awaited_missions WHERE mission = m.id)
    )
)
ORDER BY first.id LIMIT $3
"""
_SIZE = """
SELECT (SELECT count(*) FROM ledger WHERE mission = ANY ($1)),
    (SELECT coalesce(sum(octet_length(body)), 0) FROM (
        SELECT body FROM items WHERE mission = ANY ($1)
        UNION ALL SELECT body FROM clone_files WHERE mission = ANY ($1)
        UNION ALL SELECT patch FROM clones WHERE mission = ANY ($1)
        UNION ALL SELECT patch FROM reviews WHERE mission = ANY ($1)
    ) bodies)
"""
# What has no mission to go with: a schedule's firing that started none, and a test notification.
_STRAYS = """
WITH tried AS (DELETE FROM deliveries WHERE nid IS NULL AND status <> 'pending' AND at < $1)
DELETE FROM firings f WHERE nid IS NULL AND status <> 'running' AND at < $1
    AND NOT EXISTS (SELECT FROM missions WHERE id = f.mission)
"""
# It holds a schedule's input, and stays only as the name of its firings.
_RETIRED = """
DELETE FROM standing_orders s
WHERE NOT live AND NOT EXISTS (SELECT FROM firings WHERE standing = s.id)
"""
# A charter names its files by their SHA-256, a roster names more, and a notice names a ceiling.
_UNUSED_PINS = r"""
WITH RECURSIVE used (sha256) AS (
    SELECT charter FROM missions
    UNION SELECT charter FROM standing_charters
    UNION SELECT sha256 FROM pins WHERE pinned_at > now() - interval '1 hour'
    UNION SELECT substring(data::text FROM '"sha256": "([0-9a-f]{64})"') FROM ledger
        WHERE kind NOT IN ('model', 'call', 'result') AND kind = 'notice'
    UNION SELECT named[1] FROM used JOIN pins USING (sha256),
        regexp_matches(encode(body, 'escape'), '"([0-9a-f]{64})"', 'g') named
)
SELECT sha256 FROM pins EXCEPT SELECT sha256 FROM used
"""
_DELETE_PINS = """
WITH gone AS (
    DELETE FROM pins WHERE sha256 IN (
        SELECT sha256 FROM pins WHERE sha256 = ANY ($1) AND pinned_at <= now() - interval '1 hour'
        FOR UPDATE SKIP LOCKED
    ) RETURNING 1
) SELECT count(*) FROM gone
"""


class Batch(Frozen):
    missions: tuple[str, ...]
    entries: int
    bytes: int
    """Of transcripts, patches and snapshots."""


class Pruning:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def batches(self, ended_before: datetime, delete: bool) -> AsyncIterator[Batch]:
        """Each is one transaction, so an interruption leaves every mission whole or gone."""
        after = ""
        while True:
            async with self._database.connection() as connection, connection.transaction():
                families = await connection.fetch(
                    _FAMILIES, ended_before, after, _FAMILIES_AT_ONCE, ["working", *UNDECIDED]
                )
                if not families:
                    return
                after = families[-1][0]
                missions = [mission for _, members in families for mission in members]
                entries, size = await connection.fetchrow(_SIZE, missions)
                if delete:
                    await _delete(connection, missions)
            yield Batch(missions=tuple(missions), entries=entries, bytes=size)

    async def sweep(self, before: datetime) -> None:
        """What triggers, schedules and hooks left behind."""
        await self._database.fetch(_STRAYS, before)
        await self._database.fetch(_RETIRED)

    async def free_pins(self) -> int:
        """Those that no mission, trigger or schedule names. Returns how many."""
        unused = [row[0] for row in await self._database.fetch(_UNUSED_PINS)]
        freed = 0
        for start in range(0, len(unused), 1000):
            freed += (await self._database.fetch(_DELETE_PINS, unused[start : start + 1000]))[0][0]
        return freed


async def _delete(connection: Any, missions: list[str]) -> None:
    # The row goes first: a late entry waits for it, and then has no mission to join.
    await connection.execute("DELETE FROM missions WHERE id = ANY ($1)", missions)
    for table in _ROWS_OF_A_MISSION:
        await connection.execute(f"DELETE FROM {table} WHERE mission = ANY ($1)", missions)
