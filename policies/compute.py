"""An envelope's compute bounds, and what a mission has spent against them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Literal

from remit.policies.frozen import Frozen

if TYPE_CHECKING:
    from remit.policies.envelope import Envelope

Bound = Literal["maxTurns", "maxToolCalls", "maxTokens", "maxCostUsd"]

USUAL_TURNS = 2
"""The intent and one reminder, where no envelope sets `maxTurns`."""
USUAL_ANSWERS, USUAL_APPROVALS = 3, 20
"""What a count of 0 stands for in `attention`."""
MODEL_DRAWS_ON: tuple[Bound, ...] = ("maxTokens", "maxCostUsd")


class Spend(Frozen):
    turns: int = 0
    model_calls: int = 0
    tool_calls: int = 0
    tokens: int = 0
    cost_usd: float = 0

    def __add__(self, other: Spend) -> Spend:
        return Spend(
            turns=self.turns + other.turns,
            model_calls=self.model_calls + other.model_calls,
            tool_calls=self.tool_calls + other.tool_calls,
            tokens=self.tokens + other.tokens,
            cost_usd=round(self.cost_usd + other.cost_usd, 12),
        )

    def at_least(self, other: Spend) -> Spend:
        return Spend(**{name: max(spent, getattr(other, name)) for name, spent in self})

    def against(self, bound: Bound) -> float:
        match bound:
            case "maxTurns":
                return self.turns
            case "maxToolCalls":
                return self.tool_calls
            case "maxTokens":
                return self.tokens
            case "maxCostUsd":
                return self.cost_usd


class Cap(Frozen):
    envelope: str
    bound: Bound
    limit: float
    pauses: bool
    """A person may grant the same budget once more."""

    @property
    def name(self) -> str:
        return f"{self.envelope}:{self.bound}"

    def allowance(self, renewals: Mapping[str, int]) -> float:
        return self.limit * (1 + renewals.get(self.name, 0))

    def describe(self, spend: Spend, renewals: Mapping[str, int]) -> str:
        return (
            f"the budget is exhausted: {spend.against(self.bound):.12g} spent of "
            f'{self.bound} {self.allowance(renewals):.12g} in envelope "{self.envelope}"'
        )


class Answerers(Frozen):
    """How many asks an agent may settle in one mission."""

    questions: int = 0
    approvals: int = 0


def caps_of(envelopes: Iterable[tuple[str, Envelope]]) -> tuple[Cap, ...]:
    """Those that end a mission come first, so that nobody is asked for a budget in vain."""
    caps = []
    for name, envelope in envelopes:
        compute = envelope.compute
        limits: dict[Bound, float] = {
            "maxTurns": compute.max_turns,
            "maxToolCalls": compute.max_tool_calls,
            "maxTokens": compute.max_tokens,
            "maxCostUsd": compute.max_cost_usd,
        }
        pauses = compute.on_exhausted == "pause_ask"
        caps += [
            Cap(envelope=name, bound=bound, limit=limit, pauses=pauses)
            for bound, limit in limits.items()
            if limit
        ]
    return tuple(sorted(caps, key=lambda cap: cap.pauses))


def exhausted(
    caps: Iterable[Cap], spend: Spend, renewals: Mapping[str, int], draws_on: tuple[Bound, ...] = ()
) -> Cap | None:
    """The first cap that is crossed, or has nothing left for a step that draws on it."""
    for cap in caps:
        left = cap.allowance(renewals) - spend.against(cap.bound)
        if left < 0 or (left == 0 and cap.bound in draws_on):
            return cap
    return None


def answerers_of(envelopes: Iterable[tuple[str, Envelope]]) -> Answerers:
    grants = [envelope.attention for _, envelope in envelopes]
    questions = ((a.max_agent_answers or USUAL_ANSWERS) * a.allow_agent_answers for a in grants)
    approvals = (
        (a.max_agent_approvals or USUAL_APPROVALS) * a.allow_agent_approvals for a in grants
    )
    return Answerers(questions=min(questions, default=0), approvals=min(approvals, default=0))
