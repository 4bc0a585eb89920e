"""What a mission was permitted, what it did and who agreed, from the store alone."""

from typing import Any

from remit.cli.audit.agreements import Agreements, Unproven
from remit.cli.audit.record import Record
from remit.cli.secrets import redactor
from remit.policies.envelope import Envelope
from remit.policies.frozen import Frozen
from remit.store.audit import Link
from remit.store.missions import Mission

# A model's words and a chain's steps are in the export and in `mission watch`.
_LEFT_OUT = ("turn", "task", "print", "model", "plan", "waiting")


class PinnedFile(Frozen):
    role: str
    name: str
    sha256: str
    document: Any = None
    """A chain's is there only on request."""


class Account(Frozen):
    mission: Mission
    files: tuple[PinnedFile, ...]
    """The chain, then the envelopes."""
    fired_by_key: str | None
    entries: tuple[Link, ...]
    """A call that has its result appears once."""
    head: str
    broken_at: int | None
    """The first entry whose hash or whose signatures do not hold."""
    fault: str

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
    """Only of what a worker redacted, and the envelopes, so that it needs no secret scanner."""
    charter, chain, *envelopes = record.files
    documents = [(file, file.document) for file in envelopes]
    named = ((file.pin.name, document.parse(Envelope)) for file, document in documents)
    agreements = Agreements(record.mission.id, record.charter, named)
    head, broken_at, fault, intent = charter.pin.sha256, None, "", ""
    entries: dict[str, Link] = {}
    async for link in record.links():
        if not fault and (fault := _fault_in(link, head, agreements)):
            broken_at = link.seq
        head = link.hash
        if link.kind == "turn":
            intent = link.data.get("intent", intent)
        if link.kind == "result" and link.data.get("status") != "unknown":
            # The start that this is the result of. Earlier ones left none, and stay.
            starts = 0
            while f"{link.key}/start/{starts + 1}" in entries:
                starts += 1
            entries.pop(f"{link.key}/start/{starts}", None)
        if link.kind not in _LEFT_OUT:
            entries[link.key] = link
    files = (
        PinnedFile(role=chain.role, **dict(chain.pin)),
        *(PinnedFile(role=f.role, **dict(f.pin), document=d.data) for f, d in documents),
    )
    return Account(
        mission=record.mission.model_copy(update={"intent": intent}),
        files=files,
        fired_by_key=agreements.firer,
        entries=tuple(entries.values()),
        head=head,
        broken_at=broken_at,
        fault=fault,
    )


def with_files(account: Account, record: Record) -> Account:
    """The input and the files are stored as they were given, so they are redacted here."""
    redacted = redactor().redacted
    mission = account.mission.model_copy(update={"intent": redacted(record.mission.intent)})
    files = (
        PinnedFile(role=file.role, **dict(file.pin), document=redacted(file.document.data))
        for file in record.files[1:]
    )
    return account.model_copy(update={"mission": mission, "files": tuple(files)})


def _fault_in(link: Link, previous: str, agreements: Agreements) -> str:
    """Postgres hashes whatever is written, so a made-up approval shows only in its signatures."""
    if link.hash_after(previous) != link.hash:
        return "it is not as it was written"
    try:
        agreements.take(link)
    except Unproven as fault:
        return str(fault)
    return ""


def row_of(link: Link) -> dict[str, Any]:
    row = link.model_dump(mode="json")
    if link.kind != "resolved":
        row["data"].pop("outcome", None)
    return row | {"verdict": link.verdict, "person": link.person}
