"""Who holds each cloned workspace, and the snapshot from which another worker can take over."""

import os
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from typing import Any, Literal, NamedTuple

from pydantic import Field

from remit.policies.frozen import Frozen
from remit.store.database import Database

RENEW_S = 3
LEASE_S = 5 * RENEW_S

State = Literal["cloning", "working", "closed", "kept"]
"""`kept`: no patch could be stored, so the clone stays on its worker."""

_READ = """
SELECT c.mission, c.seat, c.epoch, c.commit, c.state, c.lapse, m.status <> 'open' AS ended,
    coalesce(extract(epoch FROM now() - s.seen_at)::float, 'infinity') AS silent_s
FROM clones c JOIN missions m ON m.id = c.mission LEFT JOIN seats s ON s.name = c.seat
WHERE c.mission = ANY ($1)
"""
_SAVE = """
INSERT INTO clone_files VALUES ($1, sha256($2), $2, $3, $4, $5) ON CONFLICT (mission, path_sha256)
DO UPDATE SET mode = excluded.mode, modified_ns = excluded.modified_ns, body = excluded.body
"""
_DROP = "DELETE FROM clone_files WHERE mission = $1 AND path_sha256 = sha256($2)"


class Superseded(Exception):
    """Another worker has taken the clone over."""


class Clone(Frozen):
    mission: str
    seat: str
    epoch: int
    commit: str = Field(pattern="^[0-9a-f]*$")
    state: State
    lapse: str
    """Why the snapshot is behind the workspace, if it is."""
    ended: bool
    silent_s: float
    """Since its holder was last heard of."""


class Saved(NamedTuple):
    path: str
    mode: int = 0
    """As `stat` gives it. Zero for a path that was deleted."""
    modified_ns: int = 0
    body: bytes = b""
    """A link's is its target."""


class Writing:
    """A transaction that no takeover can come between."""

    def __init__(self, connection: Any, mission: str) -> None:
        self.connection, self._mission = connection, mission

    async def save(self, files: Sequence[Saved], dropped: Collection[str]) -> None:
        if files:
            rows = ((self._mission, os.fsencode(path), *rest) for path, *rest in files)
            await self.connection.executemany(_SAVE, rows)
        if dropped:
            paths = ((self._mission, os.fsencode(path)) for path in dropped)
            await self.connection.executemany(_DROP, paths)

    async def set(self, column: Literal["commit", "state", "lapse", "patch"], value: Any) -> None:
        query = f"UPDATE clones SET {column} = $2 WHERE mission = $1"
        await self.connection.execute(query, self._mission, value)


class Clones:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def renew(self, seat: str) -> None:
        query = "INSERT INTO seats VALUES ($1) ON CONFLICT (name) DO UPDATE SET seen_at = now()"
        await self._database.fetch(query, seat)

    async def claim(self, mission: str, seat: str, epoch: int = 0) -> None:
        """Takes it from the holder of `epoch`, or from nobody. Of two who try, one gets it.

        Nobody does while the holder has the only copy.
        """
        await self.renew(seat)
        await self._database.fetch(
            "INSERT INTO clones (mission, seat) VALUES ($1, $2) ON CONFLICT (mission)"
            " DO UPDATE SET seat = $2, epoch = $3 + 1"
            " WHERE clones.epoch = $3 AND clones.lapse = ''",
            *(mission, seat, epoch),
        )

    async def get(self, mission: str) -> Clone | None:
        return (await self.among([mission])).get(mission)

    async def among(self, missions: Collection[str]) -> dict[str, Clone]:
        rows = await self._database.fetch(_READ, list(missions))
        return {row["mission"]: Clone(**row) for row in rows}

    @asynccontextmanager
    async def writing(self, mission: str, epoch: int) -> AsyncIterator[Writing]:
        """Raises `Superseded` unless `epoch` is the present one."""
        query = "SELECT true FROM clones WHERE mission = $1 AND epoch = $2 FOR NO KEY UPDATE"
        async with self._database.connection() as connection, connection.transaction():
            # A worker that freezes here must not hold up its successor.
            await connection.execute(
                f"SET LOCAL idle_in_transaction_session_timeout = '{LEASE_S}s'"
            )
            if not await connection.fetchval(query, mission, epoch):
                raise Superseded(f"another worker has taken over the clone of mission {mission}")
            yield Writing(connection, mission)

    async def snapshot(self, mission: str) -> list[Saved]:
        query = "SELECT path, mode, modified_ns, body FROM clone_files WHERE mission = $1"
        rows = await self._database.fetch(query, mission)
        return [Saved(os.fsdecode(path), *rest) for path, *rest in rows]

    async def paths(self, mission: str) -> list[str]:
        query = "SELECT path FROM clone_files WHERE mission = $1"
        return [os.fsdecode(row[0]) for row in await self._database.fetch(query, mission)]

    async def patch(self, mission: str) -> bytes | None:
        rows = await self._database.fetch("SELECT patch FROM clones WHERE mission = $1", mission)
        return rows[0][0] if rows else None
