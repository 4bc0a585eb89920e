"""Each mission's row, and the files that were pinned for it."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any, Literal, Self

from remit.definitions.charter import Charter, Pinned
from remit.definitions.servers import Backend
from remit.policies.compute import Spend
from remit.policies.documents import Document, parse_json
from remit.policies.frozen import Frozen
from remit.store.database import Database, prefix_range
from remit.store.ledger import Entry, Item, append_arguments

Ended = Literal["landed", "derailed", "stuck", "abandoned"]
Status = Literal["open"] | Ended


class Origin(Frozen):
    """Who fired a mission, and what for."""

    intent: str = ""
    fired_by: str
    hop: int = 0
    """How many triggers led to it."""


class Card(Origin):
    """What a mission was given, as lists show it."""

    agent: str
    workspace: str
    """A directory, or the URL of the repository that is cloned."""
    ref: str = ""
    queue: str = ""
    """Of the host that has the workspace, or of the pool that clones it."""
    parent: str = ""
    chain: Pinned
    envelope: Pinned | None
    agent_envelope: Pinned | None = None
    auto: bool = False
    backend: str = ""
    model: str = ""
    scripted: bool = False

    @property
    def place(self) -> str:
        return f"{self.workspace} at {self.ref}" if self.ref else self.workspace

    @classmethod
    def of(cls, charter: Charter, origin: Origin) -> Self:
        first = charter.backends[0] if charter.backends else Backend(name="", type="scripted")
        return cls(
            **dict(origin),
            agent=charter.chain.name,
            workspace=charter.repo.address if charter.repo else charter.workspace,
            ref=charter.repo.ref if charter.repo else "",
            queue=charter.queue,
            parent=charter.ancestors[-1].mission if charter.ancestors else "",
            chain=charter.chain,
            envelope=charter.envelope,
            agent_envelope=charter.own_envelope,
            auto=charter.envelope is None,
            backend=first.name,
            model=first.model,
            scripted=bool(first.script),
        )


class Mission(Card):
    id: str
    fired_at: datetime
    status: Status
    ended_at: datetime | None
    spend: Spend
    reason: str = ""
    output: Any = None


class UnreadablePin(Exception):
    pass


def sha256(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()


class Missions:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def pin(self, bodies: Iterable[bytes]) -> None:
        # In order, so that two firings cannot deadlock on each other's pins.
        pins = dict(sorted((sha256(body), body) for body in bodies))
        await self._database.fetch(
            "INSERT INTO pins SELECT * FROM unnest($1::text[], $2::bytea[]) ON CONFLICT (sha256)"
            # Pruning spares what was pinned in the last hour.
            " DO UPDATE SET pinned_at = now() WHERE pins.pinned_at < now() - interval '30 minutes'",
            *(list(pins), list(pins.values())),
        )

    async def add(self, mission: str, card: Card, charter: Charter, first: Item) -> None:
        """A mission is added once. A second time changes nothing."""
        await self.pin([body := charter.model_dump_json().encode()])
        # The intent may hold a secret, and the ledger holds none.
        told = card.model_dump(mode="json", exclude={"intent"})
        fired = Entry(key="fired", kind="fired", data=told)
        ancestors = [ancestor.mission for ancestor in charter.ancestors]
        async with self._database.connection() as connection, connection.transaction():
            if await connection.fetch(
                "INSERT INTO missions (id, fired_at, charter, card, ancestors, family)"
                " VALUES ($1, $2, $3, $4, $5, ($5::text[])[1]) ON CONFLICT DO NOTHING RETURNING id",
                *(mission, charter.fired_at, sha256(body), card.model_dump_json(), ancestors),
            ):
                await connection.execute(*append_arguments(mission, [fired], [first]))

    async def redact_intent(self, mission: str, redact: Callable[[str], str]) -> None:
        """On its card. The input that the agent gets stays whole."""
        for (stored,) in await self._database.fetch(
            "SELECT card FROM missions WHERE id = $1", mission
        ):
            card = json.loads(stored)
            if (intent := redact(card["intent"])) != card["intent"]:
                query = "UPDATE missions SET card = $2 WHERE id = $1"
                await self._database.fetch(query, mission, json.dumps(card | {"intent": intent}))

    async def end(
        self,
        mission: str,
        status: Ended,
        reason: str,
        output: Any = None,
        entries: Sequence[Entry] = (),
        spend: Spend | None = None,
    ) -> None:
        """A mission ends once. A second ending changes nothing."""
        ended = Entry(key="ended", kind="ended", data={"status": status, "reason": reason})
        async with self._database.connection() as connection, connection.transaction():
            if await connection.fetch(
                "UPDATE missions SET status = $2, ending = $3, ended_at = now()"
                " WHERE id = $1 AND status = 'open' RETURNING id",
                *(mission, status, json.dumps({"reason": reason, "output": output})),
            ):
                spent = spend.model_dump_json() if spend else None
                await connection.execute(*append_arguments(mission, [*entries, ended], spend=spent))

    async def get(self, mission: str) -> Mission:
        if not (found := await self._read("ending", "id = $1", mission)):
            raise LookupError(f"mission {mission} is not in the store")
        return found[0]

    async def ended_among(self, missions: Sequence[str]) -> list[str]:
        query = "SELECT id FROM missions WHERE id = ANY($1) AND status <> 'open'"
        return [row[0] for row in await self._database.fetch(query, missions)]

    async def starting_with(self, prefix: str) -> list[Mission]:
        return await self._read("ending", "id >= $1 AND id < $2 LIMIT 5", *prefix_range(prefix))

    async def latest(self, limit: int, status: Status | None = None) -> list[Mission]:
        """Without their outputs, which can be large. Conversations are left out."""
        reason = "(SELECT data FROM ledger WHERE mission = id AND key = 'ended')"
        where, args = ("status = $2", [status]) if status else ("true", [])
        where += " AND NOT EXISTS (SELECT FROM conversations c WHERE c.id = missions.id)"
        return await self._read(reason, f"{where} ORDER BY fired_at DESC LIMIT $1", limit, *args)

    async def charter(self, mission: str, status: Status | None = None) -> Charter:
        query = "SELECT charter FROM missions WHERE id = $1 AND status = coalesce($2, status)"
        if not (rows := await self._database.fetch(query, mission, status)):
            raise UnreadablePin(f"mission {mission} is not open in this worker's store")
        return Charter.model_validate_json(await self.pinned(rows[0][0]))

    async def document(self, digest: str) -> Document:
        text = (await self.pinned(digest)).decode("utf-8-sig")
        return parse_json(text, f"pinned file {digest[:12]}")

    async def pinned(self, digest: str) -> bytes:
        rows = await self._database.fetch("SELECT body FROM pins WHERE sha256 = $1", digest)
        if not rows or sha256(rows[0][0]) != digest:
            raise UnreadablePin(f"the pinned file {digest[:12]} is missing or was altered")
        return bytes(rows[0][0])

    async def _read(self, ending: str, where: str, *args: Any) -> list[Mission]:
        rows = await self._database.fetch(
            f"SELECT id, fired_at, status, ended_at, spend, card, {ending} AS ending"
            f" FROM missions WHERE {where}",
            *args,
        )
        return [
            Mission.model_validate(
                {**row, "spend": json.loads(row["spend"])}
                | json.loads(row["card"])
                | json.loads(row["ending"] or "{}")
            )
            for row in rows
        ]
