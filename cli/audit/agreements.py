"""Checks a ledger's approvals against the pinned envelopes, trusting no workflow's word."""

from collections.abc import Iterable, Sequence
from typing import Any

from remit.definitions.answers import Ask, Resolution, mission_of
from remit.definitions.charter import Charter
from remit.definitions.quorum import firer_of, grants_call, grants_scope, is_met
from remit.definitions.statements import Said, Vote, hash_of, moment
from remit.policies.approvers import Need, name_of, need_of
from remit.policies.envelope import Envelope
from remit.store.ledger import Entry

_REDACTED = "[redacted]"


class Unproven(Exception):
    pass


class Agreements:
    """Takes a mission's entries in order. Raises `Unproven` at the first that does not hold."""

    def __init__(
        self, mission: str, charter: Charter, envelopes: Iterable[tuple[str, Envelope]]
    ) -> None:
        # Two envelopes of a stack can share a name.
        self._rules: dict[tuple[str, str], list[Need | None]] = {}
        for name, envelope in envelopes:
            for index, rule in enumerate(envelope.rules):
                place = name, f"rules[{index}]"
                need = need_of(*place, rule, envelope.approvers) if rule.approvers else None
                if rule.action == "approve":
                    self._rules.setdefault(place, []).append(need)
        self._mission, self.firer = mission, firer_of(charter, mission)
        self._open: dict[str, Ask] = {}
        self._proven: set[str] = set()
        self.signatures: set[str] = set()
        self.unverified = 0
        """How many answers counted on a client's word alone."""
        self.unread: list[str] = []
        """Asks with approvers whose text was cut or redacted, and so is not what was signed."""

    def take(self, entry: Entry) -> None:
        try:
            self._take(entry)
        except (LookupError, TypeError, ValueError):
            raise Unproven("the entry is malformed, or answers an ask that is not open") from None

    def _take(self, entry: Entry) -> None:
        data = entry.data
        if entry.kind == "ask":
            self._asked(Ask.model_validate(data))
        elif entry.kind == "resolved":
            self._resolved(Resolution.model_validate(data))
        elif entry.verdict == "signed":
            votes = [Vote(**vote) for vote in data["votes"]]
            (said,) = self._check_votes(self._open[data["ask"]], votes)
            if (said.verdict, data["by"]) != ("approve", votes[0].name):
                raise Unproven("the approval is put down to someone who did not sign it")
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
            if need.exclude_firer and self.firer not in need.barred:
                raise Unproven("the ask does not bar whoever signed the firing")
        if (ask.mission, mission_of(ask.id)) != (self._mission, self._mission):
            raise Unproven("the ask is another mission's")
        if ask.needs and not ask.is_genuine:
            if not (ask.partial or _REDACTED in ask.text):
                raise Unproven("the ask's text is not that of the call that was signed")
            self.unread.append(ask.id)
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
        signed = self._check_votes(ask, answer.votes)
        wanted = "deny" if answer.outcome == "denied" else "approve"
        if {said.verdict for said in signed} != {wanted}:
            raise Unproven(f"no approver signed for the ask to be {answer.outcome}")
        if answer.by != " and ".join(vote.name for vote in answer.votes):
            raise Unproven("the answer is put down to someone who did not sign it")
        edit = None if answer.arguments is None else [ask.call, answer.arguments]
        edits_hold = all(_stands_for(said.arguments, edit) for said in signed)
        if not (edits_hold and _stands_for(signed[-1].reason, answer.text)):
            raise Unproven("the answer's reason or arguments are not those that were signed")
        if answer.outcome == "approved":
            if not _has_its_quorum(ask, answer):
                raise Unproven("the signatures are short of the quorum")
            self._proven.add(ask.id)

    def _check_votes(self, ask: Ask, votes: Sequence[Vote]) -> list[Said]:
        signed = []
        for vote in votes:
            if not (found := Said.read(vote)):
                raise Unproven(f"the signature of {vote.name} does not verify")
            key, said = found
            if name_of(ask.needs, key) != vote.name:
                raise Unproven(f"the pinned envelope does not give the key {key} to {vote.name}")
            if not _answers(said, ask):
                raise Unproven(f"the signature of {vote.name} is for another ask")
            signed.append(said)
            self.signatures.add(vote.signature)
        return signed


def _answers(said: Said, ask: Ask) -> bool:
    """It is for this opening of the ask, or for all of its kind in the mission."""
    if (said.ask, said.digest, said.opened_at) == (ask.id, ask.digest, moment(ask.opened_at)):
        return True
    same_kind = bool(ask.scope) and said.remember == hash_of(ask.scope)
    return same_kind and mission_of(said.ask) == ask.mission


def _stands_for(signed_hash: str, kept: object) -> bool:
    """The worker may have redacted what the approver's client did not."""
    return signed_hash == hash_of(kept) or (bool(signed_hash) and _REDACTED in str(kept))


def _has_its_quorum(ask: Ask, answer: Resolution) -> bool:
    if answer.scope and not grants_scope(ask.needs, answer.votes, ask.mission, answer.scope):
        return False
    if answer.arguments is None:
        return grants_call(ask, answer.votes)
    return is_met(ask, answer.votes)


def _ran(entry: Entry) -> bool:
    started = entry.kind in ("call", "child") or entry.data.get("status") == "ok"
    return started and entry.data.get("verdict") == "approve" and not entry.data.get("unasked")
