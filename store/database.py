"""The connection to Postgres, and the schema's numbered migrations."""

import socket
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Any, Self

import asyncpg

from remit.policies.problems import Invalid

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
    # A password that is being changed, and a primary that has become a standby.
    asyncpg.InvalidAuthorizationSpecificationError,
    asyncpg.InvalidCatalogNameError,
    asyncpg.ReadOnlySQLTransactionError,
)
_SILENCE_S = 10


class StoreDown(Exception):
    """Postgres cannot be reached, or cannot write, for now."""


class NewerSchema(Invalid):
    """The store was migrated by a later remit."""


class Database:
    def __init__(self, pool: "asyncpg.Pool[asyncpg.Record]", checked: bool = True) -> None:
        self._pool, self._checked = pool, checked

    @classmethod
    async def open(cls, url: str, size: int = 2, shared: bool = False) -> Self:
        """Connects on first use. A `shared` store's schema is checked then, or made if it has none.

        Only a worker upgrades one, or a newer laptop would lock the team's workers out.
        """
        pool = await asyncpg.create_pool(
            url, min_size=0, max_size=size, init=_notice_silence, reset=_keep, timeout=_SILENCE_S
        )
        return cls(pool, checked=not shared)

    async def close(self) -> None:
        self._pool.terminate()

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Any]:
        try:
            async with self._pool.acquire() as connection:
                if not self._checked:
                    await _check_schema(connection)
                    self._checked = True
                yield connection
        except _OUTAGES as error:
            if isinstance(error, ValueError):  # a bad argument, which no retry mends
                raise
            raise StoreDown(f"Postgres is not available: {str(error) or 'no answer'}") from error

    async def fetch(self, query: str, *args: Any) -> list[asyncpg.Record]:
        async with self.connection() as connection:
            rows: list[asyncpg.Record] = await connection.fetch(query, *args)
        return rows

    async def migrate(self, directory: Path = _MIGRATIONS) -> None:
        """All or nothing, and safe from several processes at once."""
        async with self.connection() as connection:
            await _migrate(connection, _numbered(directory))


class Absent(Database):
    """For a client that has Temporal alone."""

    def __init__(self, why: str) -> None:
        self._why = why

    async def close(self) -> None:
        pass

    def connection(self) -> AbstractAsyncContextManager[Any]:  # type: ignore[override]
        raise Invalid(self._why)


def prefix_range(prefix: str) -> tuple[str, str]:
    """Bounds for an index scan over the keys that start with `prefix`."""
    prefix = prefix.encode("ascii", "replace").decode().replace("\0", "?")
    return prefix, prefix + "\x7f"


async def _keep(connection: Any) -> None:
    """No use leaves session state behind, so the pool's reset would only cost a round trip."""


async def _notice_silence(connection: Any) -> None:
    """Across a partition TCP waits for hours, and the server holds this client's locks as long."""
    link = connection._transport.get_extra_info("socket")
    if link.family == socket.AF_UNIX or not hasattr(socket, "TCP_USER_TIMEOUT"):
        return
    link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _SILENCE_S)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 2)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _SILENCE_S * 1000)
    await connection.execute(
        f"SET tcp_keepalives_idle = {_SILENCE_S}; SET tcp_keepalives_interval = 2;"
        f" SET tcp_user_timeout = {_SILENCE_S * 1000}"
    )


def _numbered(directory: Path) -> dict[int, Path]:
    return {int(path.name[:4]): path for path in sorted(directory.glob("*.sql"))}


async def _applied(connection: Any, files: dict[int, Path]) -> set[int]:
    done = {row[0] for row in await connection.fetch("SELECT number FROM migrations")}
    if unknown := done - files.keys():
        raise NewerSchema(
            f"the store has migration {max(unknown)}, which this remit does not know. "
            "Upgrade remit."
        )
    return done


async def _migrate(connection: Any, files: dict[int, Path]) -> None:
    try:
        async with connection.transaction():
            await connection.execute("SELECT pg_advisory_xact_lock($1)", _MIGRATION_LOCK)
            await connection.execute(
                "CREATE TABLE IF NOT EXISTS migrations"
                " (number integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())"
            )
            for number in sorted(files.keys() - await _applied(connection, files)):
                await connection.execute(files[number].read_text(encoding="utf-8"))
                await connection.execute("INSERT INTO migrations VALUES ($1)", number)
    except (asyncpg.InsufficientPrivilegeError, asyncpg.DuplicateTableError) as error:
        raise Invalid(
            f"remit cannot make its tables: {error}. Give its role a database of its own."
        ) from None


async def _check_schema(connection: Any) -> None:
    files = _numbered(_MIGRATIONS)
    try:
        done = await _applied(connection, files)
    except asyncpg.UndefinedTableError:
        await _migrate(connection, files)
        return
    if missing := files.keys() - done:
        raise Invalid(
            f"the store lacks migration {min(missing)}: the team's workers run an older remit. "
            "Upgrade them first, or install their version."
        )
