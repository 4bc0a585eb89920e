"""The ledger: all that a mission did, in order. Entries are only ever added."""

import hashlib
import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple

from remit.definitions.answers import Ask, Resolution, mission_of
from remit.definitions.statements import Vote
from remit.policies.frozen import Frozen
from remit.store.database import Database, prefix_range

Kind = Literal[
    "fired",
    "turn",
    "prompt",
    "turn_end",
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

VERDICTS = (
    *("allow", "approve", "deny", "unasked"),
    *("approved", "signed", "edited", "denied", "answered", "expired", "ignored"),
    *("fired", "applied", "discarded"),
)


class Entry(Frozen):
    key: str
    """Unique in its mission, so that writing an entry again changes nothing."""
    kind: Kind
    data: dict[str, Any]
    seq: int = 0
    at: datetime | None = None

    @property
    def verdict(self) -> str:
        """One of `VERDICTS`, for what an audit lists: a judged call, or what someone decided."""
        data = self.data
        match self.kind:
            case "result" | "agent" | "review":
                word = data.get("verdict") or (data.get("unasked") and "unasked")
            case "resolved":
                word = data.get("outcome")
            case "notice" if "votes" in data:
                word = "signed"
            case _:
                word = self.kind
        return str(word) if word in VERDICTS else ""

    @property
    def person(self) -> str:
        """Of a quorum, the last to sign. The table `cosigners` has the others."""
        if self.kind == "resolved" and self.data.get("votes"):
            return str(self.data["votes"][-1]["name"])
        return str(self.data.get("fired_by" if self.kind == "fired" else "by") or "")


class Item(NamedTuple):
    key: str
    body: bytes
    parent: str | None = None


class FileVersion(NamedTuple):
    path: str
    sha256: str
    whole: bool


# The mission's row is locked until commit, so `seq` rises in commit order and no reader skips one.
# A trigger chains each entry's hash to the last.
_APPEND = """
WITH mission AS (
    UPDATE missions SET last_seq = last_seq + cardinality($2::text[]), spend = coalesce($5, spend)
    WHERE id = $1 RETURNING last_seq - cardinality($2::text[]) AS base
), item AS (
    INSERT INTO items SELECT $1, i.* FROM mission, unnest($6::text[], $7::text[], $8::bytea[]) i
    ON CONFLICT DO NOTHING
), entry AS (
    INSERT INTO ledger (mission, seq, key, kind, data, agent, person, verdict)
    SELECT $1, base + n, key, kind, data::json, agent, person, verdict
    FROM mission, unnest($2::text[], $3::text[], $4::text[], $12::text[], $13::text[], $14::text[])
        WITH ORDINALITY e (key, kind, data, agent, person, verdict, n)
    ORDER BY n ON CONFLICT DO NOTHING RETURNING key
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

    async def words(self, answer: Resolution) -> str:
        """All of an answer to a question, where the signal had it redacted."""
        query = "SELECT body FROM items WHERE mission = $1 AND key = $2"
        place = mission_of(answer.ask), indexable(f"answer/{answer.answer_id}")
        rows = await self._database.fetch(query, *place) if answer.partial else []
        return str(json.loads(rows[0][0])) if rows else answer.text

    async def _read(self, where: str, *args: Any) -> list[Entry]:
        rows = await self._database.fetch(f"SELECT {_COLUMNS} FROM ledger WHERE {where}", *args)
        return [
            Entry(key=key, kind=kind, data=json.loads(data), seq=seq, at=at)
            for key, kind, data, seq, at in rows
        ]


def open_asks(notes: Sequence[Entry]) -> list[Ask]:
    """Among a mission's `ask` and `resolved` entries. With its notices, each has its `votes`."""
    asks: dict[str, Ask] = {}
    for note in notes:
        if note.kind == "ask":
            asks[note.data["id"]] = Ask.model_validate(note.data)
        elif note.kind == "resolved":
            asks.pop(note.data["ask"], None)
        elif note.verdict == "signed" and (ask := asks.get(note.data["ask"])):
            votes = (*ask.votes, *map(Vote.model_validate, note.data["votes"]))
            asks[ask.id] = ask.model_copy(update={"votes": votes})
    return list(asks.values())


def indexable(name: str) -> str:
    """As a text column and its index can hold it."""
    return name[:256].encode(errors="replace").decode().replace("\0", "?")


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
        [indexable(e.data.get("agent", "")) if e.kind == "fired" else None for e in entries],
        [indexable(entry.person) or None for entry in entries],
        [entry.verdict or None for entry in entries],
    )


def _digest(path: str) -> bytes:
    """A path can be longer than an index allows."""
    return hashlib.sha256(path.encode(errors="surrogatepass")).digest()
