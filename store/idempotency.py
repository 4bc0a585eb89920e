"""Which mission each idempotency key stands for."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from remit.policies.frozen import Frozen
from remit.store.database import Database


class Claim(Frozen):
    mission: str
    digests: dict[str, str]
    """Of each part of the order that fired it."""


class IdempotencyKeys:
    def __init__(self, database: Database) -> None:
        self._database = database

    @asynccontextmanager
    async def held(self, key: str) -> AsyncIterator[Claim | None]:
        """One firing at a time holds a key. One that dies or falls silent lets go of it."""
        async with self._database.connection() as connection, connection.transaction():
            await connection.execute("SET LOCAL idle_in_transaction_session_timeout = '2min'")
            await connection.execute("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", key)
            query = "SELECT mission, digests FROM idempotency_keys WHERE sha256 = $1"
            row = await connection.fetchrow(query, key)
            yield row and Claim(mission=row[0], digests=json.loads(row[1]))

    async def claim(self, key: str, claim: Claim) -> None:
        """Committed at once, so that no mission can start without its key knowing of it."""
        await self._database.fetch(
            "INSERT INTO idempotency_keys VALUES ($1, $2, $3) ON CONFLICT (sha256)"
            " DO UPDATE SET mission = excluded.mission, digests = excluded.digests",
            *(key, claim.mission, json.dumps(claim.digests)),
        )
