"""A stack, a workspace and an agent that exist for one benchmark."""

import json
import os
import random
import string
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from remit.worker.stack.embedded import Stack
from remit.worker.stack.home import Home


def calling(tool: str, /, **arguments: object) -> dict[str, Any]:
    """A scripted model's turn."""
    return {"tool_calls": [{"name": tool, "arguments": arguments}]}


READ = calling("read_file", path="notes.txt")
FINISH = calling("mission_finish", status="landed")
# It has no repeats, or a store that compresses would keep next to nothing.
_LETTERS = "".join(random.Random(0).choices(string.ascii_lowercase + " " * 6, k=32 * 62))
NOTES = "".join(f"{_LETTERS[at : at + 62]}.\n" for at in range(0, len(_LETTERS), 62))
REMIT = str(Path(sys.executable).with_name("remit"))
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

    def run(self, *argv: str) -> str:
        """What a program prints in the workspace. It must succeed."""
        env = {**_plain(), "HOME": str(self.directory), "REMIT_HOME": str(self.stack.home.path)}
        ran = subprocess.run(argv, env=env, cwd=self.workspace, capture_output=True, text=True)
        if ran.returncode:
            raise RuntimeError(f"{' '.join(argv)} failed: {ran.stderr or ran.stdout}")
        return ran.stdout

    def timed(self, *argv: str) -> float:
        """In milliseconds."""
        began = time.perf_counter()
        self.run(*argv)
        return (time.perf_counter() - began) * 1000


@contextmanager
def scratch() -> Iterator[Scratch]:
    with tempfile.TemporaryDirectory(prefix="remit-bench-") as name:
        directory = Path(name)
        made = Scratch(directory, Stack(Home(directory / "home"), {**_plain(), "HOME": name}))
        made.workspace.mkdir()
        (made.workspace / "notes.txt").write_text(NOTES)
        try:
            made.stack.up()
            yield made
        finally:
            made.stack.down()


def _plain() -> dict[str, str]:
    cache = os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")
    return {"PATH": os.environ["PATH"], "XDG_CACHE_HOME": cache}
