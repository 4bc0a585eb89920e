"""Translates an agent's tool call into the calls of remit's that it amounts to."""

import hashlib
import json
import re
import shlex
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

from remit.activities.acp.dialects import Dialect, McpShape
from remit.activities.acp.messages import ToolUse
from remit.activities.tools.files.diff import unified_diff
from remit.policies.frozen import Frozen
from remit.policies.toolsets import TOOLS
from remit.policies.verdicts import Call

MISSION = "mission"
MAX_PATHS = 500

_PATHS = ("path", "file_path", "filePath", "filepath", "notebook_path", "absolute_path")
_DIRECTORIES = ("cwd", "workdir", "dir_path")
# They change neither what a command does nor where, and a model words them anew each time.
_REMARKS = (
    *("description", "command_description", "timeout", "timeout_ms"),
    *("run_in_background", "is_background"),
)
# Any other, such as a method or a body, could make a fetch more than a GET.
_OF_A_GET = ("url", "prompt", "format", "offset", *_REMARKS)
_TOOL_NAME = re.compile(r"[\w.-]{1,128}", re.ASCII)


class Proposal(Frozen):
    calls: tuple[Call, ...]
    summary: str = ""
    text: str = ""
    """All that the agent told of what it will do."""
    doubt: str = ""
    """Why `calls` may not be what will happen."""
    creates: tuple[str, ...] = ()
    """The paths that `text` shows as new files."""

    @cached_property
    def digest(self) -> str:
        """The same when the agent asks again after a restart, under another id."""
        exact = json.dumps(self.model_dump(), sort_keys=True)
        return hashlib.sha256(exact.encode()).hexdigest()[:20]

    @property
    def is_mission_tool(self) -> bool:
        return self.calls[0].toolset == MISSION


def is_early(earlier: ToolUse | None, request: ToolUse, dialect: Dialect) -> bool:
    """Whether the request has overtaken the update that tells the rest of it."""
    kind = (earlier.merged(request) if earlier else request).kind
    told = earlier is not None and earlier.status == "in_progress"
    return dialect.abridges and kind in ("execute", "other") and not told


def as_asked(earlier: ToolUse | None, request: ToolUse, dialect: Dialect) -> ToolUse:
    """A request may leave out what earlier updates said."""
    use = earlier.merged(request) if earlier else request
    if not dialect.abridges:
        return use
    whole = _input(earlier) if earlier and earlier.status == "in_progress" else None
    given: dict[str, Any] | None = _input(request)
    if not given:
        given = whole
    elif use.kind == "execute":
        given = None if whole is None else whole | given
    return use.model_copy(update={"raw_input": given})


def translate(use: ToolUse, dialect: Dialect, servers: Collection[str], workspace: str) -> Proposal:
    """`servers` are the names of the MCP servers that the agent was given."""
    given = _input(use)
    # No MCP call has locations. What has them may be titled with a model's own words.
    if not use.locations and (proposal := _served(use, dialect.mcp, servers)):
        return proposal
    paths = _paths(use, given, workspace)
    if len(paths) > MAX_PATHS:
        raise ValueError(f"it names more than {MAX_PATHS} paths. Do it in parts")
    if use.kind == "execute":
        return _command(use, given, dialect, workspace)
    if use.kind in ("edit", "delete", "move"):
        return _change(use, given, paths, workspace)
    if given.get("command"):
        # Agents label a command by what it seems to do.
        guess = _call("local_shell.local_shell", command=_line(given["command"]), shell=True)
        return _unsure(use, guess, "what this call does with its command")
    if use.kind == "read" and paths:
        return _plain([_call("local_fs.read_file", path=path) for path in paths])
    if use.kind == "search" and paths:
        pattern = given.get("pattern", use.title)
        return _plain([_call("native-fs-browse.grep", pattern=pattern, path=p) for p in paths])
    if use.kind == "fetch" and isinstance(given.get("url"), str):
        get = _call("native-web.web_get", url=given["url"])
        more = _besides(given, _OF_A_GET)
        return _unsure(use, get, "whether this call only reads") if more else _plain([get])
    guesses = {
        "read": "local_fs.read_file",
        "search": "native-fs-browse.grep",
        "fetch": "native-web.web_get",
    }
    name = guesses.get(use.kind, "external.other")
    return _unsure(use, _call(name, title=use.title), "what this call does")


def plan_of(update: dict[str, Any]) -> Proposal:
    """The agent's own plan, as a call to `mission_plan`."""
    given = update.get("entries")
    entries = [
        {key: entry[key] for key in ("content", "status", "priority") if key in entry}
        for entry in (given if isinstance(given, list) else ())
        if isinstance(entry, dict)
    ]
    return Proposal(calls=(_call(f"{MISSION}.mission_plan", entries=entries),))


def _served(use: ToolUse, shapes: Sequence[McpShape], servers: Collection[str]) -> Proposal | None:
    fields = use.model_dump(by_alias=True, include={"kind", "title", "name", "raw_input", "meta"})
    for shape in shapes:
        parts = [_at(fields, path) for path in shape.fields]
        fits = all(_at(fields, path) == value for path, value in shape.when.items())
        if not fits or not all(isinstance(part, str) for part in parts):
            continue
        spelt, args = " ".join(parts), _at(fields, shape.input)
        found = [
            Call(toolset=server, tool=tool, args=args if isinstance(args, dict) else {})
            for server in servers
            if (tool := spelt.removeprefix(shape.name.format(server=server, tool=""))) != spelt
            and (tool in TOOLS[MISSION] if server == MISSION else _TOOL_NAME.fullmatch(tool))
        ]
        if len(found) > 1:
            other = next(call for call in found if call.toolset != MISSION)
            return _unsure(use, other, "which MCP server this call is for")
        if found and found[0].toolset != MISSION and not isinstance(args, dict):
            return _unsure(use, found[0], "this call's arguments")
        if found:
            return _plain(found)
    return None


def _command(use: ToolUse, given: dict[str, Any], dialect: Dialect, workspace: str) -> Proposal:
    line = _line(given.get("command", use.title if dialect.titled else None))
    if not isinstance(line, str) or not line.strip():
        guess = _call("local_shell.local_shell", command=use.title, shell=True)
        return _unsure(use, guess, "what command this call runs")
    named = [str(given[key]) for key in _DIRECTORIES if given.get(key)] or ["."]
    if dialect.directory:
        told = (re.fullmatch(dialect.directory, one.content.text) for one in use.content)
        named = [match[1] for match in told if match]
    places = sorted({_relative(path, workspace) for path in named})
    if len(places) != 1:
        guess = _call("local_shell.local_shell", command=line, shell=True)
        return _unsure(use, guess, "in which directory this command runs")
    cwd = places[0]
    where = {} if cwd == "." else {"cwd": cwd}
    call = _call("local_shell.local_shell", command=line, shell=True, **where)
    rest = _besides(given, ("command", *_DIRECTORIES, *_REMARKS))
    # What the agent chose comes last, so that none of it can pass for a fact.
    facts = f"Run by the agent's shell in {json.dumps(cwd, ensure_ascii=False)}."
    facts += f"\nWith: {json.dumps(rest, sort_keys=True)}" if rest else ""
    doubt = _doubt(f"what {', '.join(sorted(rest))} does to this command") if rest else ""
    return Proposal(calls=(call,), summary=line, text=f"{facts}\n\nCommand:\n{line}", doubt=doubt)


def _change(use: ToolUse, given: dict[str, Any], paths: list[str], workspace: str) -> Proposal:
    if not paths:
        return _unsure(use, _call("local_fs.write_file"), "which files this call changes")
    diffs = [(_relative(c.path, workspace), c) for c in use.content if c.type == "diff"]
    parts = [
        unified_diff(path, None if d.old_text is None else d.old_text.encode(), d.new_text.encode())
        for path, d in diffs
    ]
    shown = [text for _, diff in diffs for text in (diff.old_text, diff.new_text)]
    rest = {k: v for k, v in _besides(given, _PATHS + _REMARKS).items() if v not in shown}
    parts += [f"With: {_spelt(rest)}"] if rest else []
    calls = []
    for path in paths:
        texts = [diff.new_text for other, diff in diffs if other == path]
        content = "\n".join(texts) if texts else given.get("content")
        more = {"content": content} if isinstance(content, str) else {}
        calls.append(_call("local_fs.write_file", path=path, **more))
    listed = ", ".join(paths)
    facts = f"To {use.kind}: {json.dumps(paths, ensure_ascii=False)}"
    changed = dict(diffs)
    # Codex leaves out the diff of a large file, and shows the others.
    if unshown := [path for path in paths if path not in changed]:
        facts += f"\nThe agent shows no diff for {json.dumps(unshown, ensure_ascii=False)}."
    text = "\n".join([facts, "", *parts])
    doubt = _doubt("both ends of this move") if use.kind == "move" and len(paths) < 2 else ""
    creates = tuple(path for path, diff in diffs if diff.old_text is None)
    return Proposal(
        calls=tuple(calls), summary=f"{use.kind} {listed}", text=text, doubt=doubt, creates=creates
    )


def _input(use: ToolUse) -> dict[str, Any]:
    return use.raw_input if isinstance(use.raw_input, dict) else {}


def _besides(given: dict[str, Any], known: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in given.items() if value and key not in known}


def _line(command: Any) -> Any:
    is_argv = isinstance(command, list) and all(isinstance(word, str) for word in command)
    return shlex.join(command) if is_argv else command


def _paths(use: ToolUse, given: dict[str, Any], workspace: str) -> list[str]:
    named = [
        *(location.path for location in use.locations),
        *(content.path for content in use.content if content.type == "diff"),
        *(given[key] for key in _PATHS if isinstance(given.get(key), str)),
    ]
    return list(dict.fromkeys(_relative(path, workspace) for path in named if path))


def _relative(path: str, workspace: str) -> str:
    """By its text alone. Links and `..` are the envelope's to resolve."""
    if not f"{path}/".startswith(f"{workspace}/"):
        return path
    return path[len(workspace) :].lstrip("/") or "."


def _plain(calls: Sequence[Call]) -> Proposal:
    summary = f"{calls[0].name} {json.dumps(calls[0].args, ensure_ascii=False, sort_keys=True)}"
    text = "\n".join(f"{call.name} {_spelt(call.args)}" for call in calls)
    return Proposal(calls=tuple(calls), summary=summary, text=text)


def _unsure(use: ToolUse, guess: Call, what: str) -> Proposal:
    told = use.model_dump(include={"kind", "title", "raw_input", "locations", "content"})
    text = f"The agent's request:\n{_spelt({key: value for key, value in told.items() if value})}"
    return Proposal(calls=(guess,), summary=use.title or guess.name, text=text, doubt=_doubt(what))


def _doubt(what: str) -> str:
    return f"remit cannot tell {what}, so no rule can allow it."


def _call(name: str, /, **args: Any) -> Call:
    toolset, _, tool = name.partition(".")
    return Call(toolset=toolset, tool=tool, args=args)


def _spelt(data: Any) -> str:
    return json.dumps(data, ensure_ascii=False, indent=2, sort_keys=True)


def _at(data: Any, path: str) -> Any:
    for key in path.split("/"):
        data = data.get(key) if isinstance(data, dict) else None
    return data
