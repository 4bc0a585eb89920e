"""`codex-cli`: its own workspace-write sandbox, inside remit's."""

import json
import re
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import ConfigDict, Field, ValidationError

from remit.activities.headless.events import Began, Concluded, Done, Event, Said
from remit.activities.hosting.launch import inside
from remit.policies.compute import Spend
from remit.policies.frozen import Frozen
from remit.policies.verdicts import Call

TESTED = (0, 177, 4)
SCHEMA_FILE = "result.schema.json"
_SANDBOX = ("exclude_slash_tmp=true", "exclude_tmpdir_env_var=true", "network_access=false")


class Result(Frozen):
    model_config = ConfigDict(extra="forbid", strict=True)

    status: Literal["landed", "derailed", "stuck"] = Field(
        description="landed: the task is done. derailed: it failed. stuck: it needs help."
    )
    summary: str = Field(pattern=r"\S", description="What was done, in a sentence or two.")
    notes: str = Field("", description="What else a reviewer should know.")


def strict_schema() -> dict[str, Any]:
    """The only kind that it takes: every property is required, so an optional one may be null."""
    full = Result.model_json_schema()
    properties = {
        name: {key: value for key, value in one.items() if key in ("type", "enum", "description")}
        | ({} if name in full["required"] else {"type": [one["type"], "null"]})
        for name, one in full["properties"].items()
    }
    closed = {"type": "object", "additionalProperties": False}
    return closed | {"properties": properties, "required": list(properties)}


def version_objection(said: str) -> str | None:
    """An older one ignores settings that it does not know, and says nothing."""
    found = re.fullmatch(r"codex-cli (\d{1,9})\.(\d{1,9})\.(\d{1,9})(-\S+)?(\+\S+)?", said.strip())
    if found and not found[4] and tuple(map(int, found.groups()[:3])) >= TESTED:
        return None
    fault = "which is no version" if not found else "a pre-release" if found[4] else "too old"
    return (
        f'`codex --version` says "{said.strip()[:100]}", {fault}. '
        f"codex-cli needs a release of {'.'.join(map(str, TESTED))} or later"
    )


class Codex:
    args = (
        *("exec", "-s", "workspace-write", "--ignore-rules", "--skip-git-repo-check"),
        *(word for key in _SANDBOX for word in ("-c", f"sandbox_workspace_write.{key}")),
        # In a project that it does not trust, it would ask before every step.
        *("-c", 'approval_policy="never"'),
        *("-c", 'developer_instructions=""'),  # its profile's are for when it can ask
        *("--ephemeral", "--output-schema", inside(SCHEMA_FILE), "--json", "-"),
    )

    def __init__(self) -> None:
        self._last = ""
        self._begun: set[str] = set()

    def read(self, line: dict[str, Any]) -> Iterator[Event]:
        match line:
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                self._last = text
                yield Said(text, Spend())
            case {"type": "item.started" | "item.completed" as stage, "item": dict(item)}:
                for number, call in enumerate(_calls(item)):
                    if (id := f"{item['id']}.{number}") not in self._begun:
                        self._begun.add(id)
                        yield Began(id, call)
                    if stage == "item.completed":
                        yield _done(id, item)
            case {"type": "turn.completed", "usage": dict(usage)}:
                tokens = usage.get("input_tokens", 0) + usage.get("output_tokens", 0)
                yield Said("", Spend(model_calls=1, tokens=tokens))
                yield _concluded(self._last)
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                yield Concluded("derailed", message)


def _calls(item: dict[str, Any]) -> list[Call]:
    if item["type"] == "command_execution":
        args = {"command": item["command"], "shell": True}
        return [Call(toolset="local_shell", tool="local_shell", args=args)]
    changes = item["changes"] if item["type"] == "file_change" else ()
    return [Call(toolset="local_fs", tool="write_file", args={"path": c["path"]}) for c in changes]


def _done(id: str, item: dict[str, Any]) -> Done:
    if item.get("status") == "declined":
        return Done(id, "denied")
    # A command that fails has still run.
    if item.get("status") == "completed" or item.get("exit_code") is not None:
        return Done(id, "ok")
    return Done(id, "error", str(item.get("aggregated_output") or "it failed"))


def _concluded(message: str) -> Concluded:
    """It does not check its own answer against the schema."""
    try:
        data = json.loads(message)
        given = {k: v for k, v in data.items() if v is not None} if isinstance(data, dict) else data
        return Concluded(**Result.model_validate(given).model_dump())
    except ValidationError as error:
        fault = error.errors()[0]
        cause = f"{'.'.join(map(str, fault['loc'])) or 'it'}: {fault['msg']}"
    except ValueError:
        cause = "it is not JSON"
    return Concluded("derailed", f"its final message is no result ({cause})", message)
