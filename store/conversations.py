"""Which missions are conversations, and what people have said in them."""

import json
from collections.abc import Mapping
from datetime import datetime

from remit.policies.frozen import Frozen
from remit.store.database import Database
from remit.store.ledger import Entry

_WORKSPACE = "sha256(convert_to($1, 'UTF8'))"


class Said(Frozen):
    text: str
    by: str


class Session(Frozen):
    """A conversation, as lists show it."""

    id: str
    agent: str
    title: str
    workspace: str
    used_at: datetime
    prompts: int


def said_key(number: int) -> str:
    return f"said/{number}"


class Conversations:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, conversation: str, workspace: str) -> None:
        await self._database.fetch(
            f"INSERT INTO conversations VALUES ($2, {_WORKSPACE}) ON CONFLICT DO NOTHING",
            *(workspace, conversation),
        )

    async def say(self, conversation: str, said: Said) -> int:
        """Returns the prompt's number. Numbers have no gaps, however many clients speak."""
        rows = await self._database.fetch(
            """
            WITH counted AS (
                UPDATE conversations SET prompts = prompts + 1, used_at = now()
                WHERE id = $1 RETURNING prompts
            ), kept AS (
                INSERT INTO items SELECT $1, 'said/' || prompts, NULL, $2 FROM counted
            ) SELECT prompts FROM counted
            """,
            *(conversation, said.model_dump_json().encode()),
        )
        return int(rows[0][0])

    async def prompts(self, conversation: str) -> int | None:
        """How many there have been. None for a mission that is no conversation."""
        query = "SELECT prompts FROM conversations WHERE id = $1"
        return next((row[0] for row in await self._database.fetch(query, conversation)), None)

    async def latest(self, workspace: str | None, limit: int) -> list[Session]:
        """The open ones, of one workspace or of all, by last use."""
        rows = await self._database.fetch(
            "SELECT id, card, used_at, prompts FROM conversations JOIN missions USING (id)"
            f" WHERE ($1::text IS NULL OR workspace_sha256 = {_WORKSPACE}) AND status = 'open'"
            " ORDER BY used_at DESC LIMIT $2",
            *(workspace, limit),
        )
        cards = [json.loads(row["card"]) for row in rows]
        return [
            Session.model_validate({**card, **row, "title": card["intent"]})
            for row, card in zip(rows, cards, strict=True)
        ]

    async def entries_before(self, conversation: str, seq: int | None, limit: int) -> list[Entry]:
        """The last `limit` ahead of `seq`, oldest first."""
        rows = await self._database.fetch(
            "SELECT key, kind, data, seq, at FROM ledger WHERE mission = $1 AND seq < $2"
            " ORDER BY seq DESC LIMIT $3",
            *(conversation, seq or 2**62, limit),
        )
        return [_entry(*row) for row in reversed(rows)]

    async def notes_after(self, seen: Mapping[str, int]) -> list[tuple[str, Entry]]:
        """Of several missions at once: what follows each one's `seq`, calls aside."""
        rows = await self._database.fetch(
            "SELECT mission, key, kind, data, seq, at"
            " FROM unnest($1::text[], $2::bigint[]) seen (id, last)"
            " JOIN ledger ON mission = seen.id AND seq > seen.last"
            " WHERE kind NOT IN ('model', 'call', 'result') ORDER BY mission, seq",
            *(list(seen), list(seen.values())),
        )
        return [(mission, _entry(*entry)) for mission, *entry in rows]


def _entry(key: str, kind: str, data: str, seq: int, at: datetime) -> Entry:
    return Entry.model_validate(
        {"key": key, "kind": kind, "data": json.loads(data), "seq": seq, "at": at}
    )
