"""Turns references into values, and new values into what the store will hold."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from remit.activities.requests import Ref, type_of
from remit.activities.tools.builtin import QUICK_READS
from remit.definitions.messages import Message
from remit.store.ledger import Item
from remit.store.transcripts import Addition, History, Transcripts, addition_item, value_item


@dataclass(frozen=True)
class Draft:
    """A value that is not stored yet."""

    ref: Ref
    item: Item
    history: History | None = None


def draft(key: str, value: Any) -> Draft:
    return Draft(Ref(type=type_of(value), key=key), value_item(key, value))


def draft_history(key: str, parent: Ref | None, before: History, addition: Addition) -> Draft:
    """`parent` refers to `before`. Any other kind of value starts a new conversation."""
    after = before.extended(addition)
    calls, answered = after.calls()
    pending = tuple(call.name in QUICK_READS for call in calls[answered:])
    parent_key = parent.key if parent and parent.type == "chat_history" else None
    item = addition_item(key, parent_key, addition)
    replies = any(message.role == "assistant" for message in addition.messages)
    reply = "" if not pending else parent.reply if parent and not replies else key
    ref = Ref(type="chat_history", key=key, pending=pending, reply=reply, empty=not after.messages)
    return Draft(ref, item, after)


def as_text(value: Any) -> str:
    """A conversation reads as its last message."""
    if isinstance(value, History):
        return value.messages[-1].content if value.messages else ""
    return encodable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def encodable(text: str) -> str:
    """A file's name need not be UTF-8, and no payload or provider takes a lone surrogate."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def as_data(value: Any) -> Any:
    """As templates see it."""
    if isinstance(value, History):
        return {"Messages": [{"Role": m.role, "Content": m.content} for m in value.whole]}
    return value


def unanswered(history: History) -> tuple[Message, ...]:
    """Results for calls that will never run: providers refuse a call without one."""
    calls, answered = history.calls()
    return tuple(
        Message(role="tool", call_id=call.id, content="This call was not run.")
        for call in calls[answered:]
    )


def oldest_to_drop(messages: Sequence[Message], sizes: Sequence[int], room: int) -> int:
    """How many must go for the rest to fit in `room`. A call and its results stay together."""
    start, used = len(messages), 0
    for index in reversed(range(len(messages))):
        used += sizes[index]
        if used > room and start < len(messages):
            break
        if messages[index].role != "tool":
            start = index
    return start if start < len(messages) else 0


def cut(text: str, limit: int) -> str:
    """At most `limit` bytes, ending on a whole character."""
    return text.encode()[: max(limit, 0)].decode(errors="ignore")


class Values:
    def __init__(self, transcripts: Transcripts) -> None:
        self._transcripts = transcripts

    async def load(self, mission: str, ref: Ref) -> Any:
        """A `History`, or JSON data."""
        if ref.type == "chat_history":
            return await self._transcripts.history(mission, ref.key)
        if ref.key:
            return await self._transcripts.value(mission, ref.key)
        return None if ref.type == "nil" else ref.text

    async def text(self, mission: str, ref: Ref) -> str:
        return as_text(await self.load(mission, ref))

    def stored(self, mission: str, new: Draft) -> None:
        if new.history is not None:
            self._transcripts.remember(mission, new.ref.key, new.history)

    def forget(self, mission: str) -> None:
        self._transcripts.forget(mission)
