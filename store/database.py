"""The connection to Postgres, and the schema's numbered migrations."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Self

import asyncpg

_MIGRATIONS = Path(__file__).with_name("migrations")
_MIGRATION_LOCK = 0x72656D6974
_OUTAGES = (
    OSError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.PostgresSystemError,
    asyncpg.TransactionRollbackError,
)


class StoreDown(Exception):
    """Postgres cannot be reached, or cannot write, for now."""


class NewerSchema(Exception):
    """The store was migrated by a later remit."""


class Database:
    def __init__(self, pool: "asyncpg.Pool[asyncpg.Record]") -> None:
        self._pool = pool

    @classmethod
    async def open(cls, url: str, size: int = 2) -> Self:
        """Connects on first use."""
        pool = await asyncpg.create_pool(url, min_size=0, max_size=size, reset=_keep, timeout=10)
        return cls(pool)

    async def close(self) -> None:
        self._pool.terminate()

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Any]:
        try:
            async with self._pool.acquire() as connection:
                yield connection
        except _OUTAGES as error:
            if isinstance(error, ValueError):  # a bad argument, which no retry mends
                raise
            raise StoreDown(f"Postgres is not available: {error}") from error

    async def fetch(self, query: str, *args: Any) -> list[asyncpg.Record]:
        async with self.connection() as connection:
            rows: list[asyncpg.Record] = await connection.fetch(query, *args)
        return rows

    async def migrate(self, directory: Path = _MIGRATIONS) -> None:
        """All or nothing, and safe from several processes at once."""
        files = {int(path.name[:4]): path for path in sorted(directory.glob("*.sql"))}
        async with self.connection() as connection, connection.transaction():
            await connection.execute("SELECT pg_advisory_xact_lock($1)", _MIGRATION_LOCK)
            await connection.execute(
                "CREATE TABLE IF NOT EXISTS migrations"
                " (number integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())"
            )
            done = {row[0] for row in await connection.fetch("SELECT number FROM migrations")}
            if unknown := done - files.keys():
                raise NewerSchema(
                    f"the store has migration {max(unknown)}, which this remit does not know. "
                    "Upgrade remit."
                )
            for number in sorted(files.keys() - done):
                await connection.execute(files[number].read_text(encoding="utf-8"))
                await connection.execute("INSERT INTO migrations VALUES ($1)", number)


def prefix_range(prefix: str) -> tuple[str, str]:
    """Bounds for an index scan over the keys that start with `prefix`."""
    prefix = prefix.encode("ascii", "replace").decode().replace("\0", "?")
    return prefix, prefix + "\x7f"


async def _keep(connection: Any) -> None:
    """No session state is ever set, so the pool's reset would only cost a round trip."""
