"""Checks an export by itself: it needs no stack, and reads one line at a time."""

import hashlib
import json
from collections.abc import Iterator
from typing import IO, Any

from remit.cli.audit.agreements import Agreements, Unproven
from remit.cli.audit.export import FORMAT
from remit.cli.audit.record import File, ceiling_in, pins_named
from remit.definitions.charter import Charter, Pinned
from remit.definitions.statements import moment
from remit.policies.envelope import Envelope
from remit.policies.frozen import Frozen
from remit.policies.problems import Invalid
from remit.policies.wording import counted
from remit.store.audit import Link

_LONGEST_LINE = 64 << 20


class Checked(Frozen):
    ok: bool
    fault: str = ""
    line: int = 0
    """Where the fault is."""
    mission: str = ""
    status: str = ""
    entries: int = 0
    head: str = ""
    after_head: int | None = None
    """How many entries follow the one whose hash was given."""
    signatures: int = 0
    unverified_answers: int = 0
    fired_by_key: str | None = None
    redacted_files: tuple[str, ...] = ()
    """A secret was taken out of these, so they cannot be compared with their SHA-256."""
    unread_asks: tuple[str, ...] = ()

    def lines(self) -> Iterator[str]:
        entries = counted(self.entries, "entry", "entries")
        yield f"mission {self.mission} ({self.status}): {entries}, intact"
        yield f"head: {self.head}"
        yield (
            f"{counted(self.signatures, 'signature')} verified, and "
            f"{counted(self.unverified_answers, 'answer')} taken on a client's word"
        )
        if self.fired_by_key:
            yield f"the firing was signed with {self.fired_by_key}"
        for name in self.redacted_files:
            yield f"not checked: {name} was redacted, so it cannot be compared with its pin"
        for ask in self.unread_asks:
            yield f"not checked: the text of ask {ask} is cut or redacted, so not what was signed"
        if self.after_head is None:
            yield "Anyone can rebuild a chain. Compare the head with one kept elsewhere: --head."
        elif self.after_head:
            vouched = counted(self.entries - self.after_head, "entry", "entries")
            yield f"Your hash vouches for only the first {vouched}."
        else:
            yield "The head is the one that you kept."


def verify(file: IO[bytes], head: str | None = None) -> Checked:
    """`head` is an entry's hash that was kept elsewhere."""
    rows = _Rows(file)
    try:
        return _check(rows, head)
    except Unproven as fault:
        return Checked(ok=False, fault=str(fault), line=rows.number)
    except (Invalid, LookupError, TypeError, ValueError, AttributeError, RecursionError):
        return Checked(
            ok=False, fault="this is not a line that an export has here", line=rows.number
        )


class _Rows:
    """The lines as data, with a digest of those that are behind."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._seal = file, hashlib.sha256()
        self.number = 0
        self.row: dict[str, Any] = {}

    @property
    def digest(self) -> str:
        return self._seal.hexdigest()

    def advance(self) -> bool:
        """False at the end of the file."""
        if self.row:
            self._seal.update(json.dumps(self.row).encode())
        while line := self._file.readline(_LONGEST_LINE):
            self.number += 1
            if line.strip():
                self.row = json.loads(line.decode("utf-8-sig"), object_pairs_hook=_without_repeats)
                return True
        return False

    def step(self) -> None:
        if not self.advance():
            raise Unproven("the export stops before its closing line, so it was cut short")

    def of_type(self, wanted: str) -> Iterator[dict[str, Any]]:
        while self.row["type"] == wanted:
            yield self.row
            self.step()


def _check(rows: _Rows, kept: str | None) -> Checked:
    rows.step()
    header = rows.row
    if (header["type"], header["format"]) != ("mission", FORMAT):
        raise Unproven(f"the first line is not the header of a {FORMAT} export")
    rows.step()
    files = [_intact(row) for row in rows.of_type("file")]
    charter, envelopes = _terms(files)
    agreements = Agreements(header["id"], charter, ((p.name, e) for p, e in envelopes.items()))
    if charter.firing and not agreements.firer and not files[0]["redacted"]:
        raise Unproven("the firing's signature does not verify, or is another mission's")
    head, entries, status, kept_at = files[0]["sha256"], 0, "open", None
    for row in rows.of_type("entry"):
        link = Link.model_validate({**row, "mission": header["id"]})
        if link.hash_after(head) != link.hash or row["at"] != moment(link.at):
            raise Unproven(f"entry {link.seq} was changed, or one before it was removed")
        if (ceiling := ceiling_in(link)) and ceiling not in envelopes:
            raise Unproven("the worker's ceiling is not among the files")
        agreements.take(link)
        head, entries = link.hash, entries + 1
        status = link.data["status"] if link.kind == "ended" else status
        kept_at = entries if head == kept else kept_at
    if not entries or header["status"] not in ("open", status):
        raise Unproven("the entries stop before the mission's end, so some were removed")
    if rows.row != {"type": "end", "entries": entries, "head": head, "sha256": rows.digest}:
        raise Unproven("the closing line is not that of the lines before it")
    if rows.advance():
        raise Unproven("something was added after the closing line")
    if kept and kept_at is None:
        raise Unproven("no entry has the hash that you kept: this record was rewritten or cut")
    return Checked(
        ok=True,
        mission=header["id"],
        status=status,
        entries=entries,
        head=head,
        after_head=None if kept_at is None else entries - kept_at,
        signatures=len(agreements.signatures),
        unverified_answers=agreements.unverified,
        fired_by_key=agreements.firer,
        unread_asks=tuple(agreements.unread),
        redacted_files=tuple(row["name"] for row in files if row["redacted"]),
    )


def _intact(row: dict[str, Any]) -> dict[str, Any]:
    if not row["redacted"] and hashlib.sha256(row["text"].encode()).hexdigest() != row["sha256"]:
        raise Unproven(f"the {row['role']} is not the file that was pinned")
    return row


def _terms(files: list[dict[str, Any]]) -> tuple[Charter, dict[Pinned, Envelope]]:
    charter = Charter.model_validate_json(files[0]["text"])
    given = [File(row["role"], Pinned.model_validate(row), row["text"]) for row in files[1:]]
    if [(role, pin) for role, pin, _ in given if role != "ceiling"] != list(pins_named(charter)):
        raise Unproven("the files are not those that the charter pins")
    return charter, {file.pin: file.document.parse(Envelope) for file in given[1:]}


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Another reader might take the other of two values."""
    if len(found := dict(pairs)) < len(pairs):
        raise Unproven("a key is repeated")
    return found
