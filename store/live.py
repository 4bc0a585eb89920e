"""A reply's text while it streams. Nothing is stored: the ledger gets the finished reply."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from remit.policies.frozen import Frozen
from remit.store.database import Database, StoreDown

# NOTIFY takes under 8000 bytes, and JSON spends up to six on a character.
_CHUNK = 1200
_PAUSE = 0.005


class Delta(Frozen):
    call: str
    offset: int
    text: str


class Broadcast:
    def __init__(self, database: Database, mission: str, call: str) -> None:
        self._database, self._mission, self._call = database, mission, call
        self._unsent: deque[str] = deque()
        self._offset = 0
        self._sending: asyncio.Task[None] | None = None

    def add(self, text: str) -> None:
        text = self._unsent.pop() + text if self._unsent else text
        self._unsent.extend(text[start : start + _CHUNK] for start in range(0, len(text), _CHUNK))
        if self._sending is None or self._sending.done():
            self._sending = asyncio.create_task(self._send())

    def close(self) -> None:
        self._unsent.clear()

    async def _send(self) -> None:
        while self._unsent:
            text = self._unsent.popleft()
            delta = Delta(call=self._call, offset=self._offset, text=text)
            self._offset += len(text)
            with suppress(StoreDown, ValueError):
                await self._database.fetch(
                    "SELECT pg_notify($1, $2)", _channel(self._mission), delta.model_dump_json()
                )
            await asyncio.sleep(_PAUSE)


@asynccontextmanager
async def listening(
    database: Database, mission: str, on_delta: Callable[[Delta], None]
) -> AsyncIterator[None]:
    def hear(_connection: Any, _pid: int, _channel: str, payload: str) -> None:
        on_delta(Delta.model_validate_json(payload))

    async with database.connection() as connection:
        await connection.add_listener(_channel(mission), hear)
        try:
            yield
        finally:
            await connection.remove_listener(_channel(mission), hear)


def _channel(mission: str) -> str:
    return f"remit_{mission}"
