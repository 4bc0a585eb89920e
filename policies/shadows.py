"""Finds rules that can never apply, because an earlier one takes all their calls."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from remit.policies.documents import Place
from remit.policies.envelope import Condition, Rule
from remit.policies.globs import glob_of
from remit.policies.wording import entries


class _Claim(NamedTuple):
    """A condition, as the alternatives that satisfy it."""

    key: str
    op: str
    members: frozenset[str]


def shadows(rules: Sequence[tuple[Place, Rule]]) -> Iterator[tuple[Place, Place]]:
    """Each shadowed place, with the first place that shadows it. A place may have several rules."""
    claims = [[_claim(condition) for condition in rule.when] for _, rule in rules]
    by_anchor: dict[str, list[int]] = {}
    shadowed: dict[Place, Place | None] = {}
    for index, (place, rule) in enumerate(rules):
        # Only rules that share an alternative can shadow, which keeps this far from quadratic.
        anchors = {anchor for claim in claims[index] for anchor in _anchors(claim)}
        candidates = sorted({n for anchor in {"", *anchors} for n in by_anchor.get(anchor, ())})
        earlier = next(
            (
                rules[n][0]
                for n in candidates
                if _covers(rules[n][1], claims[n], rule, claims[index])
            ),
            None,
        )
        shadowed[place] = earlier and shadowed.get(place, earlier)
        if earlier is None:
            for anchor in claims[index][0].members if rule.when else ("",):
                by_anchor.setdefault(anchor, []).append(index)
    return ((place, earlier) for place, earlier in shadowed.items() if earlier)


def _claim(condition: Condition) -> _Claim:
    op, value = condition.op.replace("ask_always", "blacklist"), condition.value
    if op == "glob":
        members = list(glob_of(value).patterns)
    elif op in ("eq", "no_command_substitution"):
        members = [value if op == "eq" else op]
    else:
        members = [" ".join(entry.split()) for entry in entries(value)]
    return _Claim(condition.key, op, frozenset(members))


def _anchors(claim: _Claim) -> set[str]:
    return {wider for member in claim.members for wider in _wider(claim.op, member)}


def _wider(op: str, member: str) -> set[str]:
    """The alternatives that take in all that `member` does."""
    if op == "glob":
        parts = member.split("/")
        trees = ("/".join([*parts[:n], "**"]) for n in range(len(parts) + 1))
        return {member, *(tree for tree in trees if not set(tree.replace("**", "")) & set("*?["))}
    if op == "host":
        return {member.split(".", n)[-1] for n in range(member.count(".") + 1)}
    if op == "command_prefix_allowlist" and " -" not in member:  # a spelt flag adds to an entry
        return {member.rsplit(" ", n)[0] for n in range(member.count(" ") + 1)}
    return {member}


def _covers(earlier: Rule, needs: list[_Claim], later: Rule, given: list[_Claim]) -> bool:
    if not earlier.applies_to(later.tools, later.tool):
        return False
    # A shell condition sees more on a rule that asks or denies than on one that allows.
    sees_less = earlier.action == "allow" and later.action != "allow"
    if sees_less and any("command" in need.op for need in needs):
        return False
    return all(
        any(
            (need.key, need.op) == (claim.key, claim.op)
            and all(not need.members.isdisjoint(_wider(need.op, m)) for m in claim.members)
            for claim in given
        )
        for need in needs
    )
