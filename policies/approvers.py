"""Named approvers: an envelope's groups of keys, and who must agree to an ask."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, model_validator

from remit.policies.documents import Authored
from remit.policies.frozen import Frozen
from remit.policies.problems import suggest
from remit.policies.sshsig import read_key
from remit.policies.wording import shown

MOST_MEMBERS = 100
"""An ask carries its groups in the workflow's memo."""


def _key(line: str) -> str:
    read_key(line)
    return line


class Member(Authored):
    """One person, however many keys they have."""

    name: str = Field("", max_length=100)
    keys: tuple[Annotated[str, AfterValidator(_key)], ...] = Field(max_length=8)

    @model_validator(mode="after")
    def _has_a_key(self) -> Self:
        if not self.keys:
            raise ValueError('"keys" is empty. Add the line of a .pub file')
        return self

    @property
    def fingerprints(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(read_key(line).fingerprint for line in self.keys))

    @property
    def label(self) -> str:
        first = read_key(self.keys[0])
        return self.name.strip() or first.comment[:100] or first.fingerprint


def _from_a_bare_key(data: Any) -> Any:
    return {"keys": [_key(data)]} if isinstance(data, str) else data


def _distinct(members: tuple[Member, ...]) -> tuple[Member, ...]:
    seen: set[str] = set()
    for member in members:
        marks = {*member.fingerprints, member.name.strip().casefold()} - {""}
        if repeated := marks & seen:
            raise ValueError(
                f"{shown(min(repeated))} is in two entries, so one person would count twice. "
                'Keep one entry, with all of their "keys"'
            )
        seen |= marks
    return members


_Entry = Annotated[Member, BeforeValidator(_from_a_bare_key, json_schema_input_type=str | Member)]
Group = Annotated[tuple[_Entry, ...], Field(max_length=MOST_MEMBERS), AfterValidator(_distinct)]
Groups = dict[Annotated[str, Field(min_length=1, max_length=100)], Group]


class Guarded(Authored):
    """What a rule, or a grant in TOML, says of who answers its asks."""

    approvers: str | None = None
    quorum: int = Field(1, ge=1, strict=True)
    exclude_firer: StrictBool = False

    def fault(self, groups: Mapping[str, Group]) -> tuple[str, str] | None:
        """The key that is wrong, and the fix."""
        if self.approvers is None:
            stray = "quorum" if self.quorum > 1 else "exclude_firer" if self.exclude_firer else ""
            return (
                (stray, 'this needs "approvers", the name of a group. Add it.') if stray else None
            )
        if self.approvers not in groups:
            fix = suggest(self.approvers, groups) or ' Define it under the envelope\'s "approvers".'
            return "approvers", f"unknown group {shown(self.approvers)}.{fix}"
        if self.quorum > (size := len(groups[self.approvers])):
            cause = f"a quorum of {self.quorum} cannot be met by the {size} in this group"
            return "quorum", f"{cause}. Lower it, or add members."
        return None


class Approver(Frozen):
    name: str
    keys: tuple[str, ...]
    """Fingerprints."""


class Need(Frozen):
    """One rule's say in who approves a call."""

    envelope: str
    rule: str
    group: str
    quorum: int
    members: tuple[Approver, ...]
    exclude_firer: bool = False
    barred: tuple[str, ...] = ()
    """The keys of whoever fired the mission, once that is known. They can only deny."""

    @property
    def eligible(self) -> tuple[Approver, ...]:
        return tuple(m for m in self.members if set(m.keys).isdisjoint(self.barred))

    def agreed(self, keys: Collection[str]) -> tuple[Approver, ...]:
        return tuple(m for m in self.eligible if any(key in keys for key in m.keys))

    def implies(self, other: "Need") -> bool:
        """Whether whoever meets this has met `other`."""
        # Who the firer is goes by all of an envelope's groups.
        bars = not other.exclude_firer or (self.exclude_firer and self.envelope == other.envelope)
        return bars and self.quorum >= other.quorum and set(self.members) <= set(other.members)


def need_of(envelope: str, name: str, rule: Guarded, groups: Mapping[str, Group]) -> Need:
    group = rule.approvers or ""
    return Need(
        envelope=envelope,
        rule=name,
        group=group,
        quorum=rule.quorum,
        members=tuple(Approver(name=m.label, keys=m.fingerprints) for m in groups.get(group, ())),
        exclude_firer=rule.exclude_firer,
    )


def together(*needs: Iterable[Need]) -> tuple[Need, ...]:
    return tuple(dict.fromkeys(need for some in needs for need in some))


def are_met(needs: Iterable[Need], keys: Collection[str]) -> bool:
    return all(len(need.agreed(keys)) >= need.quorum for need in needs)


def progress_of(needs: Iterable[Need], keys: Collection[str] = ()) -> str:
    parts = []
    for need in needs:
        agreed = [member.name for member in need.agreed(keys)]
        wanted = f"{max(need.quorum - len(agreed), 0) or 'no'} more" if agreed else need.quorum
        part = f"{wanted} of {need.group}" + ", not the firer" * need.exclude_firer
        parts.append(f"{part} (so far: {', '.join(agreed)})" if agreed else part)
    return " and ".join(parts)


def name_of(needs: Iterable[Need], key: str) -> str | None:
    """None for an outsider's key."""
    return next((m.name for need in needs for m in need.members if key in m.keys), None)


def barring(need: Need, firer: str | None, *envelopes: Mapping[str, Group]) -> Need:
    """Without the holder of the key `firer`. Raises `ValueError` if nobody could then approve."""
    if not need.exclude_firer:
        return need
    rule = f'envelope "{need.envelope}" bars whoever fired the mission from approving ({need.rule})'
    if firer is None:
        raise ValueError(f"{rule}, and the firing is not signed")
    # A key made for the occasion would bar nobody.
    known = [_keys_of_holder(firer, groups) for groups in envelopes]
    if not known or not all(known):
        raise ValueError(f"{rule}, and the key that signed the firing is in none of its groups")
    need = need.model_copy(update={"barred": tuple(sorted(set().union(*known)))})
    if len(need.eligible) < need.quorum:
        raise ValueError(f'{rule}, which leaves "{need.group}" short of a quorum of {need.quorum}')
    return need


def namesakes(members: Sequence[Member]) -> Iterator[int]:
    """Entries that may be one person, since they read like an earlier one."""
    labels = [member.label for member in members]
    return (index for index, label in enumerate(labels) if label in labels[:index])


def _keys_of_holder(key: str, groups: Mapping[str, Group]) -> set[str]:
    """Across groups, entries that share a key or a name are one person."""
    people = [
        {*member.fingerprints, f"name {member.name.strip().casefold()}"} - {"name "}
        for members in groups.values()
        for member in members
    ]
    marks: set[str] = set()
    while more := set().union(*(p for p in people if p & {key, *marks})) - marks:
        marks |= more
    return {mark for mark in marks if not mark.startswith("name ")}
