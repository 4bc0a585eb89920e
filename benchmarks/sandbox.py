"""The time of a sandboxed `true`, from the tool's start to its result, beside Codex's."""

import asyncio
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from benchmarks.sealed import sealed
from remit.activities.sandbox.sandbox import Sandbox
from remit.activities.tools.shell import toolset as shell
from remit.activities.tools.tool import Context
from remit.policies.containment import Root
from remit.policies.judge import Judge
from remit.policies.shipped import shipped_envelopes
from remit.worker.stack import programs
from tests.agents import install

_CODEX = "codex sandbox"
FILES_PER_DIRECTORY = 20


def main(runs: int = 100, sizes: Sequence[int] = (20, 20_000)) -> None:
    directories = install.install(["codex"])
    sealed(measure, runs, sizes, path=directories)


def measure(runs: int, sizes: Sequence[int]) -> None:
    for files in sizes:
        with tempfile.TemporaryDirectory() as directory:
            asyncio.run(_compare(_repository(Path(directory).resolve(), files), files, runs))


def tool_context(workspace: str, approved: bool = False) -> Context:
    """That of a call under `default`."""
    search_path = os.environ["PATH"]
    return Context(
        mission="benchmark",
        root=Root(workspace),
        judge=Judge([("default", shipped_envelopes()["default"])], search_path, workspace),
        sandbox=Sandbox(programs.provide(programs.BUBBLEWRAP), (), frozenset()),
        search_path=search_path,
        settings={},
        last_seen=lambda _: asyncio.sleep(0),
        approved=approved,
    )


async def _compare(workspace: str, files: int, runs: int) -> None:
    sides = {
        "plain spawn": partial(_spawn, workspace, "true"),
        "allowed": partial(_sandboxed, tool_context(workspace)),
        "approved, with the proxy": partial(_sandboxed, tool_context(workspace, approved=True)),
        _CODEX: partial(_spawn, workspace, *_CODEX.split(), "--", "true"),
    }
    times: dict[str, list[float]] = {label: [] for label in sides}
    for label in [*sides] * (1 + runs):
        began = time.perf_counter()
        await sides[label]()
        times[label].append((time.perf_counter() - began) * 1000)
    print(
        f"{f'ms, {files:,} files':26}   first  median     p95  times faster than Codex (target: 10)"
    )
    theirs = statistics.median(times[_CODEX][1:])
    for label, (first, *rest) in times.items():
        median, slow = statistics.median(rest), statistics.quantiles(rest, n=20)[-1]
        print(f"  {label:24}{first:8.1f}{median:8.1f}{slow:8.1f}{theirs / median:8.1f}", flush=True)


def _repository(path: Path, files: int) -> str:
    for number in range(files):
        directory = path / f"package{number // 1000}" / f"part{number // FILES_PER_DIRECTORY}"
        directory.mkdir(parents=True, exist_ok=True)
        (directory / f"module{number}.py").write_text(f"NUMBER = {number}\n")
    settings = ("user.name=benchmark", "user.email=benchmark@example.com", "gc.auto=0")
    git = ["git", *(word for setting in settings for word in ("-c", setting))]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Files", "--no-gpg-sign"]):
        subprocess.run([*git, *command], cwd=path, check=True)
    (path / ".env").write_text("KEY=masked\n")
    return str(path)


async def _spawn(workspace: str, *argv: str) -> None:
    ran = subprocess.run(argv, cwd=workspace, stdin=subprocess.DEVNULL, capture_output=True)
    if ran.returncode:
        raise SystemExit(f"{' '.join(argv)} failed: {ran.stderr.decode()}")


async def _sandboxed(context: Context) -> None:
    output = await shell.run(shell.Command(command="true"), context)
    if not output.value["success"]:
        raise SystemExit(f"the sandboxed command failed: {output.value}")
