"""The envelope: what a mission is permitted to do."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field, StrictBool, StringConstraints

from remit.policies.documents import Authored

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
Name = Annotated[str, StringConstraints(pattern=r"\S", max_length=512)]


class Condition(Authored):
    key: str
    op: Operator
    value: str = ""


class Rule(Authored):
    tools: str = ""
    tool: str = ""
    action: Word
    when: tuple[Condition, ...] = ()
    timeout_s: int = Field(0, ge=-1, strict=True)
    on_timeout: Literal["", "deny", "approve"] = ""
    reason: str = ""


class Compute(Authored):
    """Caps for one mission. Zero is no cap."""

    takes_comments: ClassVar[bool] = False

    max_turns: int = Field(0, alias="maxTurns", ge=0, le=10**5, strict=True)
    max_tool_calls: int = Field(0, alias="maxToolCalls", ge=0, le=10**7, strict=True)
    max_tokens: int = Field(0, alias="maxTokens", ge=0, le=10**11, strict=True)
    max_cost_usd: float = Field(0, alias="maxCostUsd", ge=0, strict=True)
    model_allowlist: tuple[Name, ...] = Field((), alias="modelAllowlist", max_length=256)
    backend_allowlist: tuple[Name, ...] = Field((), alias="backendAllowlist", max_length=256)
    on_exhausted: Literal["", "finish_stuck", "pause_ask"] = Field("", alias="onExhausted")


class Attention(Authored):
    allow_agent_answers: StrictBool = Field(False, alias="allowAgentAnswers")
    max_agent_answers: int = Field(0, alias="maxAgentAnswers", ge=0, le=1000, strict=True)
    allow_agent_approvals: StrictBool = Field(False, alias="allowAgentApprovals")
    max_agent_approvals: int = Field(0, alias="maxAgentApprovals", ge=0, le=1000, strict=True)


class Network(Authored):
    hosts: tuple[str, ...] = ()


class Envelope(Authored):
    version: Literal[0, 1] = 1
    default_action: Word = "approve"
    rules: tuple[Rule, ...] = ()
    compute: Compute = Field(default_factory=Compute)
    attention: Attention = Field(default_factory=Attention)
    network: Network = Field(default_factory=Network)
