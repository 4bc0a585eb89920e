"""The messages of a conversation, in no provider's format."""

from typing import Any, Literal

from remit.policies.frozen import Frozen


class ToolCall(Frozen):
    id: str
    name: str
    """`toolset.tool` where the name is known, else as the model wrote it."""
    arguments: str
    """JSON text as the model wrote it, which may be malformed."""


class Message(Frozen):
    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""
    """On a tool's result: the call that it answers."""
    native: Any = None
    """On a reply: JSON that its provider wants back, such as signed reasoning."""
