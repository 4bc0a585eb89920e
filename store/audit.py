"""Reads the ledger as evidence: with its hashes, and across missions."""

import hashlib
import json
from collections.abc import AsyncIterator, Sequence
from datetime import datetime
from typing import Any

from remit.definitions.statements import moment
from remit.policies.frozen import Frozen
from remit.store.database import Database
from remit.store.ledger import VERDICTS, Entry, indexable

_PAGE = 500
_COLUMNS = "mission, seq, key, kind, at, data, encode(hash, 'hex') AS hash, agent"


class Link(Entry):
    """An entry as the chain has it."""

    mission: str
    hash: str
    agent: str | None = None

    def hash_after(self, previous: str) -> str:
        """What `hash` must be. The trigger `chain_entry` computes the same."""
        place = f"{self.mission} {self.seq} {self.kind} {moment(self.at)} {self.key}"
        body = f"{place}\0{json.dumps(self.data)}".encode(errors="surrogatepass")
        return hashlib.sha256(bytes.fromhex(previous) + body).hexdigest()


class Filter(Frozen):
    mission: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    agent: str | None = None
    person: str | None = None
    """A name without an `@` also stands for that name at any host."""
    verdicts: Sequence[str] = ()


class Audit:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def charter(self, mission: str) -> str:
        """Its SHA-256, from which the mission's chain starts."""
        rows = await self._database.fetch("SELECT charter FROM missions WHERE id = $1", mission)
        return str(rows[0][0])

    async def links(self, mission: str, last: int) -> AsyncIterator[Link]:
        """Up to the entry `last`, a page at a time."""
        query = f"SELECT {_COLUMNS} FROM ledger WHERE mission = $1 AND seq > $2 AND seq <= $3"
        after = 0
        while after < last:
            rows = await self._database.fetch(
                f"{query} ORDER BY seq LIMIT {_PAGE}", mission, after, last
            )
            for row in rows:
                yield _link(row)
            after = rows[-1]["seq"] if rows else last

    async def search(self, wanted: Filter, limit: int) -> list[Link]:
        """The latest entries with a verdict, newest first."""
        return [_link(row) for row in await self._database.fetch(*search_query(wanted, limit))]


def search_query(wanted: Filter, limit: int) -> tuple[Any, ...]:
    """It reads the end of one index for each verdict, however long the ledger is."""
    person = wanted.person and indexable(wanted.person)
    given = {
        "mission =": wanted.mission,
        "at >=": wanted.since,
        "at <": wanted.until,
        "agent =": wanted.agent and indexable(wanted.agent),
        "person IS NOT NULL AND split_part(person, '@', 1) =": person and person.partition("@")[0],
        "person =": person if person and "@" in person else None,
    }
    tests = {test: value for test, value in given.items() if value is not None}
    where = "".join(f" AND {test} ${n}" for n, test in enumerate(tests, 3))
    cosigned = f"""
        UNION ALL SELECT entry.* FROM (
            SELECT DISTINCT at, mission, seq FROM cosigners WHERE word = 'approved' {where}
            ORDER BY at DESC LIMIT $2
        ) signed, LATERAL (
            SELECT * FROM ledger WHERE mission = signed.mission AND seq = signed.seq LIMIT 1
        ) entry
    """
    order = "ORDER BY at DESC, seq DESC, mission"
    query = f"""
        SELECT {_COLUMNS} FROM (
            SELECT DISTINCT ON (at, seq, mission) found.* FROM unnest($1::text[]) word, LATERAL (
                (SELECT * FROM ledger WHERE verdict = word {where} ORDER BY at DESC LIMIT $2)
                {cosigned if person else ""}
            ) found {order} LIMIT $2
        ) latest {order}
    """
    return query, sorted(set(wanted.verdicts or VERDICTS)), limit, *tests.values()


def _link(row: Any) -> Link:
    return Link.model_validate({**row, "data": json.loads(row["data"])})
