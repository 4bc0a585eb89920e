"""A stack, a workspace and an agent that exist for one benchmark."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from remit.worker.stack.embedded import Stack
from remit.worker.stack.home import Home

READ = {"tool_calls": [{"name": "read_file", "arguments": {"path": "notes.txt"}}]}
FINISH = {"tool_calls": [{"name": "mission_finish", "arguments": {"status": "landed"}}]}
_LOOP = [
    {
        "id": "chat",
        "handler": "chat_completion",
        "execute_config": {"tools": ["*"]},
        "transition": {"branches": [{"operator": "default", "goto": "tools"}]},
    },
    {
        "id": "tools",
        "handler": "execute_tool_calls",
        "transition": {"branches": [{"operator": "default", "goto": "chat"}]},
    },
]


@dataclass
class Scratch:
    directory: Path
    stack: Stack

    @property
    def workspace(self) -> Path:
        return self.directory / "project"

    @property
    def chain(self) -> str:
        return self.write("chain-agent-bench.json", {"id": "bench", "tasks": _LOOP})

    def write(self, name: str, data: object) -> str:
        (self.directory / name).write_text(json.dumps(data))
        return str(self.directory / name)


@contextmanager
def scratch() -> Iterator[Scratch]:
    with tempfile.TemporaryDirectory(prefix="remit-bench-") as name:
        directory = Path(name)
        made = Scratch(directory, Stack(Home(directory / "home"), {**_plain(), "HOME": name}))
        made.workspace.mkdir()
        (made.workspace / "notes.txt").write_text(("x" * 63 + "\n") * 32)
        try:
            made.stack.up()
            yield made
        finally:
            made.stack.down()


def _plain() -> dict[str, str]:
    cache = os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")
    return {"PATH": os.environ["PATH"], "XDG_CACHE_HOME": cache}
