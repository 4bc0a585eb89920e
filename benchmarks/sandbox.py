"""The time of a sandboxed `true`, from the tool's start to its result, beside a plain spawn."""

import asyncio
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from remit.activities.sandbox.sandbox import Sandbox
from remit.activities.tools.shell import toolset as shell
from remit.activities.tools.tool import Context
from remit.policies.containment import Root
from remit.policies.judge import Judge
from remit.policies.shipped import shipped_envelopes
from remit.worker.stack import programs

RUNS = 100
FILES_PER_DIRECTORY = 20


def main() -> None:
    asyncio.run(_measure(programs.provide(programs.BUBBLEWRAP)))


async def _measure(bwrap: Path) -> None:
    print(f"{'ms to run `true`':<40}{'first':>8}{'median':>8}{'p95':>8}")
    await _report("plain spawn", _spawn)
    for files in (20, 20_000):
        with tempfile.TemporaryDirectory() as directory:
            workspace = _repository(Path(directory).resolve(), files)
            search_path = os.environ["PATH"]
            judge = Judge([("default", shipped_envelopes()["default"])], search_path, workspace)
            for approved, label in ((False, "allowed"), (True, "approved, with the proxy")):
                context = Context(
                    mission="benchmark",
                    root=Root(workspace),
                    judge=judge,
                    sandbox=Sandbox(bwrap, (), frozenset()),
                    search_path=search_path,
                    settings={},
                    last_seen=lambda _: asyncio.sleep(0),
                    approved=approved,
                )
                await _report(f"{files:,} files, {label}", partial(_sandboxed, context))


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


async def _spawn() -> None:
    subprocess.run(["true"], check=True)


async def _sandboxed(context: Context) -> None:
    output = await shell.run(shell.Command(command="true"), context)
    if not output.value["success"]:
        raise SystemExit(f"the sandboxed command failed: {output.value}")


async def _report(label: str, once: Callable[[], Awaitable[None]]) -> None:
    times = []
    for _ in range(1 + RUNS):
        began = time.perf_counter()
        await once()
        times.append((time.perf_counter() - began) * 1000)
    first, *rest = times
    median, slow = statistics.median(rest), statistics.quantiles(rest, n=20)[-1]
    print(f"{label:<40}{first:8.1f}{median:8.1f}{slow:8.1f}")


if __name__ == "__main__":
    main()
