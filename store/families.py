"""A mission and its descendants, who spend from one budget."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from remit.policies.compute import Spend
from remit.store.database import Database

T = TypeVar("T")

_MEMBERS = "SELECT id, ancestors, status, spend FROM missions WHERE id = $1 OR family = $1"


class Member(NamedTuple):
    id: str
    ancestors: list[str]
    status: str
    spend: Spend


class Families:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def members(self, first: str) -> list[Member]:
        return [_member(*row) for row in await self._database.fetch(_MEMBERS, first)]

    async def reserve(
        self, first: str, mission: str, spend: Spend, objection: Callable[[list[Member]], T | None]
    ) -> T | None:
        """Unless there is an objection, the others see `spend` from now on. One at a time."""
        async with self._database.connection() as connection, connection.transaction():
            await connection.execute("SELECT pg_advisory_xact_lock(1, hashtext($1))", first)
            found = objection([_member(*row) for row in await connection.fetch(_MEMBERS, first)])
            if found is None:
                query = "UPDATE missions SET spend = $2 WHERE id = $1"
                await connection.execute(query, mission, spend.model_dump_json())
        return found


def _member(id: str, ancestors: list[str], status: str, spend: str) -> Member:
    return Member(id, ancestors, status, Spend.model_validate_json(spend))
