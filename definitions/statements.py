"""What people sign: an answer to an ask, and the firing of a mission."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, ClassVar, Self

from pydantic import ValidationError

from remit.policies.approvers import Need, are_met
from remit.policies.frozen import Frozen
from remit.policies.sshsig import signer_of


class Signed(Frozen):
    statement: str
    """The exact text that was signed."""
    signature: str
    key: str
    """The signer's fingerprint, for people to read. Checks go by the signature alone."""


class Vote(Signed):
    """A named approver's answer, verified."""

    name: str
    answer_id: str = ""


class Statement(Frozen):
    namespace: ClassVar[str]

    @property
    def text(self) -> str:
        """One line of JSON, with sorted keys, no spaces and no line break."""
        return _canonical(self.model_dump(exclude_defaults=True))

    def signer(self, signature: str) -> str:
        """Their fingerprint. Raises `ValueError`, saying what is wrong."""
        return signer_of(signature, self.namespace, self.text.encode()).fingerprint

    @classmethod
    def read(cls, signed: Signed) -> tuple[str, Self] | None:
        """Who signed what, if the signature holds."""
        with suppress(ValidationError, ValueError):
            said = cls.model_validate_json(signed.statement)
            if said.text == signed.statement and said.signer(signed.signature) == signed.key:
                return signed.key, said
        return None


class Said(Statement):
    """An answer. What could hold a secret is there as its SHA-256."""

    namespace: ClassVar[str] = "answer@remit"

    ask: str
    digest: str
    opened_at: str
    """An ask that is opened again takes new signatures."""
    verdict: str
    reason: str = ""
    remember: str = ""
    """Of the scope."""
    arguments: str = ""
    """Of the call's key and its new arguments, as a list of two."""


class Firing(Statement):
    namespace: ClassVar[str] = "firing@remit"

    chain: str
    workspace: str
    mission: str = ""
    """Absent for a trigger or a schedule, which fires any number."""


def hash_of(value: Any) -> str:
    """Nothing has no hash."""
    return "" if value in (None, "") else hashlib.sha256(_canonical(value).encode()).hexdigest()


def moment(time: datetime | None) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%fZ}" if time else ""


def approved_by(needs: Sequence[Need], votes: Iterable[Vote], *any_of: Mapping[str, str]) -> bool:
    """Whether every quorum signed approvals that say all of one of `any_of`. It verifies each."""
    read = [found for vote in votes if (found := Said.read(vote)) and found[1].verdict == "approve"]
    return any(
        are_met(needs, {key for key, said in read if terms.items() <= dict(said).items()})
        for terms in any_of
    )


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))
