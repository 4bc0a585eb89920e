"""The ledger: all that a mission did, in order. Entries are only ever added."""

import hashlib
import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple

from remit.definitions.answers import Ask
from remit.policies.frozen import Frozen
from remit.store.database import Database, prefix_range

Kind = Literal[
    "fired",
    "turn",
    "task",
    "failed",
    "print",
    "model",
    "call",
    "result",
    "ask",
    "resolved",
    "ignored",
    "report",
    "plan",
    "waiting",
    "notice",
    "child",
    "agent",
    "workspace",
    "review",
    "ended",
]


class Entry(Frozen):
    key: str
    """Unique in its mission, so that writing an entry again changes nothing."""
    kind: Kind
    data: dict[str, Any]
    seq: int = 0
    at: datetime | None = None


class Item(NamedTuple):
    key: str
    body: bytes
    parent: str | None = None


class FileVersion(NamedTuple):
    path: str
    sha256: str
    whole: bool


# The mission's row is locked until commit, so `seq` rises in commit order and no reader skips one.
_APPEND = """
WITH mission AS (
    UPDATE missions SET last_seq = last_seq + cardinality($2::text[]), spend = coalesce($5, spend)
    WHERE id = $1 RETURNING last_seq - cardinality($2::text[]) AS base
), item AS (
    INSERT INTO items SELECT $1, i.* FROM mission, unnest($6::text[], $7::text[], $8::bytea[]) i
    ON CONFLICT DO NOTHING
), entry AS (
    INSERT INTO ledger (mission, seq, key, kind, data)
    SELECT $1, base + n, key, kind, data::json
    FROM mission, unnest($2::text[], $3::text[], $4::text[]) WITH ORDINALITY e (key, kind, data, n)
    ON CONFLICT DO NOTHING RETURNING key
), seen AS (
    INSERT INTO seen_files SELECT $1, $9, $10, $11
    WHERE $9::bytea IS NOT NULL AND EXISTS (SELECT FROM entry)
    ON CONFLICT (mission, path_sha256) DO UPDATE SET sha256 = excluded.sha256,
        whole = excluded.whole OR (seen_files.whole AND seen_files.sha256 = excluded.sha256)
)
SELECT key FROM entry
"""
_COLUMNS = "key, kind, data, seq, at"


class Ledger:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def append(
        self,
        mission: str,
        entries: Sequence[Entry],
        items: Sequence[Item] = (),
        seen: FileVersion | None = None,
        spend: str | None = None,
    ) -> set[str]:
        """One statement and one sync for all of it. Returns the keys that were new."""
        arguments = append_arguments(mission, entries, items, seen, spend)
        return {row[0] for row in await self._database.fetch(*arguments)}

    async def under(self, mission: str, key: str) -> list[Entry]:
        """The entry `key`, and those named `key/…`."""
        return await self._read("mission = $1 AND key >= $2 AND key < $3", mission, key, key + "0")

    async def after(self, mission: str, seq: int, limit: int = 1000) -> list[Entry]:
        return await self._read(
            "mission = $1 AND seq > $2 ORDER BY seq LIMIT $3", mission, seq, limit
        )

    async def notes(self, mission: str, *kinds: Kind) -> list[Entry]:
        """Entries other than calls, found without reading the calls."""
        where = "mission = $1 AND kind NOT IN ('model', 'call', 'result') AND kind = ANY($2)"
        return await self._read(f"{where} ORDER BY seq", mission, kinds)

    async def last(self, mission: str) -> Entry:
        return (await self._read("mission = $1 ORDER BY seq DESC LIMIT 1", mission))[0]

    async def asks(self, prefix: str) -> list[Entry]:
        where = "kind = 'ask' AND key >= $1 AND key < $2 ORDER BY key LIMIT 5"
        return await self._read(where, *prefix_range(f"ask/{prefix}"))

    async def last_seen(self, mission: str, path: str) -> FileVersion | None:
        rows = await self._database.fetch(
            "SELECT sha256, whole FROM seen_files WHERE mission = $1 AND path_sha256 = $2",
            mission,
            _digest(path),
        )
        return FileVersion(path, *rows[0]) if rows else None

    async def _read(self, where: str, *args: Any) -> list[Entry]:
        rows = await self._database.fetch(f"SELECT {_COLUMNS} FROM ledger WHERE {where}", *args)
        return [
            Entry(key=key, kind=kind, data=json.loads(data), seq=seq, at=at)
            for key, kind, data, seq, at in rows
        ]


def open_asks(notes: Sequence[Entry]) -> list[Ask]:
    """Among a mission's `ask` and `resolved` entries."""
    asks: dict[str, Ask] = {}
    for note in notes:
        if note.kind == "ask":
            asks[note.data["id"]] = Ask.model_validate(note.data)
        elif note.kind == "resolved":
            asks.pop(note.data["ask"], None)
    return list(asks.values())


def append_arguments(
    mission: str,
    entries: Sequence[Entry],
    items: Sequence[Item] = (),
    seen: FileVersion | None = None,
    spend: str | None = None,
) -> tuple[Any, ...]:
    """The statement and its arguments, for a caller that has a transaction of its own."""
    return (
        _APPEND,
        mission,
        [entry.key for entry in entries],
        [entry.kind for entry in entries],
        [json.dumps(entry.data) for entry in entries],
        spend,
        [item.key for item in items],
        [item.parent for item in items],
        [item.body for item in items],
        *((_digest(seen.path), seen.sha256, seen.whole) if seen else (None, None, None)),
    )


def _digest(path: str) -> bytes:
    """A path can be longer than an index allows."""
    return hashlib.sha256(path.encode(errors="surrogatepass")).digest()
