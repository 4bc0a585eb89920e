"""The other engines: their environment, and a process for each that runs steps on request."""

import asyncio
import json
import os
import subprocess
import sys
import venv
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from benchmarks.scratch import Scratch
from benchmarks.sealed import ROOT

_PINS = Path(__file__).with_name("requirements.txt")
_SERVE = Path(__file__).with_name("engines") / "serve.py"
_ENVIRONMENT = ROOT / "build" / "peers"
_PYTHON = _ENVIRONMENT / "bin" / "python"
# They have no network either.
_QUIET = {"LANGSMITH_TRACING": "false", "OTEL_SDK_DISABLED": "true", "PYDANTIC_AI_NO_BANNER": "1"}
_GRACE_S = 30


class Peer(NamedTuple):
    module: str
    patience_s: int
    """How long one run may take. Several at once get three times that."""


PYDANTIC, HARNESS = "pydantic-ai on Temporal", "temporal-agent-harness"
LANGGRAPH, DBOS = "LangGraph", "pydantic-ai on DBOS"
PEERS = {
    PYDANTIC: Peer("pydantic_temporal", 25),
    HARNESS: Peer("agent_harness", 25),
    LANGGRAPH: Peer("langgraph_sqlite", 90),
    DBOS: Peer("pydantic_dbos", 90),
}


class Unfinished(Exception):
    """A peer failed or ran out of time, and its process has ended."""


def install() -> None:
    installed = _ENVIRONMENT / _PINS.name
    if installed.exists() and installed.read_text() == _PINS.read_text():
        return
    print(f"Installing the peers into {_ENVIRONMENT}", file=sys.stderr)
    venv.create(_ENVIRONMENT, clear=True, symlinks=True)
    options = ("-qq", "--disable-pip-version-check", "--no-deps", "--only-binary", ":all:")
    pip = (sys.executable, "-m", "pip", "--python", _PYTHON)
    subprocess.run([*pip, "install", *options, "-r", _PINS], check=True)
    installed.write_text(_PINS.read_text())


@asynccontextmanager
async def started(
    peer: Peer, made: Scratch
) -> AsyncIterator[Callable[[int, int], Awaitable[float]]]:
    """Yields what takes steps and runs at once, and gives the seconds that they took."""
    home = made.stack.home
    places = {
        "BENCH_TEMPORAL": home.temporal_address,
        "BENCH_POSTGRES": f"postgresql://remit@localhost/dbos?host={home.state}",
        "BENCH_DIRECTORY": str(made.directory),
    }
    process = await asyncio.create_subprocess_exec(
        *(_PYTHON, "-Xfaulthandler", _SERVE, peer.module),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=made.workspace,
        env=os.environ | _QUIET | places,
    )
    requests, replies = process.stdin, process.stdout

    async def run(steps: int, at_once: int) -> float:
        patience = peer.patience_s * min(at_once, 3)
        requests.write(f"{steps} {at_once} {patience}\n".encode())
        try:
            reply = json.loads(await asyncio.wait_for(replies.readline(), patience + _GRACE_S))
        except (TimeoutError, ValueError):
            _end(process)
            raise Unfinished(f"it hung or died, with status {await process.wait()}") from None
        calls, reads, seconds = reply["calls"], reply["reads"], reply["seconds"]
        miscounted = (calls, reads) != (steps * at_once, (steps - 1) * at_once)
        if failure := reply["failure"] or f"it made {reads} reads" * miscounted:
            _end(process)
            pace = f"{seconds * 1000 / max(calls, 1):.1f} ms a step so far"
            raise Unfinished(f"stopped at step {calls}, {pace}: {failure}")
        return float(seconds)

    try:
        if await replies.readline() != b"ready\n":
            raise RuntimeError(f"{peer.module} did not start")
        yield run
    finally:
        _end(process)
        await process.wait()


def _end(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
