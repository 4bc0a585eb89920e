"""Asks, the answers that anyone may send, and what becomes of them."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, StrictBool, model_validator

from remit.definitions.statements import Vote, hash_of
from remit.policies.approvers import Need, progress_of
from remit.policies.documents import MAX_NESTING, too_deep
from remit.policies.frozen import Frozen

ANSWER_SIGNAL = "answer"
MAX_ANSWER_BYTES = 64 << 10
"""An answer travels in Temporal's history."""

AskKind = Literal["permission", "question", "outcome_unknown", "budget"]
Actor = Literal["person", "agent"]
Short = Annotated[str, Field(max_length=256)]


class Ask(Frozen):
    id: str
    mission: str
    kind: AskKind
    summary: str
    text: str = ""
    """The whole command, diff or question, unless `partial`."""
    partial: bool = False
    """The text was cut or redacted. The store has all of it."""
    call: str = ""
    tool: str = ""
    digest: str = ""
    envelope: str = ""
    rule: str = ""
    reason: str = ""
    scope: dict[str, Any] | None = None
    """What an approval for the rest of the mission would cover, where one can be given."""
    timeout_s: int = 0
    opened_at: datetime | None = None
    expires_at: datetime | None = None
    needs: tuple[Need, ...] = ()
    """With any, only a named approver's signed answer counts."""
    votes: tuple[Vote, ...] = ()
    """The approvals so far, while they fall short of a quorum."""
    binding: str = ""
    """With `needs`: the hash of all that the digest covers, other than the text and the scope."""

    @property
    def progress(self) -> str:
        """Who must approve, and who has. Empty if the ask names no approvers."""
        return progress_of(self.needs, {vote.key for vote in self.votes})

    @property
    def is_genuine(self) -> bool:
        """Whether the text and the scope are those of the call that the id and digest stand for."""
        digest = call_digest(self.binding, self.text, self.scope)
        return (digest, ask_id(self.mission, digest)) == (self.digest, self.id)


class Answer(Frozen):
    """The payload of the public `answer` signal."""

    # A misspelt `arguments` must not approve the call as it was.
    model_config = ConfigDict(extra="forbid")

    ask: Short
    verdict: Literal["approve", "deny"] | None = None
    answer: str | None = None
    id: Short = ""
    by: Short = ""
    actor: Actor = "person"
    reason: str = ""
    signature: str = ""
    remember: StrictBool = False
    """Approve calls within the ask's scope for the rest of the mission."""
    arguments: dict[str, Any] | None = None
    """Approve the call with these arguments in place of the model's."""
    partial: StrictBool = False
    """`answer` was redacted. The store has all of it, as `answer/ID`."""

    @model_validator(mode="after")
    def _says_one_thing(self) -> Self:
        if (self.verdict is None) == (self.answer is None):
            raise ValueError('give either "verdict" or "answer"')
        extras = self.remember + (self.arguments is not None)
        if extras > (self.verdict == "approve"):
            raise ValueError('only an approval takes "remember" or "arguments", and not both')
        if too_deep(self.arguments):
            raise ValueError(f'"arguments" is nested deeper than {MAX_NESTING} levels')
        return self

    def misfit(self, ask: Ask) -> str | None:
        """Why this cannot settle `ask`."""
        if ask.kind == "question":
            return "a question takes an answer or a denial" if self.verdict == "approve" else None
        if self.answer is not None:
            return "this ask takes an approval or a denial, not an answer in words"
        if self.arguments is not None and ask.kind != "permission":
            return "only a permission ask can be approved with other arguments"
        if self.remember and ask.scope is None:
            return "this call can only be approved once, since no scope describes it safely"
        if self.actor == "agent" and ask.needs:
            return "only a named approver can answer this ask, and no agent"
        plain = ask.kind == "permission" and not self.remember and self.arguments is None
        if self.actor == "agent" and not plain:
            return "only a person can give this answer"
        return None


class Resolution(Frozen):
    """An approved one is a grant: good once, for the call with this digest."""

    ask: str
    outcome: Literal["approved", "edited", "denied", "answered", "expired", "withdrawn"]
    """`edited`: an approver gave other arguments, and is no quorum alone."""
    at: datetime
    kind: AskKind = "permission"
    call: str = ""
    digest: str = ""
    envelope: str = ""
    rule: str = ""
    answer_id: str = ""
    by: str = ""
    actor: Actor | None = None
    text: str = ""
    """The answer to a question, or the reason given."""
    arguments: dict[str, Any] | None = None
    scope: dict[str, Any] | None = None
    partial: bool = False
    verified: bool = False
    """`by` is who the envelope says holds the keys of `votes`, and not just a client's word."""
    votes: tuple[Vote, ...] = ()

    def counts(self, answer_id: str) -> bool:
        return answer_id in (self.answer_id, *(vote.answer_id for vote in self.votes))

    def __str__(self) -> str:
        who = f" by {self.by} ({'verified' if self.verified else self.actor})" if self.actor else ""
        return f"{self.outcome}{who}"


class Board(Frozen):
    """A mission's memo, from which asks are listed and answered with Temporal alone."""

    asks: tuple[Ask, ...] = ()
    resolved: tuple[Resolution, ...] = ()
    """The latest few, without their texts."""
    ignored: dict[str, str] = Field(default_factory=dict)
    """The latest few answers that did not count: the answer's id, and why."""


def call_digest(binding: str, text: str, scope: dict[str, Any] | None) -> str:
    """Made so that whoever has read the text can check it, without the call's arguments."""
    return hash_of([binding, text, scope])


def ask_id(mission: str, digest: str) -> str:
    """It starts with what sets it apart, and ends with the workflow to signal."""
    return f"{digest[:10]}-{mission}"


def mission_of(ask: str) -> str:
    return ask.partition("-")[2]
