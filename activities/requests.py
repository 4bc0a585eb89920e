"""What passes between a workflow and its activities: control state and references, no content."""

from datetime import datetime

from pydantic import Field
from temporalio import activity

from remit.activities.models.prompt import FailureKind
from remit.definitions.answers import Ask, Resolution
from remit.definitions.chain import ValueType
from remit.definitions.terms import Terms
from remit.policies.compute import Cap, Spend
from remit.policies.frozen import Frozen
from remit.store.ledger import Entry
from remit.store.missions import Ended


def mission_id() -> str:
    """The mission of the running activity. No request can name another."""
    return activity.info().workflow_id or ""


def was_stopped() -> bool:
    """Whether the workflow cancelled the running activity. If not, it will be dispatched again."""
    why = activity.cancellation_details()
    return why is not None and why.cancel_requested


class Ref(Frozen):
    """A value in the store."""

    type: ValueType
    key: str = ""
    text: str = ""
    """In place of `key`, a message of the workflow's own."""
    pending: tuple[bool, ...] = ()
    """For each call that a conversation has yet to answer: whether it is a quick read."""
    reply: str = ""
    """The reply that made those calls. It names them, whichever task comes to run them."""
    empty: bool = False
    """A conversation with no message."""


def type_of(value: object) -> ValueType:
    kinds: dict[type, ValueType] = {str: "string", int: "int", type(None): "nil"}
    return kinds.get(type(value), "json")


def literal(text: str) -> Ref:
    return Ref(type="string", text=text)


class Opening(Frozen):
    """The input of a mission's workflow."""

    terms: Terms
    input: Ref


class Work(Frozen):
    step: str
    """Names what the activity stores, so that a second dispatch finds the first one's result."""
    task: str
    value: Ref
    edges: dict[str, int] = Field(default_factory=dict)


class RenderRequest(Work):
    variables: dict[str, Ref] = Field(default_factory=dict)


class GatedWork(Work):
    spend: Spend
    renewals: dict[str, int] = Field(default_factory=dict)
    timeout: float | None = None
    delegates: bool = False
    """It has started children, whose spend counts as its own."""


class ModelRequest(GatedWork):
    candidate: int = 0
    fallback: bool = False
    squeeze: int = 0
    """How often the provider has found this conversation too long."""


class ToolRequest(GatedWork):
    answers: tuple[Resolution, ...] = ()
    grants: tuple[Resolution, ...] = ()
    """Approvals that hold for the rest of the mission."""
    asking: tuple[str, ...] = ()
    """Calls with an open ask. They wait for its answer, which may yet be a denial."""
    closed_children: tuple[str, ...] = ()
    """Those whose workflow runs no more."""


class TurnRequest(Frozen):
    number: int
    intent: Ref
    history: Ref | None = None


class Ending(Frozen):
    status: Ended
    reason: Ref
    output: Ref | None = None
    blocked: bool = False
    """Report the output's last words as a blocker."""


class EndRequest(Frozen):
    ending: Ending
    spend: Spend
    is_agent: bool


class Notes(Frozen):
    entries: tuple[Entry, ...]
    error: Ref | None = None
    """Its text is added to the entries as `error`."""


class SignalTimes(Frozen):
    times: tuple[datetime, ...]


class Failure(Frozen):
    error: Ref
    kind: FailureKind = "fatal"
    retry_after: float = 0
    more_candidates: bool = False
    final: bool = False
    """Another attempt would repeat an effect, or go against a refusal."""


class Token(Frozen):
    """A result token that is free text: the branch that it takes, and how it begins."""

    branch: int | None
    excerpt: str


class Awaited(Frozen):
    """A child mission, and what to start it with if it has not been started."""

    mission: str
    opening: Opening | None = None
    keywords: tuple[tuple[str, str], ...] = ()


class Outcome(Frozen):
    value: Ref | None = None
    token: Token | None = None
    spent: Spend | None = None
    seconds: float = 0
    call: str = ""
    """The call that this settles."""
    settled: tuple[str, ...] = ()
    """Of an external agent's turn: the calls whose answers are used up."""
    failure: Failure | None = None
    ending: Ending | None = None
    asks: tuple[Ask, ...] = ()
    """Nothing ran. The first is for this call, and any others for the calls queued behind it."""
    exhausted: Cap | None = None
    """Nothing ran."""
    used: Spend | None = None
    """What counted against that cap."""
    compacted: Ref | None = None
    """The conversation to go on from: summed up, or with the words of a reply that was stopped."""
    awaits: Awaited | None = None
    """The call has no result until this child asks or ends."""
