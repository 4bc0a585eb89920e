"""A mission's input. Continue-as-new passes the same, with the progress so far."""

from pydantic import BaseModel, ConfigDict, Field

from remit.activities.requests import Opening, Ref
from remit.definitions.answers import Ask, Resolution
from remit.policies.compute import Answerers, Spend


class State(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Cursor(State):
    """Where a run of the chain stands."""

    task: str
    value: Ref
    variables: dict[str, Ref]
    edges: dict[str, int] = Field(default_factory=dict)
    attempt: int = 0
    working: Ref | None = None
    """The task's input once prepared, and then with each result added."""
    seconds: float = 0
    """How long this attempt has worked. Waiting for a person does not count."""
    output: Ref | None = None
    """Set once the run has reached its end."""


class GateState(State):
    open: dict[str, Ask] = Field(default_factory=dict)
    answers: list[Resolution] = Field(default_factory=list)
    """For calls that have not settled yet."""
    grants: list[Resolution] = Field(default_factory=list)
    resolved: list[Resolution] = Field(default_factory=list)
    ignored: dict[str, str] = Field(default_factory=dict)
    on_team: bool = False
    ceiling: Answerers | None = None
    """What the worker's ceiling allows, if it has one."""
    agent_answers: int = 0
    agent_approvals: int = 0
    entries: int = 0


class Talk(State):
    """A conversation's prompts are numbered from 1. Each of these is the highest so far."""

    said: int = 0
    cancelled: int = 0
    paid: int = 0
    """Counted against `maxTurns`."""
    ended: int = 0


class Progress(State):
    spend: Spend = Field(default_factory=Spend)
    renewals: dict[str, int] = Field(default_factory=dict)
    steps: int = 0
    idle_steps: int = 0
    """Tasks since a model or tool last answered."""
    children: list[str] = Field(default_factory=list)
    history: Ref | None = None
    cursor: Cursor | None = None
    gate: GateState = Field(default_factory=GateState)
    talk: Talk = Field(default_factory=Talk)


class Start(Opening):
    progress: Progress | None = None
