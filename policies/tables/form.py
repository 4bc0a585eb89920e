"""The keys of an `[envelopes.<name>]` table."""

from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from remit.policies.approvers import Groups, Guarded
from remit.policies.documents import Authored
from remit.policies.durations import parse_duration
from remit.policies.envelope import (
    LONGEST_TIMEOUT_S,
    AttentionTable,
    ComputeTable,
    Examples,
    Host,
    Operator,
    TrustedBinaries,
    Word,
)
from remit.policies.globs import expand

A = TypeVar("A", bound=Authored)


def _timeout(value: Any) -> int:
    if not isinstance(value, str):
        raise ValueError('write a duration in quotes, like "15m", or "never"')
    if value.strip().lower() in ("never", "forever", "indefinite"):
        return -1
    seconds = parse_duration(value)
    if seconds != int(seconds) or not 1 <= seconds <= LONGEST_TIMEOUT_S:
        raise ValueError('write whole seconds from 1s to 168h, or "never"')
    return int(seconds)


def _glob(pattern: str) -> str:
    if not any(expand(pattern)):
        raise ValueError("the glob is empty. Remove it")
    return pattern


def _entry(text: str) -> str:
    if "," in text or not text.strip():
        raise ValueError("an entry cannot be blank or hold a comma. Give each its own quotes")
    return text.strip()


def _tool_key(key: str) -> str:
    if not all(half.strip() for half in key.split(".", 1)):
        raise ValueError('write "toolset" or "toolset.tool", where either half may be *')
    return key


Globs = tuple[Annotated[str, AfterValidator(_glob)], ...]
Entries = tuple[Annotated[str, AfterValidator(_entry)], ...]


class Grant(Guarded):
    grant: Word | None = None
    """Only a table that amends one of the same name may leave this out."""
    timeout: Annotated[int, BeforeValidator(_timeout, json_schema_input_type=str)] = 0
    on_timeout: Literal["deny"] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_a_bare_verdict(cls, data: Any) -> Any:
        return data if isinstance(data, dict | Grant) else {"grant": data}


class PathGrant(Grant):
    deny_paths: Globs = ()
    approve_paths: Globs = ()


class ShellGrant(Grant):
    blacklist: Entries = ()
    substitution: Literal["deny", "approve", "off"] = "off"
    prefix_allowlist: Entries = ()
    ask_always: Entries = ()


class HostGrant(Grant):
    deny_hosts: Entries = ()


class Files(Authored):
    read: PathGrant | None = None
    write: PathGrant | None = None


class NetworkTable(Authored):
    read: HostGrant | None = None
    write: HostGrant | None = None
    hosts: tuple[Host, ...] = ()


class Missions(Authored):
    fire: Grant | None = None
    answer: Grant | None = None


class StandingRule(Authored):
    tools: str = ""
    tool: str = ""
    when_key: str = ""
    when_op: Operator | None = None
    when_value: str = ""
    reason: str = ""
    examples: Examples | None = None

    @model_validator(mode="after")
    def _has_a_whole_condition_or_none(self) -> Self:
        if not (self.tools or self.tool):
            raise ValueError('name "tools" and "tool". Write "*" for any')
        whole = self.when_key.strip() and self.when_op
        if not whole and (self.when_key or self.when_op or self.when_value):
            raise ValueError("a condition needs both when_key and when_op. Add what is missing")
        if self.when_op == "glob":
            _glob(self.when_value)
        return self


class EnvelopeTable(Authored):
    description: str = ""
    extends: str = ""
    default_action: Grant | None = None
    files: Files = Field(default_factory=Files)
    shell: ShellGrant | None = None
    network: NetworkTable = Field(default_factory=NetworkTable)
    missions: Missions = Field(default_factory=Missions)
    tools: dict[Annotated[str, AfterValidator(_tool_key)], Grant] = Field(default_factory=dict)
    compute: ComputeTable = Field(default_factory=ComputeTable)
    attention: AttentionTable = Field(default_factory=AttentionTable)
    trusted_binaries: TrustedBinaries = Field(default_factory=TrustedBinaries)
    always_deny: tuple[StandingRule, ...] = ()
    always_allow: tuple[StandingRule, ...] = ()
    approvers: Groups = Field(default_factory=dict)


def merge(base: A, over: A, whole_axes: bool) -> A:
    """`over` laid on `base`: tables merge by key, lists replace, standing rules accumulate."""
    update = _overruled(base, over)
    for name in over.model_fields_set:
        old, new = getattr(base, name), getattr(over, name)
        if name in ("always_deny", "always_allow"):
            new = old + new
        elif isinstance(old, dict):
            new = old | new
        elif isinstance(old, Authored) and not (whole_axes and isinstance(old, Grant)):
            new = merge(old, new, whole_axes)
        update[name] = new
    return base.model_copy(update=update)


def _overruled(base: Authored, over: Authored) -> dict[str, Any]:
    """What an amended verdict does to the refinements that it inherits: none stays milder."""
    if not isinstance(over, Grant):
        return {}
    changes: dict[str, Any] = {}
    denies = over.grant == "deny"
    if denies:
        changes |= {"timeout": 0, "on_timeout": None, **dict(Guarded())}
    if isinstance(base, ShellGrant):
        if denies or (over.grant == "approve" and over.model_fields_set == {"grant"}):
            changes["prefix_allowlist"] = ()
        if denies:
            changes["ask_always"] = ()
            changes["substitution"] = "deny" if base.substitution == "deny" else "off"
    if isinstance(base, PathGrant) and denies:
        # Still named, so that they stay withheld from commands.
        changes |= {"deny_paths": base.deny_paths + base.approve_paths, "approve_paths": ()}
    return changes
