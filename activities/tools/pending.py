"""The tool calls that a request refers to, read from the store."""

import json
from dataclasses import dataclass, field
from typing import Any

from remit.activities.pinned import PinnedMission
from remit.activities.requests import ToolRequest
from remit.activities.tools.builtin import BUILTIN
from remit.activities.tools.delegation import START
from remit.activities.tools.tool import Tool
from remit.definitions.chain import Task, ToolUse
from remit.definitions.messages import Message
from remit.policies.compute import Spend
from remit.store.transcripts import History


@dataclass(frozen=True)
class Pending:
    mission: PinnedMission
    request: ToolRequest
    key: str
    name: str
    arguments: str
    """JSON text, which may be malformed."""
    history: History | None = None
    """The conversation that awaits the result, unless a `tools` task makes the call."""
    call_id: str = ""
    tool: Tool[Any] | None = None
    """Stands in for a call that an external agent runs itself."""
    said: tuple[Message, ...] = ()
    """The reply that made the call, where `history` does not have it yet."""
    marks: dict[str, Any] = field(default_factory=dict)
    """Added to its ledger entries."""

    @property
    def task(self) -> Task:
        return self.mission.tasks[self.request.task]

    @property
    def cost(self) -> Spend:
        """Every call counts, a refused one too, but an agent can always report and finish."""
        free = self.name.startswith("mission.") and BUILTIN.get(self.name) not in (None, START)
        return Spend(tool_calls=0 if free else 1)


def pending_calls(
    mission: PinnedMission, request: ToolRequest, value: Any, limit: int
) -> list[Pending]:
    """The next call, and those queued behind it."""
    task = mission.tasks[request.task]
    if task.handler == "tools" and task.tools:
        name, arguments = _named(task.tools), json.dumps(_arguments(task.tools, value))
        return [Pending(mission, request, request.step, name, arguments)]
    calls, answered = value.calls()
    reply = request.value.reply
    return [
        Pending(mission, request, f"{reply}:c{n}", call.name, call.arguments, value, call.id)
        for n, call in enumerate(calls[answered : answered + limit], answered)
    ]


def _named(use: ToolUse) -> str:
    if use.tool_name:
        return f"{use.name}.{use.tool_name}"
    return use.name if "." in use.name or _builtin(use.name) else f"{use.name}.{use.name}"


def _builtin(bare: str) -> str | None:
    return next((name for name, tool in BUILTIN.items() if tool.name == bare), None)


def _arguments(use: ToolUse, value: Any) -> dict[str, Any]:
    """The task's `args` over its input, of which a tool gets only what it can take."""
    name = _named(use)
    tool = BUILTIN.get(_builtin(name) or name)
    takes_stdin = tool is not None and "stdin" in tool.arguments.model_fields
    if isinstance(value, dict):
        return value | use.args
    if isinstance(value, str) and value and takes_stdin:
        return {"stdin": value} | use.args
    return dict(use.args)
