"""What a mission was permitted, what it did and who agreed, from the store alone."""

import json
from typing import Any

from remit.cli.audit.record import Record
from remit.cli.secrets import redactor
from remit.definitions.statements import Firing
from remit.policies.frozen import Frozen
from remit.store.audit import Link
from remit.store.missions import Mission

# A model's words and a chain's steps are in the export and in `mission watch`.
_LEFT_OUT = ("turn", "task", "print", "model", "plan", "waiting")


class PinnedFile(Frozen):
    role: str
    name: str
    sha256: str
    document: Any


class Account(Frozen):
    mission: Mission
    files: tuple[PinnedFile, ...]
    """The chain, then the envelopes."""
    fired_by_key: str | None
    entries: tuple[Link, ...]
    """A call that has its result appears once."""
    head: str
    broken_at: int | None
    """The first entry whose hash does not follow from those before it."""

    def as_json(self) -> dict[str, Any]:
        entries = [row_of(link) for link in self.entries]
        asks: list[dict[str, Any]] = []
        latest: dict[str, dict[str, Any]] = {}
        for link in self.entries:
            if link.kind == "ask":
                asks.append({**link.data, "resolution": None})
                latest[link.data["id"]] = asks[-1]
            elif link.kind == "resolved" and link.data["ask"] in latest:
                latest[link.data["ask"]]["resolution"] = link.data
        return {
            **self.mission.model_dump(mode="json", exclude={"output"}),
            **self.model_dump(mode="json", exclude={"mission", "entries"}),
            "calls": [
                {"at": row["at"], "key": row["key"], **row["data"]}
                for row in entries
                if row["kind"] in ("call", "result")
            ],
            "asks": asks,
            "entries": entries,
        }


async def account_of(record: Record) -> Account:
    head, broken_at = record.files[0].pin.sha256, None
    entries: dict[str, Link] = {}
    async for link in record.links():
        if broken_at is None and link.hash_after(head) != link.hash:
            broken_at = link.seq
        head = link.hash
        if link.kind == "result" and link.data.get("status") != "unknown":
            # The start that this is the result of. Earlier ones left none, and stay.
            starts = 0
            while f"{link.key}/start/{starts + 1}" in entries:
                starts += 1
            entries.pop(f"{link.key}/start/{starts}", None)
        if link.kind not in _LEFT_OUT:
            entries[link.key] = link
    firing = Firing.read(record.charter.firing) if record.charter.firing else None
    files = (
        PinnedFile(role=role, **dict(pin), document=json.loads(text.removeprefix("\ufeff")))
        for role, pin, text in record.files[1:]
    )
    return Account(
        mission=record.mission,
        files=tuple(files),
        fired_by_key=firing[0] if firing else None,
        entries=tuple(entries.values()),
        head=head,
        broken_at=broken_at,
    )


def without_secrets(account: Account) -> Account:
    """The intent and the files are stored as they were given."""
    redacted = redactor().redacted
    mission = account.mission.model_copy(update={"intent": redacted(account.mission.intent)})
    files = [f.model_copy(update={"document": redacted(f.document)}) for f in account.files]
    return account.model_copy(update={"mission": mission, "files": tuple(files)})


def row_of(link: Link) -> dict[str, Any]:
    row = link.model_dump(mode="json")
    if link.kind != "resolved":
        row["data"].pop("outcome", None)
    return row | {"verdict": link.verdict, "person": link.person}
