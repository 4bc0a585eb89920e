"""The tools `grep` and `find_files` on a large tree, beside ripgrep. Both must find the same."""

import asyncio
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.sandbox import tool_context
from remit.activities.tools.browse.toolset import TOOLS
from remit.worker.stack import programs

RIPGREP = programs.Program("rg", "ripgrep", ">=14", r"ripgrep (\d+)", (13,))
_TEXT = "".join(f"def function_{n}(value):\n    return value + {n}\n\n" for n in range(20))
_REGEX = r"needle_\d+ = \w+"
# A tool and its arguments, and ripgrep's.
_CASES = {
    "grep, text": ("grep", {"pattern": "needle_", "path": "."}, ("-nF", "needle_")),
    "grep, regex": ("grep", {"pattern": _REGEX, "path": ".", "regex": True}, ("-n", _REGEX)),
    "find_files": ("find_files", {"pattern": "*.toml"}, ("--files", "-g", "*.toml")),
}


def _tree(path: Path, files: int) -> None:
    """Fifty files a directory. One in a thousand is what the searches look for."""
    subprocess.run(["git", "init", "-q"], cwd=path, check=True)
    (path / ".gitignore").write_text("*.pyc\n/build/\n*.log\n")
    for n in range(files):
        directory = path / f"package{n // 2500}" / f"part{n // 50}"
        directory.mkdir(parents=True, exist_ok=True)
        suffix, more = ("py", "") if n % 1000 else ("toml", f"needle_{n} = true\n")
        (directory / f"module{n}.{suffix}").write_text(_TEXT + more)


async def _measure(path: Path, files: int, rounds: int) -> None:
    ripgrep, context = programs.provide(RIPGREP), tool_context(str(path))
    print(f"{f'{files:,} files':16}  remit, ms  ripgrep  ratio")
    for label, (name, arguments, options) in _CASES.items():
        tool, pairs = next(tool for tool in TOOLS if tool.name == name), []
        for _ in range(rounds):
            began = time.perf_counter()
            ours = (await tool.run(tool.read(arguments), context)).value
            between = time.perf_counter()
            theirs = subprocess.check_output(
                [ripgrep, "--no-config", *options], cwd=path, stdin=subprocess.DEVNULL, text=True
            )
            pairs.append((between - began, time.perf_counter() - between))
            if sorted(ours.splitlines()) != sorted(theirs.splitlines()):
                raise RuntimeError(f"{label} differs from ripgrep: {ours[-300:]}")
        slow, fast = (median(each) * 1000 for each in zip(*pairs, strict=True))
        print(f"{label:16}  {slow:9.0f}  {fast:7.0f}  {slow / fast:5.1f}", flush=True)


def main(files: int = 100_000, rounds: int = 3) -> None:
    with tempfile.TemporaryDirectory() as directory:
        _tree(path := Path(directory).resolve(), files)
        asyncio.run(_measure(path, files, rounds))
