"""Checks a ledger's approvals against the pinned envelopes, trusting no workflow's word."""

from collections.abc import Sequence
from typing import Any

from remit.definitions.answers import Ask, Resolution
from remit.definitions.quorum import grants_call, grants_edit, grants_scope, is_met
from remit.definitions.statements import Said, Vote, moment
from remit.policies.approvers import Need, name_of, need_of
from remit.policies.envelope import Envelope
from remit.store.ledger import Entry

_REDACTED = "[redacted]"


class Unproven(Exception):
    pass


class Agreements:
    """Takes a mission's entries in order. Raises `Unproven` at the first that does not hold."""

    def __init__(self, envelopes: Sequence[tuple[str, Envelope]], firer: str | None) -> None:
        # Two envelopes of a stack can share a name.
        self._rules: dict[tuple[str, str], list[Need | None]] = {}
        for name, envelope in envelopes:
            for index, rule in enumerate(envelope.rules):
                place = name, f"rules[{index}]"
                need = need_of(*place, rule, envelope.approvers) if rule.approvers else None
                if rule.action == "approve":
                    self._rules.setdefault(place, []).append(need)
        self._firer = firer
        self._open: dict[str, Ask] = {}
        self._proven: set[str] = set()
        self.signatures: set[str] = set()
        self.unverified = 0
        """How many answers counted on a client's word alone."""

    def take(self, entry: Entry) -> None:
        data = entry.data
        if entry.kind == "ask":
            self._asked(Ask.model_validate(data))
        elif entry.kind == "resolved":
            self._resolved(Resolution.model_validate(data))
        elif entry.verdict == "signed":
            self._check_votes(self._open[data["ask"]], [Vote(**vote) for vote in data["votes"]])
        elif _ran(entry) and self._is_guarded(data) and data.get("ask") not in self._proven:
            raise Unproven(
                "the call ran under a rule that names approvers, with no signed approval"
            )

    def _is_guarded(self, data: dict[str, Any]) -> bool:
        return all(self._rules.get((data.get("envelope", ""), data.get("rule", "")), [None]))

    def _asked(self, ask: Ask) -> None:
        places = [(need.envelope, need.rule) for need in ask.needs]
        if self._is_guarded(dict(ask)) and (ask.envelope, ask.rule) not in places:
            raise Unproven("the ask leaves out the approvers that its rule names")
        for place, need in zip(places, ask.needs, strict=True):
            if need.model_copy(update={"barred": ()}) not in self._rules.get(place, ()):
                raise Unproven("the ask's approvers are not those of the pinned envelope")
            if need.exclude_firer and self._firer not in need.barred:
                raise Unproven("the ask does not bar whoever signed the firing")
        if ask.needs and not (ask.partial or _REDACTED in ask.text or ask.is_genuine):
            raise Unproven("the ask's text is not that of the call that was signed")
        self._open[ask.id] = ask

    def _resolved(self, answer: Resolution) -> None:
        ask = self._open.pop(answer.ask)
        if answer.outcome in ("expired", "withdrawn"):
            return
        if not ask.needs:
            if answer.verified or answer.votes:
                raise Unproven("the answer is marked as verified, and its ask names no approvers")
            self.unverified += 1
            return
        verdicts = self._check_votes(ask, answer.votes)
        if verdicts != {"deny" if answer.outcome == "denied" else "approve"}:
            raise Unproven(f"no approver signed for the ask to be {answer.outcome}")
        if answer.by != " and ".join(vote.name for vote in answer.votes):
            raise Unproven("the answer is put down to someone who did not sign it")
        if answer.outcome == "approved":
            if not _has_its_quorum(ask, answer):
                raise Unproven("the signatures are short of the quorum")
            self._proven.add(ask.id)

    def _check_votes(self, ask: Ask, votes: Sequence[Vote]) -> set[str]:
        """Returns the verdicts that they signed."""
        verdicts = set()
        for vote in votes:
            if not (found := Said.read(vote)):
                raise Unproven(f"the signature of {vote.name} does not verify")
            key, said = found
            if name_of(ask.needs, key) != vote.name:
                raise Unproven(f"the pinned envelope does not give the key {key} to {vote.name}")
            this = (said.ask, said.opened_at) == (ask.id, moment(ask.opened_at))
            if not (this or said.remember):
                raise Unproven(f"the signature of {vote.name} is for another ask")
            verdicts.add(said.verdict)
            self.signatures.add(vote.signature)
        return verdicts


def _has_its_quorum(ask: Ask, answer: Resolution) -> bool:
    if answer.scope and not grants_scope(ask.needs, answer.votes, ask.mission, answer.scope):
        return False
    if answer.arguments is None:
        return grants_call(ask, answer.votes)
    if _REDACTED in str(answer.arguments):
        return is_met(ask, answer.votes)
    return grants_edit(ask.needs, answer, ask.mission)


def _ran(entry: Entry) -> bool:
    started = entry.kind in ("call", "child") or entry.data.get("status") == "ok"
    return started and entry.data.get("verdict") == "approve" and not entry.data.get("unasked")
