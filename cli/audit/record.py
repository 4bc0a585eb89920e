"""What a mission was held to: its charter, and the files that were pinned for it."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from remit.cli.client import Remit
from remit.definitions.charter import Charter, Pinned
from remit.policies.documents import Document, parse_json
from remit.store.audit import Audit, Link
from remit.store.ledger import Entry
from remit.store.missions import Mission


class File(NamedTuple):
    role: str
    """`charter`, `chain`, or why an envelope held."""
    pin: Pinned
    text: str

    @property
    def document(self) -> Document:
        return parse_json(self.text.removeprefix("\ufeff"), self.pin.name)


@dataclass(frozen=True)
class Record:
    """As of one moment, however the mission goes on."""

    mission: Mission
    charter: Charter
    files: tuple[File, ...]
    """The charter, the chain, then the envelopes."""
    last: int
    audit: Audit

    def links(self) -> AsyncIterator[Link]:
        return self.audit.links(self.mission.id, self.last)


async def read_record(remit: Remit, prefix: str) -> Record:
    mission, audit = await remit.find(prefix), Audit(remit.database)
    last = (await remit.ledger.last(mission.id)).seq
    charter = await remit.missions.charter(mission.id)
    notices = await remit.ledger.notes(mission.id, "notice")
    pins = [
        ("charter", Pinned(name="charter", sha256=await audit.charter(mission.id))),
        *pins_named(charter),
        *dict.fromkeys(("ceiling", pin) for note in notices if (pin := ceiling_in(note))),
    ]
    files = [
        File(role, pin, (await remit.missions.pinned(pin.sha256)).decode()) for role, pin in pins
    ]
    return Record(mission, charter, tuple(files), last, audit)


def pins_named(charter: Charter) -> Iterator[tuple[str, Pinned]]:
    yield "chain", charter.chain
    if charter.envelope:
        yield "envelope", charter.envelope
    if charter.own_envelope:
        yield "agent's envelope", charter.own_envelope
    yield from ((f"envelope of task {task}", pin) for task, pin in charter.task_envelopes.items())
    yield from (("bound", pin) for pin in charter.bounds)
    for ancestor in charter.ancestors:
        yield from ((f"envelope of ancestor {ancestor.mission}", p) for p in ancestor.envelopes)


def ceiling_in(entry: Entry) -> Pinned | None:
    """A worker notes its ceiling when it takes a mission up."""
    named = entry.kind == "notice" and entry.data.get("ceiling")
    return Pinned.model_validate(named) if named else None
