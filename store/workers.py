"""Which of a team's workers are up, and what each serves."""

import asyncio
from collections.abc import Callable
from datetime import datetime

from remit.definitions.charter import Pinned
from remit.policies.frozen import Frozen
from remit.store.database import Database

RENEW_S = 5
_LAPSE = f"interval '{4 * RENEW_S} seconds'"


class Presence(Frozen):
    name: str
    version: str
    namespace: str
    seal: str
    queues: tuple[str, ...]
    roots: tuple[str, ...]
    ceiling: Pinned | None
    keys: tuple[str, ...]
    """The names of the variables that it holds."""


class Workers:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def renew(self, presence: Presence) -> None:
        await self._database.fetch(
            "INSERT INTO workers VALUES ($1, $2)"
            " ON CONFLICT (name) DO UPDATE SET presence = $2, seen_at = now()",
            *(presence.name, presence.model_dump_json()),
        )

    async def leave(self, name: str) -> None:
        """Also clears away those that were killed."""
        query = f"DELETE FROM workers WHERE name = $1 OR seen_at < now() - {_LAPSE}"
        await self._database.fetch(query, name)

    async def alive(self) -> list[Presence]:
        query = f"SELECT presence FROM workers WHERE seen_at >= now() - {_LAPSE} ORDER BY name"
        return [Presence.model_validate_json(row[0]) for row in await self._database.fetch(query)]

    async def rival(self, clashes: Callable[[Presence], bool]) -> Presence | None:
        """A worker of which that holds. A killed one is waited out."""
        query = f"SELECT presence, seen_at FROM workers WHERE seen_at >= now() - {_LAPSE}"
        first_seen: dict[str, datetime] = {}
        while True:
            rivals = [
                (other, seen_at)
                for text, seen_at in await self._database.fetch(query)
                if clashes(other := Presence.model_validate_json(text))
            ]
            if not rivals:
                return None
            for other, seen_at in rivals:
                if first_seen.setdefault(other.name, seen_at) != seen_at:
                    return other
            await asyncio.sleep(0.5)
