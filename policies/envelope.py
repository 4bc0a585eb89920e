"""The envelope: what a mission is permitted to do."""

import posixpath
import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel

from remit.policies.approvers import Group, Groups, Guarded
from remit.policies.documents import Authored
from remit.policies.globs import expand
from remit.policies.verdicts import Call

LONGEST_TIMEOUT_S = 7 * 86400

Word = Literal["allow", "approve", "deny"]
Operator = Literal[
    "eq",
    "glob",
    "host",
    "command_blacklist",
    "command_ask_always",
    "no_command_substitution",
    "command_prefix_allowlist",
]

_HOST = re.compile(r"\*|(?:(?:\*\.)?[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:.]+\])(?::(\d{1,5}))?")
_CAMEL_CASE = ConfigDict(alias_generator=to_camel, serialize_by_alias=True)


def _name(text: str) -> str:
    if not text.strip() or len(text.encode()) > 512:
        raise ValueError("it is blank or longer than 512 bytes. Write a name")
    return text


def _host(text: str) -> str:
    match = _HOST.fullmatch(text.lower())
    if not match or len(text) > 260 or not 1 <= int(match[1] or 1) <= 65535:
        raise ValueError(
            f'"{text[:80]}" is not a host. Write name, *.name, name:port or *, '
            "in ASCII and with no scheme or path"
        )
    return match[0]


def _absolute(path: str) -> str:
    if not path.startswith("/") or path.startswith("//") or "\0" in path:
        raise ValueError(f'"{path[:80]}" is not an absolute path. Start it with one /')
    return posixpath.normpath(path)


def _digest(text: str) -> str:
    if not re.fullmatch("[0-9a-fA-F]{64}", text):
        raise ValueError("a SHA-256 is 64 hex digits. `remit policy trust` computes it")
    return text.lower()


Name = Annotated[str, AfterValidator(_name)]
Host = Annotated[str, AfterValidator(_host)]
AbsolutePath = Annotated[str, AfterValidator(_absolute)]
Digest = Annotated[str, AfterValidator(_digest)]


class Condition(Authored):
    key: Name
    op: Operator
    value: str = ""

    @field_validator("value")
    @classmethod
    def _glob_expands(cls, value: str, info: ValidationInfo) -> str:
        if info.data.get("op") == "glob":
            expand(value)
        return value


class Example(Authored):
    """A shell line, or any other call."""

    command: str | None = None
    tools: str = ""
    tool: str = ""
    args: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _is_one_call(self) -> Self:
        named = self.tools and self.tool and self.command is None
        if not named and (self.command is None or self.tools or self.tool or self.args):
            raise ValueError('give either "command", or "tools", "tool" and "args"')
        return self

    @property
    def call(self) -> Call:
        if self.command is None:
            return Call(toolset=self.tools, tool=self.tool, args=self.args)
        args = {"command": self.command, "shell": True}
        return Call(toolset="local_shell", tool="local_shell", args=args)


_LineOrExample = Annotated[
    Example,
    BeforeValidator(
        lambda data: {"command": data} if isinstance(data, str) else data,
        json_schema_input_type=str | Example,
    ),
]


class Examples(Authored):
    """Calls that the rule must decide, and calls that it must not. `vet` runs them."""

    match: tuple[_LineOrExample, ...] = ()
    not_match: tuple[_LineOrExample, ...] = ()


class Rule(Guarded):
    tools: str = ""
    tool: str = ""
    action: Word
    when: tuple[Condition, ...] = ()
    timeout_s: int = Field(0, ge=-1, strict=True)
    on_timeout: Literal["", "deny", "approve"] = ""
    reason: str = ""
    examples: Examples | None = None

    @field_validator("on_timeout", mode="before")
    @classmethod
    def _expiry_denies(cls, value: Any, info: ValidationInfo) -> Any:
        if value == "allow":
            raise ValueError('an ask that expires is always denied. Write "deny", or remove it')
        if value and info.data.get("timeout_s") == -1:
            raise ValueError("with a timeout_s of -1 the ask never expires. Remove one of the two")
        return value

    def fault(self, groups: Mapping[str, Group]) -> tuple[str, str] | None:
        if self.approvers is not None and self.action != "approve":
            return "approvers", 'this rule never asks. Make its action "approve", or remove this.'
        return super().fault(groups)

    def applies_to(self, toolset: str, tool: str) -> bool:
        return self.tools in ("", "*", toolset) and self.tool in ("", "*", tool)


class ComputeTable(Authored):
    """`Compute`, with its keys as TOML spells them."""

    takes_comments: ClassVar[bool] = False

    max_turns: int = Field(0, ge=0, le=10**5, strict=True)
    max_tool_calls: int = Field(0, ge=0, le=10**7, strict=True)
    max_tokens: int = Field(0, ge=0, le=10**11, strict=True)
    max_cost_usd: float = Field(0, ge=0, strict=True)
    model_allowlist: tuple[Name, ...] = Field((), max_length=256)
    backend_allowlist: tuple[Name, ...] = Field((), max_length=256)
    on_exhausted: Literal["", "finish_stuck", "pause_ask"] = ""


class Compute(ComputeTable):
    """Caps for one mission. Zero is no cap."""

    model_config = _CAMEL_CASE


class AttentionTable(Authored):
    """`Attention`, with its keys as TOML spells them."""

    allow_agent_answers: StrictBool = False
    max_agent_answers: int = Field(0, ge=0, le=1000, strict=True)
    allow_agent_approvals: StrictBool = False
    max_agent_approvals: int = Field(0, ge=0, le=1000, strict=True)


class Attention(AttentionTable):
    """Whether an agent may answer in a person's place, and how often."""

    model_config = _CAMEL_CASE


class Network(Authored):
    hosts: tuple[Host, ...] = ()


class TrustedBinaries(Authored):
    takes_comments: ClassVar[bool] = False

    dirs: tuple[AbsolutePath, ...] = Field((), max_length=256)
    hashes: dict[AbsolutePath, Digest] = Field(default_factory=dict, max_length=8192)


class Envelope(Authored):
    version: Literal[0, 1] = 1
    default_action: Word = "approve"
    rules: tuple[Rule, ...] = ()
    compute: Compute = Field(default_factory=Compute)
    attention: Attention = Field(default_factory=Attention)
    network: Network = Field(default_factory=Network)
    trusted_binaries: TrustedBinaries = Field(default_factory=TrustedBinaries)
    approvers: Groups = Field(default_factory=dict)

    @model_validator(mode="after")
    def _its_approvers_can_answer(self) -> Self:
        faults: list[Any] = [
            {"type": "value_error", "loc": ("rules", n, key), "input": "", "ctx": {"error": fix}}
            for n, rule in enumerate(self.rules)
            if (fault := rule.fault(self.approvers))
            for key, fix in [fault]
        ]
        if faults:
            raise ValidationError.from_exception_data("Envelope", faults)
        return self

    def always_denies(self, toolset: str, tool: str) -> bool:
        """Whatever the call's arguments."""
        for rule in self.rules:
            if rule.applies_to(toolset, tool) and (rule.action != "deny" or not rule.when):
                return rule.action == "deny"
        return self.default_action == "deny"
