"""What goes to a model and what comes back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from remit.definitions.messages import Message
from remit.definitions.servers import Backend
from remit.policies.frozen import Frozen

Think = Literal["auto", "off", "minimal", "low", "medium", "high", "xhigh"]
FailureKind = Literal["rate_limit", "transient", "overflow", "fatal"]

TIMED_OUT = "the task timed out during a model call"


class Offer(Frozen):
    """A tool as a model sees it."""

    toolset: str
    tool: str
    description: str
    parameters: dict[str, Any]

    @property
    def name(self) -> str:
        return f"{self.toolset}.{self.tool}"


# Not a pydantic model, which would walk the whole conversation at every step.
@dataclass(frozen=True)
class Prompt:
    backend: Backend
    model: str
    messages: Sequence[Message]
    offers: Sequence[Offer] = ()
    temperature: float | None = None
    think: Think = "auto"
    max_tokens: int | None = None
    timeout: float | None = None


class Reply(Frozen):
    message: Message
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost_usd: float | None = None
    """None where the model has no known price."""


class ModelFailure(Exception):
    """Its text names the cause and the fix. Rate limits and transient faults can be retried."""

    def __init__(self, kind: FailureKind, text: str, retry_after: float = 0) -> None:
        super().__init__(text)
        self.kind, self.retry_after = kind, retry_after
        self.billed: Reply | None = None
        """As much of the reply as there was, since the provider charges for that too."""
