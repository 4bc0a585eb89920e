"""Checks approvers' signatures again where the call runs, since a workflow's state is no proof."""

from remit.activities.pinned import PinnedMission
from remit.definitions.answers import Resolution
from remit.definitions.quorum import firer_of, grants_edit, grants_scope
from remit.policies.approvers import barring
from remit.policies.verdicts import Action, Verdict

UNPROVEN = "Denied: the approval lacks the signatures that the envelope asks for."


def without_firer(verdict: Verdict, mission: PinnedMission, task: str) -> Verdict:
    """Bars whoever fired the mission, where a rule says to. If that cannot be done, it denies."""
    if verdict.action is not Action.APPROVE or not any(n.exclude_firer for n in verdict.needs):
        return verdict
    firer, needs = firer_of(mission.charter, mission.id), []
    for need in verdict.needs:
        # An envelope can take another's name, so each of that name must know the firer's key.
        named = [each for name, each in mission.stacks[task].envelopes if name == need.envelope]
        try:
            needs.append(barring(need, firer, *(envelope.approvers for envelope in named)))
        except ValueError as error:
            blame = {"envelope": need.envelope, "rule": need.rule, "reason": f"The {error}."}
            return verdict.model_copy(update={"action": Action.DENY, **blame})
    return verdict.model_copy(update={"needs": tuple(needs)})


def stands(grant: Resolution, verdict: Verdict, mission: str) -> bool:
    """Whether an edit, or an approval for the rest of the mission, satisfies these approvers."""
    if not verdict.needs:
        return True
    if grant.arguments is None:
        return grants_scope(verdict.needs, grant.votes, mission, grant.scope)
    return grants_edit(verdict.needs, grant, mission)
