"""What happens in a conversation, for whoever shows it. No text here is safe for a terminal."""

from typing import Any, Literal

from remit.definitions.answers import Ask, Resolution
from remit.policies.frozen import Frozen


class Prompted(Frozen):
    number: int
    text: str


class Spoke(Frozen):
    key: str
    text: str
    """All of the reply so far."""
    done: bool = True


class Called(Frozen):
    """A call's start or its result. Both have the key that its ask has as `call`."""

    key: str
    tool: str
    subject: str
    """The command or path, or else the arguments."""
    status: str
    """`running`, or that of the result."""
    arguments: dict[str, Any]
    output: str = ""
    diff: str = ""
    exit_code: int = 0

    @property
    def failed(self) -> bool:
        return self.status not in ("running", "ok", "answered") or self.exit_code != 0


class Asked(Frozen):
    ask: Ask
    """With its whole text."""
    source: str = ""
    """The mission that asks, unless the conversation does."""


class Resolved(Asked):
    resolution: Resolution


class Planned(Frozen):
    entries: list[dict[str, str]]


class Reported(Frozen):
    source: str
    kind: str
    text: str


class Noted(Frozen):
    text: str
    tone: Literal["plain", "warning", "passing"] = "plain"
    """What is `passing` is of use only while the turn runs."""
    fired: str = ""
    """The mission whose firing it tells of."""


class TurnEnded(Frozen):
    number: int
    status: Literal["done", "cancelled", "failed"]
    reason: str = ""


class Closed(Frozen):
    reason: str


Event = Prompted | Spoke | Called | Asked | Planned | Reported | Noted | TurnEnded | Closed
