"""Holds a mission's own file of effects, and what its user was told, against the promises."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.chaos.stories import Story


class Said(NamedTuple):
    """An answer, noted before it was first sent."""

    kind: str
    step: str
    outcome: str
    runs: int
    """How often the step's effect had run by then."""


@dataclass
class Account:
    """All that the user of one mission knows at first hand."""

    story: Story
    mission: str | None = None
    """Once its firing is acknowledged."""
    said: dict[str, Said] = field(default_factory=dict)
    acknowledged: set[str] = field(default_factory=set)
    """The asks whose answer was."""


class Shown(NamedTuple):
    """What remit shows of a mission and its children at the end. It is on trial, not evidence."""

    status: str
    reason: str
    reports: list[str]
    outcomes: dict[str, str]


def faults(account, effects, shown):
    """`effects` is the file's lines, and `shown` is None for a mission that remit does not know."""
    runs = Counter(effects)
    for step in account.story.effects:
        yield from _too_often(account, step, runs[step])
    if not account.mission:
        return
    if not shown:
        yield "lost: the mission"
        return
    for ask in account.acknowledged:
        if shown.outcomes.get(ask) != (said := account.said[ask]).outcome:
            yield f"lost: {said.step} was {said.outcome}, and is {shown.outcomes.get(ask)}"
    if shown.status != ("stuck" if account.story.unaffordable else "landed"):
        yield f"lost: the mission is {shown.status}: {shown.reason}"
        return
    for step in account.story.effects:
        if runs[step] < (least := _least(account, step)):
            yield f"lost: {step} ran {runs[step]} times, not {least}"
    yield from _of_reports(account.story, Counter(shown.reports))


def _too_often(account, step, runs):
    if step in account.story.unaffordable:
        if runs:
            yield f"over budget: {step}"
        return
    permitted, again = step.startswith(("free", "held")), 0
    # Each answer, and then the end, must find no more runs than were allowed before it.
    for said in [*_answers(account, step), Said("end", step, "", runs)]:
        if said.runs and not permitted:
            yield f"ran without its verdict: {step}"
            return
        if said.runs > 1 + again:
            yield f"repeated with no ask: {step} ran {said.runs} times"
            return
        if said.outcome == "approved":
            permitted |= said.kind == "permission"
            again += said.kind == "outcome_unknown"


def _least(account, step):
    if answers := _answers(account, step):
        return answers[-1].runs + (answers[-1].outcome == "approved")
    return int(not step.startswith("forbidden") and step not in account.story.unaffordable)


def _answers(account, step):
    return [said for said in account.said.values() if said.step == step]


def _of_reports(story, reports):
    """The mission went on past each, so each was acknowledged."""
    for step in (*story.steps, *story.child):
        if step.startswith("report") and not reports[step]:
            yield f"lost: {step}"
        # An agent that was killed before it heard the acknowledgement reports anew.
        if reports[step] > 1 and story.way in ("chain", "write"):
            yield f"repeated with no ask: {step}"
