"""Calls as people write them down for `policy check`."""

from collections.abc import Iterator
from typing import Any

from pydantic import ConfigDict, Field

from remit.policies.documents import Authored, parse_json
from remit.policies.problems import Invalid, Problem, suggest
from remit.policies.toolsets import TOOLS, TOOLSET_OF
from remit.policies.verdicts import Call

MAX_BATCH_BYTES = 64 << 20


class _Row(Authored):
    # A batch's rows often carry notes of their own, such as the verdict to expect.
    model_config = ConfigDict(extra="ignore")

    command: str | None = None
    tools: str = ""
    tool: str = ""
    args: dict[str, Any] = Field(default_factory=dict)


def shell_call(line: str) -> Call:
    return Call(toolset="local_shell", tool="local_shell", args={"command": line, "shell": True})


def parse_call(text: str, source: str) -> Call:
    document = parse_json(text, source)
    row = document.parse(_Row)
    # Judged without its arguments, a call could pass a rule that would have stopped it.
    for key in document.data.keys() & {"arg", "arguments", "input", "params", "parameters"}:
        raise Invalid(document.problem((), f'unknown key "{key}". Did you mean "args"?'))
    if (row.command is not None) == bool(row.tools or row.tool or row.args):
        raise Invalid(document.problem((), 'give "command", or else "tools", "tool" and "args".'))
    if row.command is not None:
        return shell_call(row.command)
    toolset, tool = row.tools, row.tool
    if not toolset:
        toolset, _, tool = (
            tool.partition(".") if "." in tool else (TOOLSET_OF.get(tool, ""), "", tool)
        )
    if not (toolset and tool) or tool not in TOOLS.get(toolset, [tool]):
        hint = suggest(tool, TOOLS.get(toolset, TOOLSET_OF))
        raise Invalid(document.problem((), f'unknown tool "{tool[:80]}".{hint}'))
    return Call(toolset=toolset, tool=tool, args=row.args)


def parse_batch(text: str, source: str) -> Iterator[Call]:
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                yield parse_call(line, source)
        except Invalid as invalid:
            first: Problem = invalid.problems[0]
            raise Invalid(first._replace(line=number)) from None
