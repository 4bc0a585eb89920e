"""Events and asks in the protocol's terms. Clients print these, so no control character passes."""

import os
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote, urlsplit

from acp import schema

from remit.cli.conversations.events import Asked, Called, Planned, Reported
from remit.cli.text import one_line, shortened, visible
from remit.policies.problems import Invalid

Json = dict[str, Any]

_OUTPUT_SHOWN = 20_000
_KINDS = {
    "local_shell.": "execute",
    "local_fs.read": "read",
    "local_fs.list": "read",
    "local_fs.": "edit",
    "native-fs-browse.": "search",
    "webtools.": "fetch",
}


def chunk(kind: str, text: str) -> Json:
    return {"sessionUpdate": f"{kind}_chunk", "content": {"type": "text", "text": visible(text)}}


def plan(planned: Planned) -> Json:
    entries = [
        {"content": one_line(e["content"]), "status": e["status"], "priority": e["priority"]}
        for e in planned.entries
    ]
    return {"sessionUpdate": "plan", "entries": entries}


def report(reported: Reported) -> str:
    head = f"**{reported.source} reports" if reported.source else "**Report"
    return f"{head} ({reported.kind}):**\n\n{reported.text}"


def call(called: Called, workspace: str) -> Json:
    name = called.tool.rpartition(".")[2]
    status = "failed" if called.failed else "completed"
    fields: Json = {
        "toolCallId": called.key,
        "title": one_line(shortened(f"{name} {called.subject}", 200)),
        "kind": _kind(called.tool),
        "status": "in_progress" if called.status == "running" else status,
    }
    path = os.path.join(workspace, str(called.arguments.get("path", "")))
    if called.arguments.get("path"):
        fields["locations"] = [{"path": path}]
    if called.diff:
        fields["content"] = _hunks(called.diff, path)
    elif output := called.output:
        cut = "\n[...]" * (len(output) > _OUTPUT_SHOWN)
        fields["content"] = [_text(_fenced(output[:_OUTPUT_SHOWN] + cut))]
    return fields


def asked_call(asked: Asked) -> Json:
    """It shows all of what will run. A mission's calls and budgets have no call of their own."""
    ask, source = asked.ask, f"{asked.source}: " * bool(asked.source)
    why = "\n".join(filter(None, (ask.reason, ask.progress)))
    language = "diff" if ask.text.startswith("--- ") else ""
    return {
        "toolCallId": ask.id if asked.source or not ask.tool else ask.call,
        "title": one_line(source + ask.summary),
        "kind": _kind(ask.tool),
        "status": "pending",
        "content": [_text(_fenced(ask.text, language)), *[_text(_fenced(why))] * bool(why)],
    }


def options(asked: Asked) -> list[schema.PermissionOption]:
    offered = [schema.PermissionOption(option_id="approve", name="Approve", kind="allow_once")]
    if scope := asked.ask.scope:
        name = one_line(f"Approve from now on: {scope['text']}")
        offered.append(
            schema.PermissionOption(option_id="remember", name=name, kind="allow_always")
        )
    return [*offered, schema.PermissionOption(option_id="deny", name="Deny", kind="reject_once")]


def prompt_text(blocks: Sequence[Any], workspace: str) -> str:
    """A mentioned file becomes its path, for the agent to read under the envelope."""
    parts = []
    for block in blocks:
        if isinstance(block, schema.TextContentBlock):
            parts.append(block.text)
        elif isinstance(block, schema.ResourceContentBlock):
            url = urlsplit(block.uri)
            path = unquote(url.path).removeprefix(f"{workspace}/")
            path = f'"{path}"' if " " in path else path
            place = f"#{url.fragment}" * bool(url.fragment)
            parts.append(f" @{path}{place} " if url.scheme == "file" else f" {block.uri} ")
        else:
            raise Invalid(f"remit takes text and links to files, and no {block.type}.")
    # As it will be stored, so that the session knows it for its own and does not echo it.
    return "".join(parts).replace("\r\n", "\n").strip()


def _kind(tool: str) -> str:
    return next((kind for start, kind in _KINDS.items() if tool.startswith(start)), "other")


def _text(text: str) -> Json:
    return {"type": "content", "content": {"type": "text", "text": text}}


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{visible(text).removesuffix(chr(10))}\n{fence}"


def _hunks(diff: str, path: str) -> list[Json]:
    def side(hunk: str, marks: str) -> str:
        lines = (line for line in hunk.split("\n") if line and line[0] in marks)
        return "".join(f"{visible(line[1:].removesuffix(chr(13)))}\n" for line in lines)

    created = diff.startswith("--- /dev/null")
    return [
        {
            "type": "diff",
            "path": path,
            "oldText": None if created else side(hunk, " -"),
            "newText": side(hunk, " +"),
        }
        for hunk in re.split(r"(?m)^@@.*$", diff)[1:]
    ]
