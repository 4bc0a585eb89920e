"""Write runs' patches, and what became of each. Every change is in the ledger too."""

import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Any, Literal

from remit.policies.frozen import Frozen
from remit.store.database import Database
from remit.store.ledger import Entry, append_arguments
from remit.store.missions import sha256

State = Literal["working", "empty", "pending", "refused", "landed", "discarded"]
UNDECIDED: tuple[State, ...] = ("pending", "refused")
_VERDICTS = {"landed": "applied", "discarded": "discarded"}


class Change(Frozen):
    path: str
    status: Literal["added", "deleted", "edited", "renamed", "mode", "type"]
    old_path: str = ""
    old_mode: str = ""
    mode: str = ""
    binary: bool = False
    gitignored: bool = False


class Findings(Frozen):
    """What capture found. Its text is redacted, but not yet safe for a terminal."""

    tree: str = ""
    """What the patch makes of the base commit's tree."""
    files: tuple[str, ...] = ()
    changes: tuple[Change, ...] = ()
    flagged: tuple[str, ...] = ()
    redacted: tuple[str, ...] = ()
    """The files whose name or changed lines redaction altered."""
    redacted_at: tuple[str, ...] = ()
    """Each of those lines and names, for people."""
    left_out: tuple[str, ...] = ()
    """Each a path, and why."""
    notes: tuple[str, ...] = ()
    refusal: str = ""
    """Why there is no patch: a name, a colon and a sentence."""


class Review(Findings):
    id: str
    state: State
    agent: str
    task: str
    repository: str
    base: str
    hash: str | None = None
    captured_at: datetime
    by: str = ""
    """Who landed or discarded it."""
    commit: str = ""

    @property
    def branch(self) -> str:
        return f"external/{self.id}"


def hash_of(patch: bytes) -> str:
    return f"sha256:{sha256(patch)}"


class Held:
    """A review that nobody else can change meanwhile."""

    def __init__(self, connection: Any, review: Review, patch: bytes) -> None:
        self._connection, self.review, self.patch = connection, review, patch

    async def land(self, commit: str, by: str) -> Review:
        review = self.review.model_copy(update={"state": "landed", "commit": commit, "by": by})
        text = f"{by} landed the patch as {commit[:12]}, on the branch {review.branch}"
        await _write(self._connection, review, self.patch, text)
        return review

    async def discard(self, by: str) -> Review:
        review = self.review.model_copy(update={"state": "discarded", "by": by})
        await _write(self._connection, review, None, f"{by} discarded the run's changes")
        return review


class Reviews:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def begin(self, mission: str) -> None:
        await self._database.fetch(
            "INSERT INTO reviews VALUES ($1) ON CONFLICT DO NOTHING", mission
        )

    async def state(self, mission: str) -> State | None:
        rows = await self._database.fetch("SELECT state FROM reviews WHERE mission = $1", mission)
        return rows[0][0] if rows else None

    async def capture(self, review: Review, patch: bytes | None, text: str) -> None:
        """A run is captured once. A second time changes nothing."""
        async with self._database.connection() as connection, connection.transaction():
            query = "SELECT 1 FROM reviews WHERE mission = $1 AND state = 'working' FOR UPDATE"
            if await connection.fetch(query, review.id):
                await _write(connection, review, patch, text)

    async def get(self, mission: str) -> Review | None:
        """None until it is captured."""
        query = "SELECT review FROM reviews WHERE mission = $1 AND review IS NOT NULL"
        rows = await self._database.fetch(query, mission)
        return _parse(rows[0][0]) if rows else None

    async def patch(self, mission: str) -> bytes:
        rows = await self._database.fetch("SELECT patch FROM reviews WHERE mission = $1", mission)
        return bytes(rows[0][0] or b"") if rows else b""

    async def among(self, states: Sequence[State]) -> list[Review]:
        """Newest first."""
        rows = await self._database.fetch(
            "SELECT review FROM reviews WHERE state = ANY($1) AND review IS NOT NULL"
            " ORDER BY changed_at DESC",
            states,
        )
        return [_parse(row[0]) for row in rows]

    async def uncaptured(self) -> list[str]:
        rows = await self._database.fetch("SELECT mission FROM reviews WHERE state = 'working'")
        return [row[0] for row in rows]

    @asynccontextmanager
    async def hold(self, mission: str) -> AsyncIterator[Held]:
        """Of a run that is captured. A crash, or an error, leaves it as it was."""
        async with self._database.connection() as connection, connection.transaction():
            query = "SELECT review, patch FROM reviews WHERE mission = $1 FOR UPDATE"
            review, patch = await connection.fetchrow(query, mission)
            yield Held(connection, _parse(review), bytes(patch or b""))


def _parse(stored: str) -> Review:
    return Review.model_validate(json.loads(stored))


async def _write(connection: Any, review: Review, patch: bytes | None, text: str) -> None:
    await connection.execute(
        "UPDATE reviews SET state = $2, review = $3, patch = $4, changed_at = now()"
        " WHERE mission = $1",
        *(review.id, review.state, review.model_dump_json(), patch),
    )
    data = {"state": review.state, "text": text, "hash": review.hash, "by": review.by}
    data |= {"commit": review.commit, "branch": review.branch} if review.commit else {}
    data |= {"verdict": _VERDICTS[review.state]} if review.by else {}
    entry = Entry(key=f"review/{review.state}", kind="review", data=data)
    if review.state == "empty":
        entry = Entry(key="worktree/unchanged", kind="workspace", data={"text": text})
    await connection.execute(*append_arguments(review.id, [entry]))
