"""Thousands of real missions that wait on asks, beside ten: the worker's load and an answer's time.

Of the many, the oldest are answered, which the worker has had to forget, and the newest.
"""

import asyncio
import os
import re
from pathlib import Path

from benchmarks.answers import Delay, approve, open_asks
from benchmarks.missions import Missions
from benchmarks.scratch import Scratch, scratch
from remit.cli.client import connect

_FEW = 10


def _cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _megabytes(pid: int) -> float:
    (kilobytes,) = re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kilobytes) * 1024 / 1e6


async def _print_load(made: Scratch, waiting: int, seconds: float) -> None:
    await asyncio.sleep(seconds / 4)
    pids = {"worker": made.stack.worker.pid, "Temporal": made.stack.temporal.pid}
    before = {name: _cpu_seconds(pid) for name, pid in pids.items()}
    await asyncio.sleep(seconds)
    print(f"{waiting:,} waiting", flush=True)
    for name, pid in pids.items():
        cpu = (_cpu_seconds(pid) - before[name]) / seconds
        target = "  target: under 400 MB and 2%" * (name == "worker")
        print(f"  {name:8}  {_megabytes(pid):5.0f} MB  {cpu:5.1%} of a core{target}", flush=True)


def _print_delay(label: str, delay: Delay, few: Delay) -> None:
    start, receipt = (f"{ms:6.1f} {ms / base:5.2f}" for ms, base in zip(delay, few, strict=True))
    print(f"{label:24}  {start}  {receipt}")


async def _measure(made: Scratch, waiting: int, seconds: float) -> None:
    async with connect(made.stack) as remit:
        missions, half = Missions(remit, made), _FEW // 2
        first, second = await open_asks(missions, 2)
        await approve(missions, [first], [second])
        opened = await open_asks(missions, _FEW)
        await _print_load(made, _FEW, seconds / 4)
        few = await approve(missions, opened[:half], opened[half:])
        opened = await open_asks(missions, waiting)
        await _print_load(made, waiting, seconds)
        oldest = await approve(missions, opened[:half], opened[half:_FEW])
        newest = await approve(missions, opened[-_FEW:-half], opened[-half:])
        print(f"\n{'ms, and ratio':24}  to the start  to a receipt")
        _print_delay(f"among {_FEW}", few, few)
        _print_delay(f"the oldest of {waiting:,}", oldest, few)
        _print_delay(f"the newest of {waiting:,}", newest, few)


def main(waiting: int = 5000, seconds: float = 20) -> None:
    with scratch() as made:
        asyncio.run(_measure(made, waiting, seconds))
