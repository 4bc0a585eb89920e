"""The chain: what happens, as a state machine of tasks."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool

from remit.policies.documents import Authored
from remit.policies.durations import parse_duration

END = "end"
MAX_TASKS = 1000

Handler = Literal["chat_completion", "execute_tool_calls", "tools", "route", "noop", "raise_error"]
Operator = Literal[
    "equals", "contains", "starts_with", "ends_with", "edge_traversed_at_least", "default"
]
ValueType = Literal["string", "int", "json", "chat_history", "nil"]


def _duration(value: Any) -> Any:
    if not isinstance(value, str):
        raise ValueError('write a duration in quotes, like "90s" or "1h30m"')
    return parse_duration(value or "0")


def _backoff(value: Any) -> Any:
    if type(value) is not int:
        return _duration(value)
    if not 0 <= value < 10**17:
        raise ValueError('a number counts nanoseconds, and this one is out of range. Write "30s"')
    return value / 1e9


def _text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool | int | float) else value


def _uncommented(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: inner for key, inner in value.items() if not key.startswith("//")}


def spell_edge(edge: str) -> str:
    """`a -> b` as `a->b`, the form that edge counts are kept under."""
    return "->".join(end.strip() for end in edge.split("->"))


Seconds = Annotated[float, BeforeValidator(_duration, json_schema_input_type=str)]
Backoff = Annotated[float, Field(ge=0), BeforeValidator(_backoff, json_schema_input_type=str | int)]
Text = Annotated[str, BeforeValidator(_text, json_schema_input_type=str | float | bool)]
Count = Annotated[int, Field(ge=0, le=10**12, strict=True)]
Attempts = Annotated[int, Field(ge=0, le=100, strict=True)]
ToolsPolicies = Annotated[
    dict[str, Annotated[dict[str, Text], BeforeValidator(_uncommented)]],
    BeforeValidator(_uncommented),
]


class Branch(Authored):
    operator: Operator
    when: Text = ""
    goto: str = ""
    edge: Annotated[str, AfterValidator(spell_edge)] = ""

    def matches(self, token: str) -> bool:
        """Whether a branch that tests the result token holds. No other branch does."""
        match self.operator:
            case "equals":
                return token == self.when
            case "contains":
                return self.when in token
            case "starts_with":
                return token.startswith(self.when)
            case "ends_with":
                return token.endswith(self.when)
        return False


class Transition(Authored):
    on_failure: str = ""
    branches: tuple[Branch, ...] = ()


class RetryPolicy(Authored):
    max_attempts: Attempts = 1
    initial_backoff: Backoff = 0.5
    max_backoff: Backoff = 0
    jitter: float = Field(0, ge=0, le=1)
    rate_limit_min_wait: Backoff = 0
    fallback_model_id: str = ""
    fallback_after: Attempts = 0


class ExecuteConfig(Authored):
    model: str = ""
    provider: str = ""
    models: tuple[str, ...] = ()
    providers: tuple[str, ...] = ()
    temperature: float | None = Field(None, ge=0)
    think: Text = ""
    max_tokens: Text = ""
    shift: StrictBool = False
    tools: tuple[str, ...] | None = None
    hide_tools: tuple[str, ...] = ()
    pass_clients_tools: StrictBool = False
    tools_policies: ToolsPolicies = Field(default_factory=dict)
    retry_policy: RetryPolicy = Field(default_factory=RetryPolicy)


class ToolUse(Authored):
    name: str = ""
    tool_name: str = ""
    args: dict[str, Text] = Field(default_factory=dict)


class Task(Authored):
    id: str
    handler: Handler
    description: str = ""
    system_instruction: str = ""
    input_var: str = ""
    prompt_template: str = ""
    input_max_bytes: Count = 0
    tools: ToolUse | None = None
    output_template: str = ""
    print: str = ""
    timeout: Seconds = 0
    retry_on_failure: Attempts = 0
    execute_config: ExecuteConfig = Field(default_factory=ExecuteConfig)
    transition: Transition = Field(default_factory=Transition)

    @property
    def labels(self) -> list[str]:
        """What a `route` task may answer."""
        return [b.when for b in self.transition.branches if b.operator == "equals"]


class Chain(Authored):
    id: str = ""
    tasks: tuple[Task, ...]
    description: str = ""
    debug: StrictBool = False
    token_limit: Count = 0
