"""A mission's whole record as JSON Lines: a header, its files, its entries and a closing line."""

import hashlib
import json
from collections.abc import AsyncIterator
from typing import Any

from remit.cli.audit.record import Record
from remit.cli.secrets import redactor
from remit.definitions.statements import moment
from remit.policies.problems import Invalid

FORMAT = "remit-audit/1"


async def export(record: Record) -> AsyncIterator[str]:
    """It holds one page of entries at a time."""
    seal, entries, last = hashlib.sha256(), 0, {}
    async for row in _rows(record):
        seal.update((line := json.dumps(row)).encode())
        entries, last = entries + (row["type"] == "entry"), row
        yield line
    if last.get("seq") != record.last:
        raise Invalid(f"mission {record.mission.id} was pruned during its export.")
    yield json.dumps(
        {"type": "end", "entries": entries, "head": last["hash"], "sha256": seal.hexdigest()}
    )


async def _rows(record: Record) -> AsyncIterator[dict[str, Any]]:
    """Entries were redacted when they were written. The intent and the files were not."""
    mission, redact = record.mission, redactor().redact
    yield {
        "type": "mission",
        "format": FORMAT,
        **mission.model_dump(mode="json", include={"id", "status", "spend"}),
        "intent": redact(mission.intent),
    }
    for role, pin, text in record.files:
        safe = redact(text)
        yield {"type": "file", "role": role, **dict(pin), "redacted": safe != text, "text": safe}
    async for link in record.links():
        place = {"seq": link.seq, "at": moment(link.at), "kind": link.kind, "key": link.key}
        yield {"type": "entry", **place, "data": link.data, "hash": link.hash}
