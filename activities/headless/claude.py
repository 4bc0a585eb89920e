"""`claude-cli`: five file tools, no shell, no MCP, and a refusal for anything that would prompt."""

from collections.abc import Iterator
from typing import Any

from remit.activities.headless.events import Began, Concluded, Done, Event, Said
from remit.policies.compute import Spend
from remit.policies.verdicts import Call

_TOOLS = {
    "Read": ("local_fs", "read_file"),
    "Grep": ("native-fs-browse", "grep"),
    "Glob": ("native-fs-browse", "find_files"),
    "Edit": ("local_fs", "edit_file"),
    "Write": ("local_fs", "write_file"),
}


class Claude:
    args = (
        *("-p", "--tools", *_TOOLS, "--permission-mode", "acceptEdits"),
        *("--permission-prompts", "none", "--setting-sources", "", "--strict-mcp-config"),
        *("--disable-slash-commands", "--no-session-persistence"),
        *("--output-format", "stream-json", "--verbose"),
    )

    def __init__(self) -> None:
        self._replies: set[str] = set()
        self._tokens = 0
        self._refused: set[str] = set()

    def read(self, line: dict[str, Any]) -> Iterator[Event]:
        match line:
            case {"type": "assistant", "message": {"id": id, "content": list(parts)} as reply}:
                # A reply comes a block at a time, and each repeats its usage.
                new = id not in self._replies
                self._replies.add(id)
                self._tokens += (tokens := _tokens(reply.get("usage")) * new)
                text = "".join(part["text"] for part in parts if part["type"] == "text")
                if new or text:
                    yield Said(text, Spend(model_calls=int(new), tokens=tokens))
                uses = [part for part in parts if part["type"] == "tool_use"]
                self._refused.update(use["id"] for use in uses if use["name"] not in _TOOLS)
                yield from map(_began, uses)
            case {"type": "system", "subtype": "permission_denied", "tool_use_id": id}:
                self._refused.add(id)
            case {"type": "user", "message": {"content": list(parts)}}:
                yield from (self._done(part) for part in parts if part["type"] == "tool_result")
            case {"type": "result"}:
                rest = max(_tokens(line.get("usage")) - self._tokens, 0)
                yield Said("", Spend(tokens=rest, cost_usd=line.get("total_cost_usd") or 0))
                yield _concluded(line)

    def _done(self, part: dict[str, Any]) -> Done:
        id = part["tool_use_id"]
        if not part.get("is_error"):
            return Done(id, "ok")
        return Done(id, "denied" if id in self._refused else "error", str(part.get("content")))


def _began(part: dict[str, Any]) -> Began:
    toolset, tool = _TOOLS.get(part["name"], ("claude", part["name"]))
    args = {"path" if key == "file_path" else key: value for key, value in part["input"].items()}
    return Began(part["id"], Call(toolset=toolset, tool=tool, args=args))


def _concluded(line: dict[str, Any]) -> Concluded:
    said = str(line.get("result") or line.get("errors") or line.get("subtype"))
    if line.get("is_error") or line.get("subtype") != "success":
        return Concluded("derailed", said)
    # It reports success however much it was refused.
    refused = [
        f"{denial['tool_name']} {denial['tool_input'].get('file_path', '')}".strip()
        for denial in line.get("permission_denials") or ()
    ]
    return Concluded("landed", said, f"It was refused: {', '.join(refused)}." * bool(refused))


def _tokens(usage: dict[str, Any] | None) -> int:
    kinds = ("input", "cache_creation_input", "cache_read_input", "output")
    return sum(int((usage or {}).get(f"{kind}_tokens") or 0) for kind in kinds)
