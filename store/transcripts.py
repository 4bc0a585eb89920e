"""Values and conversations. A step stores only what it adds, so storage grows linearly."""

import json
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from remit.definitions.messages import Message, ToolCall
from remit.policies.frozen import Frozen
from remit.store.database import Database
from remit.store.ledger import Item

_CACHED_MISSIONS = 256
_CACHED_TOKENS = 32_000_000
_CACHED_VERSIONS = 4


class Addition(Frozen):
    """What one step does to a conversation, in this order."""

    drop: int = 0
    """How many of the oldest messages leave the model's view. The store keeps them."""
    keep: int | None = None
    """The index of one of those that stays."""
    summary: str = ""
    """Stands ahead of what is left, in place of those that went."""
    afresh: bool = False
    """The instructions so far no longer hold."""
    instruction: tuple[str, str] | None = None
    """A task's id and its system instruction, which replaces that task's earlier one."""
    messages: tuple[Message, ...] = ()
    limit: int | None = None
    """The token limit that held for the latest reply."""


@dataclass(frozen=True)
class History:
    instructions: tuple[tuple[str, str], ...] = ()
    messages: tuple[Message, ...] = ()
    message_tokens: int = 0
    limit: int | None = None

    @property
    def tokens(self) -> int:
        return self.message_tokens + sum(len(text) // 4 for _, text in self.instructions)

    @property
    def whole(self) -> tuple[Message, ...]:
        system = tuple(Message(role="system", content=text) for _, text in self.instructions)
        return system + self.messages

    def calls(self) -> tuple[tuple[ToolCall, ...], int]:
        """The latest reply's calls, and how many of them have a result."""
        for answered, message in enumerate(reversed(self.messages)):
            if message.role != "tool":
                return message.calls, answered
        return (), 0

    def extended(self, *additions: Addition) -> "History":
        instructions, messages = self.instructions, list(self.messages)
        tokens, limit = self.message_tokens, self.limit
        for addition in additions:
            if addition.drop:
                kept = [] if addition.keep is None else [messages[addition.keep]]
                if addition.summary:
                    kept.insert(0, Message(role="user", content=addition.summary))
                tokens += count_tokens(kept) - count_tokens(messages[: addition.drop])
                messages[: addition.drop] = kept
            if addition.afresh:
                instructions = ()
            if new := addition.instruction:
                instructions = (new, *(old for old in instructions if old[0] != new[0]))
            messages += addition.messages
            tokens += count_tokens(addition.messages)
            limit = addition.limit or limit
        return History(instructions, tuple(messages), tokens, limit)


def count_tokens(messages: Iterable[Message]) -> int:
    """An estimate, at four bytes a token."""
    return sum(
        4 + (len(m.content.encode()) + sum(len(call.arguments) for call in m.calls)) // 4
        for m in messages
    )


def value_item(key: str, value: Any) -> Item:
    return Item(key, json.dumps(value).encode())


def addition_item(key: str, parent: str | None, addition: Addition) -> Item:
    return Item(key, addition.model_dump_json(exclude_defaults=True).encode(), parent)


class Transcripts:
    """Reads items. They never change, so the latest conversations are kept in memory."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._cache: OrderedDict[str, dict[str, History]] = OrderedDict()
        self._sizes: dict[str, int] = {}

    async def value(self, mission: str, key: str) -> Any:
        query = "SELECT body FROM items WHERE mission = $1 AND key = $2"
        return json.loads((await self._database.fetch(query, mission, key))[0][0])

    async def values(self, mission: str, keys: Iterable[str]) -> dict[str, Any]:
        """Those that there are. A step of a conversation comes as the JSON of its `Addition`."""
        query = "SELECT key, body FROM items WHERE mission = $1 AND key = ANY($2)"
        rows = await self._database.fetch(query, mission, list(keys))
        return {key: json.loads(body) for key, body in rows}

    async def history(self, mission: str, key: str) -> History:
        if found := self._cache.get(mission, {}).get(key):
            return found
        rows = await self._database.fetch(
            """
            WITH RECURSIVE line AS (
                SELECT parent, body, 0 AS age FROM items WHERE mission = $1 AND key = $2
                UNION ALL
                SELECT i.parent, i.body, age + 1 FROM line, LATERAL (
                    SELECT parent, body FROM items WHERE mission = $1 AND key = line.parent LIMIT 1
                ) i
            ) SELECT body FROM line ORDER BY age DESC
            """,
            mission,
            key,
        )
        if not rows:
            raise LookupError(f"the transcript {key} of mission {mission} is not in the store")
        history = History().extended(*(Addition.model_validate_json(row[0]) for row in rows))
        self.remember(mission, key, history)
        return history

    def remember(self, mission: str, key: str, history: History) -> None:
        """Only for what is stored already."""
        versions = self._cache.setdefault(mission, {})
        versions[key] = history
        if len(versions) > _CACHED_VERSIONS:
            del versions[next(iter(versions))]
        self._cache.move_to_end(mission)
        self._sizes[mission] = history.message_tokens
        while len(self._cache) > 1 and (
            len(self._cache) > _CACHED_MISSIONS or sum(self._sizes.values()) > _CACHED_TOKENS
        ):
            self.forget(next(iter(self._cache)))

    def forget(self, mission: str) -> None:
        self._cache.pop(mission, None)
        self._sizes.pop(mission, None)
