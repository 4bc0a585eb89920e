"""What a tool is: one argument model and one function."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

from pydantic import ConfigDict, ValidationError

from remit.policies.frozen import Frozen

if TYPE_CHECKING:
    from remit.activities.children import Children
    from remit.activities.sandbox.sandbox import Sandbox
    from remit.policies.containment import Root
    from remit.policies.judge import Judge

MAX_OUTPUT_BYTES = 16 << 20
"""No tool holds more output than this, whatever `tools_policies` says."""


class ToolError(Exception):
    """The call failed. The model reads the text, so it names the cause and the fix."""


class Arguments(Frozen):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Seen(Frozen):
    """The version of a file that the mission last read or wrote."""

    path: str
    sha256: str
    whole: bool


class Output(Frozen):
    value: Any
    """Text, or JSON data."""
    seen: Seen | None = None


class Preview(Frozen):
    """What a person reads before approving a call."""

    summary: str
    """One line."""
    text: str
    """All of what will run: the whole command, or the diff of the edit."""


def _childless() -> Children:
    raise ToolError("this mission cannot start others")


@dataclass(frozen=True)
class Context:
    """All that one call may use."""

    mission: str
    root: Root
    judge: Judge
    sandbox: Sandbox
    search_path: str
    """The `PATH` of the shell that fired the mission."""
    settings: Mapping[str, Mapping[str, str]]
    """The executing task's `tools_policies`."""
    last_seen: Callable[[str], Awaitable[Seen | None]]
    approved: bool = False
    """A person approved this very call, or the mission runs with `--auto`."""
    unasked: Judge | None = None
    """The worker's ceiling, if it allows this call outright. An approval, which the firer may have
    given, then opens nothing that the ceiling keeps shut."""
    argv: tuple[str, ...] | None = None
    """`Verdict.argv`."""
    write_run: bool = False
    """No host is in reach and git's own files are read-only, whoever approves."""
    children: Callable[[], Children] = _childless


A = TypeVar("A", bound=Arguments)


@dataclass(frozen=True)
class Tool(Generic[A]):
    toolset: str
    name: str
    description: str
    arguments: type[A]
    run: Callable[[A, Context], Awaitable[Output]]
    """May raise `ToolError` or `OSError`. Once cancelled, it leaves nothing running."""
    kind: Literal["quick_read", "read", "effect"]
    """Reads are repeated after a crash, and quick ones run as local activities."""
    screen: Callable[[A, Context], None] | None = None
    """Runs before the envelope. A `ToolError` refuses the call, and nobody can approve it."""
    caution: Callable[[A, Context], Awaitable[str | None]] | None = None
    """Runs on an allowed call. A reason turns it into an ask: the sandbox cannot hold it."""
    preview: Callable[[A, Context], Awaitable[Preview]] | None = None
    """Changes nothing. A `ToolError` spares a person an ask for a call that cannot succeed."""
    schema: dict[str, Any] | None = None
    """The arguments' JSON Schema, where it is not that of `arguments`."""
    details: str = ""
    """Added to the description under `_verbose_tool_descriptions`."""

    def read(self, arguments: Mapping[str, Any]) -> A:
        """Raises `ToolError`."""
        # Models write `null` for an argument that they mean to leave out.
        fields = self.arguments.model_fields
        given = {k: v for k, v in arguments.items() if v is not None or k not in fields}
        try:
            return self.arguments.model_validate(given)
        except ValidationError as error:
            faults = (
                f"{'.'.join(map(str, fault['loc']))}: "
                + ("unknown argument" if fault["type"] == "extra_forbidden" else fault["msg"])
                for fault in error.errors()[:10]
            )
            takes = ", ".join(field.alias or name for name, field in fields.items()) or "none"
            raise ToolError(f"{'; '.join(faults)}. {self.name} takes: {takes}") from None
