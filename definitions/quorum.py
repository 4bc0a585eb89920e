"""Counts signed answers toward an ask's quorums, and tells who signed a firing."""

from collections.abc import Sequence

from remit.definitions.answers import Answer, Ask, Resolution, mission_of
from remit.definitions.charter import Charter
from remit.definitions.statements import Firing, Said, Vote, approved_by, hash_of, moment
from remit.policies.approvers import Need, are_met, name_of


def statement(ask: Ask, answer: Answer) -> Said:
    """What an approver signs to give this answer."""
    return Said(
        ask=ask.id,
        digest=ask.digest,
        opened_at=moment(ask.opened_at),
        verdict=answer.verdict or "",
        reason=hash_of(answer.reason),
        remember=hash_of(ask.scope) if answer.remember else "",
        arguments="" if answer.arguments is None else hash_of([ask.call, answer.arguments]),
    )


def vote_of(ask: Ask, answer: Answer) -> Vote:
    """Raises `ValueError`, saying why the answer does not count."""
    if not answer.signature:
        raise ValueError(f"it is not signed, and this ask needs {ask.progress}")
    said = statement(ask, answer)
    key = said.signer(answer.signature)
    if why := objection(ask, answer, key):
        raise ValueError(why)
    name = name_of(ask.needs, key) or key
    return Vote(
        statement=said.text, signature=answer.signature, key=key, name=name, answer_id=answer.id
    )


def objection(ask: Ask, answer: Answer, key: str) -> str | None:
    """Why this answer would not count if `key` signed it. Any member may deny."""
    if not (name := name_of(ask.needs, key)):
        return f"the key {key} is not among the approvers, and this ask needs {ask.progress}"
    if answer.verdict == "deny":
        return None
    if not any(need.agreed([key]) for need in ask.needs):
        return f"{name} fired this mission, and may not approve its calls"
    counted = {vote.key for vote in ask.votes}
    adds = any(need.agreed(counted) != need.agreed({key, *counted}) for need in ask.needs)
    return None if adds or answer.arguments is not None else f"{name} has approved it already"


def is_met(ask: Ask, votes: Sequence[Vote]) -> bool:
    return are_met(ask.needs, {vote.key for vote in votes})


def all_remember(votes: Sequence[Vote]) -> bool:
    """Of votes that were verified."""
    return all(Said.model_validate_json(vote.statement).remember for vote in votes)


def grants_call(ask: Ask, votes: Sequence[Vote]) -> bool:
    """Whether the signatures approve this very call, or all calls of its kind."""
    this = {"ask": ask.id, "digest": ask.digest, "arguments": ""}
    return approved_by(ask.needs, votes, this) or grants_scope(
        ask.needs, votes, ask.mission, ask.scope
    )


def grants_scope(needs: Sequence[Need], votes: Sequence[Vote], mission: str, scope: object) -> bool:
    """Whether every quorum agreed to this scope for the rest of this mission."""
    asks = {found[1].ask for vote in votes if (found := Said.read(vote))}
    terms = ({"ask": a, "remember": hash_of(scope)} for a in asks if mission_of(a) == mission)
    return scope is not None and approved_by(needs, votes, *terms)


def grants_edit(needs: Sequence[Need], edit: Resolution, mission: str) -> bool:
    """Whether whoever wrote the new arguments is every quorum alone."""
    terms = {"ask": edit.ask, "arguments": hash_of([edit.call, edit.arguments])}
    return mission_of(edit.ask) == mission and approved_by(needs, edit.votes, terms)


def firer_of(charter: Charter, mission: str) -> str | None:
    """Their fingerprint, if what they signed is the firing of this very mission or its family."""
    if not (charter.firing and (found := Firing.read(charter.firing))):
        return None
    key, firing = found
    first = charter.ancestors[0].mission if charter.ancestors else mission
    same_chain = bool(charter.ancestors) or firing.chain == charter.chain.sha256
    ours = firing.mission in ("", first) and firing.workspace == charter.workspace
    return key if same_chain and ours else None
