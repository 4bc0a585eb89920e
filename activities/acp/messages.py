"""The parts of ACP's messages that remit reads. All else in them is passed over."""

from typing import Annotated, Any

from pydantic import ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from remit.policies.frozen import Frozen

PROTOCOL = 1
Count = Annotated[int, Field(ge=0, le=10**12)]


class Said(Frozen):
    model_config = ConfigDict(alias_generator=to_camel)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: Any) -> Any:
        return {k: v for k, v in data.items() if v is not None} if isinstance(data, dict) else data


class Implementation(Said):
    name: str = ""
    version: str = ""


class Capabilities(Said):
    load_session: bool = False
    mcp_capabilities: dict[str, Any] = Field(default_factory=dict)
    session_capabilities: dict[str, Any] = Field(default_factory=dict)


class AuthMethod(Said):
    id: str
    type: str = "agent"
    name: str = ""
    description: str = ""


class Greeting(Said):
    protocol_version: Any
    agent_info: Implementation = Field(default_factory=Implementation)
    agent_capabilities: Capabilities = Field(default_factory=Capabilities)
    auth_methods: tuple[AuthMethod, ...] = ()


class NewSession(Said):
    session_id: str = Field(min_length=1, max_length=1000)


class Usage(Said):
    total_tokens: Count = 0
    input_tokens: Count = 0
    output_tokens: Count = 0

    @property
    def tokens(self) -> int:
        return max(self.total_tokens, self.input_tokens + self.output_tokens)


class Stop(Said):
    stop_reason: str = Field(max_length=100)
    usage: Usage = Field(default_factory=Usage)


class Cost(Said):
    amount: float = Field(ge=0, le=10**9)
    currency: str


class UsageUpdate(Said):
    used: Count = 0
    """What the agent's latest model call held, in and out."""
    cost: Cost | None = None
    """The session's so far."""
    usage: Usage = Field(default_factory=Usage)
    """What is new, in a `token_usage` update."""


class Block(Said):
    text: str = ""


class Chunk(Said):
    content: Block


class Content(Said):
    type: str = ""
    content: Block = Field(default_factory=Block)
    path: str = ""
    old_text: str | None = None
    new_text: str = ""


class Location(Said):
    path: str


class ToolUse(Said):
    """A tool call, or what an update changes of it."""

    tool_call_id: str
    kind: str = "other"
    status: str = "pending"
    title: str = ""
    name: str = ""
    content: tuple[Content, ...] = ()
    locations: tuple[Location, ...] = ()
    raw_input: Any = None
    raw_output: Any = None
    meta: dict[str, Any] = Field(default_factory=dict, alias="_meta")

    def merged(self, update: "ToolUse") -> "ToolUse":
        changes = {name: getattr(update, name) for name in update.model_fields_set}
        return self.model_copy(update=changes | {"meta": self.meta | update.meta})


class Option(Said):
    option_id: str
    kind: str


class Permission(Said):
    tool_call: ToolUse
    options: tuple[Option, ...] = ()

    def option(self, *kinds: str) -> str | None:
        """By kind, since ids mean what each agent pleases."""
        return next((o.option_id for kind in kinds for o in self.options if o.kind == kind), None)

    def answer(self, allowed: bool) -> dict[str, Any]:
        """Never "always": the agent would stop asking."""
        option = self.option("allow_once" if allowed else "reject_once")
        if option is None:
            return {"outcome": {"outcome": "cancelled"}}
        return {"outcome": {"outcome": "selected", "optionId": option}}


class Command(Said):
    name: str
    description: str = ""


class Commands(Said):
    available_commands: tuple[Command, ...]
