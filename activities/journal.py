"""A call's start and result, under its key. It is why no crash repeats a finished call."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from remit.activities.redaction import Redactor
from remit.activities.requests import Outcome, Token
from remit.activities.values import Draft, Values, encodable
from remit.definitions.chain import Task
from remit.definitions.flow import first_match
from remit.policies.compute import Spend
from remit.store.ledger import Entry, FileVersion, Item, Kind, Ledger


class Recalled(NamedTuple):
    outcome: Outcome | None
    starts: int


class Journal:
    def __init__(self, ledger: Ledger, values: Values, redactor: Redactor) -> None:
        self._ledger, self._values, self._redactor = ledger, values, redactor

    async def recall(self, mission: str, key: str) -> Recalled:
        entries = await self._ledger.under(mission, key)
        outcome = next((e.data["outcome"] for e in entries if e.key == key), None)
        starts = sum(entry.kind == "call" for entry in entries)
        return Recalled(None if outcome is None else Outcome.model_validate(outcome), starts)

    async def note(
        self, mission: str, entries: Sequence[Entry], items: Sequence[Item] = ()
    ) -> set[str]:
        """Returns the keys that were new."""
        return await self._ledger.append(mission, entries, items)

    async def keep(self, mission: str, new: Draft, entries: Sequence[Entry] = ()) -> Outcome:
        """For a value that comes out the same however often it is made."""
        await self.note(mission, entries, [new.item])
        self._values.stored(mission, new)
        return Outcome(value=new.ref)

    async def settle(
        self,
        mission: str,
        key: str,
        kind: Kind,
        data: dict[str, Any],
        outcome: Outcome,
        spend: Spend,
        drafts: Sequence[Draft] = (),
        notes: Sequence[Entry] = (),
        seen: FileVersion | None = None,
    ) -> Outcome:
        """Stores the result with all that came of it. If another attempt was first, its holds."""
        stored = outcome.model_dump(mode="json", exclude_defaults=True)
        entry = Entry(key=key, kind=kind, data={**data, "outcome": stored})
        total = (spend + outcome.spent).model_dump_json() if outcome.spent else None
        items = [new.item for new in drafts]
        if key not in await self._ledger.append(mission, [entry, *notes], items, seen, total):
            first, _ = await self.recall(mission, key)
            if first is None:
                raise LookupError(f"mission {mission} is not in the store")
            return first
        for new in drafts:
            self._values.stored(mission, new)
        return outcome

    def excerpt(self, text: str, length: int) -> str:
        """Fit for the ledger and for Temporal. A secret that the cut would split is still found."""
        redacted = self._redactor.redact(encodable(text[: length + 4096]))
        whole = len(redacted) <= length and len(text) <= length + 4096
        return redacted if whole else redacted[: length - 1] + "…"

    def redacted(self, data: Any) -> Any:
        return self._redactor.redacted(data)

    def token(self, task: Task, text: str) -> Token:
        branch = first_match(task.transition.branches, text)
        return Token(branch=branch, excerpt=self.excerpt(text, 80))
