"""The registered model backends, MCP servers and external agents."""

from typing import Generic, TypeVar

from remit.definitions.external import ExternalAgent
from remit.definitions.servers import Backend, McpServer
from remit.store.database import Database

R = TypeVar("R", Backend, McpServer, ExternalAgent)
_KINDS = {Backend: "backend", McpServer: "mcp", ExternalAgent: "agent"}


class Registry(Generic[R]):
    def __init__(self, database: Database, model: type[R]) -> None:
        self._database = database
        self._model: type[R] = model
        self._kind = _KINDS[model]

    async def add(self, entry: R) -> bool:
        """False if the name is taken."""
        return bool(
            await self._database.fetch(
                "INSERT INTO registry VALUES ($1, $2, $3) ON CONFLICT DO NOTHING RETURNING name",
                *(self._kind, entry.name, entry.model_dump_json()),
            )
        )

    async def replace(self, old: R, new: R) -> bool:
        """False if the entry is no longer `old`."""
        async with self._database.connection() as connection, connection.transaction():
            where, key = "WHERE kind = $1 AND name = $2", (self._kind, old.name)
            spec = await connection.fetchval(f"SELECT spec FROM registry {where} FOR UPDATE", *key)
            if spec is None or self._model.model_validate_json(spec) != old:
                return False
            await connection.execute(
                f"UPDATE registry SET spec = $3 {where}", *key, new.model_dump_json()
            )
            return True

    async def remove(self, name: str) -> None:
        query = "DELETE FROM registry WHERE kind = $1 AND name = $2"
        await self._database.fetch(query, self._kind, name)

    async def all(self) -> list[R]:
        query = "SELECT spec FROM registry WHERE kind = $1 ORDER BY name"
        rows = await self._database.fetch(query, self._kind)
        return [self._model.model_validate_json(row[0]) for row in rows]
