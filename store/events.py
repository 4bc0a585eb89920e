"""Reads the event log. Postgres writes it, in the transaction of each ledger entry."""

import json
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

from remit.definitions.events import TYPES, Event
from remit.policies.frozen import Frozen
from remit.store.database import Database
from remit.store.missions import Card

_PLANS = "FROM ledger p WHERE p.mission = e.mission AND p.kind = 'plan' AND p.seq < e.seq"
_FACTS = f"""
SELECT e.nid, e.mission, e.seq, e.kind, l.at, l.data, m.card,
    CASE WHEN e.kind = 'plan' THEN (SELECT count(*) + 1 {_PLANS}) END AS revision,
    CASE WHEN e.kind = 'plan' THEN (SELECT data {_PLANS} ORDER BY p.seq DESC LIMIT 1) END AS before
FROM ({{}}) e JOIN ledger l USING (mission, seq) JOIN missions m ON m.id = e.mission ORDER BY e.nid
"""


class Fact(Frozen):
    """An event, with its ledger entry and its mission's card."""

    nid: int
    mission: str
    seq: int
    kind: str
    at: datetime
    data: dict[str, Any]
    card: Card
    revision: int | None = None
    before: dict[str, Any] | None = None
    """The plan that this one replaces."""

    def event(self, redact: Callable[[str], str] | None = None) -> Event:
        """The ledger holds no secret but the intent may, so only with `redact` is it told."""
        card = self.card
        about = {
            "parentSessionId": card.parent,
            "agentName": card.agent,
            "ref": card.ref,
            "intent": redact and redact(card.intent),
        }
        return Event(
            nid=self.nid,
            workspace_id=card.workspace,
            type=TYPES[self.kind],
            subject=self.mission,
            time=self.at,
            data={"missionId": self.mission, **_given(about), **self._particulars()},
            hop=card.hop,
        )

    def _particulars(self) -> dict[str, Any]:
        data = self.data
        match self.kind:
            case "report":
                ids = {"id": f"{self.mission}-{self.seq}", "missionId": self.mission}
                return {"report": ids | _given(data) | {"createdAt": self.at.isoformat()}}
            case "plan":
                return self._plan()
            case "ask":
                more = data["text"].removeprefix(f"{data['summary']}\n\n")
                optional = {
                    "detail": more * (more != data["summary"]),
                    "expiresAt": data["expires_at"],
                }
                asked = {"askId": data["id"], "askKind": data["kind"], "summary": data["summary"]}
                return asked | _given(optional)
            case "resolved":
                said = _given({key: data[key] for key in ("by", "actor", "text")})
                return {"askId": data["ask"], "outcome": data["outcome"], **said}
            case "review":
                return {"summary": data["text"], "hash": data["hash"]}
        reason = _given({"reason": data["reason"]})
        return {"oldStatus": "open", "newStatus": data["status"], **reason}

    def _plan(self) -> dict[str, Any]:
        entries = self.data["entries"]
        statuses = [entry["status"] for entry in entries]
        new = {entry["content"] for entry in entries}
        old = {entry["content"] for entry in self.before["entries"]} if self.before else set()
        return {
            "revision": self.revision,
            **_given({"explanation": self.data["explanation"]}),
            "entryCount": len(entries),
            "added": len(new - old),
            "removed": len(old - new),
            "pending": statuses.count("pending"),
            "inProgress": statuses.count("in_progress"),
            "completed": statuses.count("completed"),
        }


class Events:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def get(self, nid: int) -> Fact:
        if not (found := await self._read("SELECT * FROM events WHERE nid = $1", nid)):
            raise LookupError(f"event {nid} was pruned")
        return found[0]

    async def page(
        self, limit: int, after: int | None = None, kinds: Sequence[str] = (), mission: str = ""
    ) -> list[Fact]:
        """Oldest first: the first `limit` past `after`, or else the latest.

        `nid` rises in commit order, so a reader that goes on from the last one skips none.
        """
        way = "DESC" if after is None else "ASC"
        order = f"ORDER BY nid {way} LIMIT $1"
        query = "SELECT * FROM events WHERE nid > $2"
        arguments: list[Any] = [limit, after or 0, list(kinds or TYPES)]
        if mission:
            query = f"{query} AND kind = ANY($3) AND mission = $4 {order}"
            return await self._read(query, *arguments, mission)
        each = f"({query} AND {by_index('kind', 'wanted', 'nid', way)} LIMIT $1)"
        return await self._read(
            f"SELECT e.* FROM unnest($3::text[]) wanted, LATERAL {each} e {order}", *arguments
        )

    async def _read(self, events: str, *args: Any) -> list[Fact]:
        return [
            Fact.model_validate(
                {**row}
                | {key: json.loads(row[key] or "null") for key in ("data", "card", "before")}
            )
            for row in await self._database.fetch(_FACTS.format(events), *args)
        ]


def by_index(column: str, value: str, number: str = "id", way: str = "DESC") -> str:
    """The rows with that value, in the order of `number`, through the index on the two.

    Given `=`, the planner may walk the primary key instead: all of it, for a value that is rare.
    """
    return f"{column} BETWEEN {value} AND {value} ORDER BY {column} {way}, {number} {way}"


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}
