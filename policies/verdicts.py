"""A call, and what an envelope says of it."""

from enum import IntEnum
from typing import Any

from remit.policies.approvers import Need
from remit.policies.frozen import Frozen


class Action(IntEnum):
    """Ordered by strictness, so that combining verdicts is `max`."""

    ALLOW = 0
    APPROVE = 1
    DENY = 2

    def __str__(self) -> str:
        return self.name.lower()


class Call(Frozen):
    toolset: str
    tool: str
    args: dict[str, Any]

    @property
    def name(self) -> str:
        return f"{self.toolset}.{self.tool}"


class Verdict(Frozen):
    action: Action
    envelope: str
    rule: str
    """`rules[3]` or `default_action`; `auto` with no envelope; `ungated` for the mission tools."""
    reason: str
    timeout_s: int = 0
    """How long an ask stays open. 0 is the host's ceiling, and -1 is for ever."""
    argv: tuple[str, ...] | None = None
    """For an allowed shell call: what was judged, to be run in place of the text as written."""
    also_asking: tuple[str, ...] = ()
    """The other rules of a stack that ask about this call, each as `envelope:rule`."""
    secret: bool = False
    """The call names a file that the envelope withholds from reading."""
    needs: tuple[Need, ...] = ()
    """The named approvers of every rule with a say in this call. An ask must meet them all."""
