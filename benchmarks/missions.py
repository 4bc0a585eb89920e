"""remit's side of a benchmark: missions that repeat one step, timed and then checked."""

import asyncio
import time
import uuid
from collections import Counter
from dataclasses import dataclass

from benchmarks.scratch import FINISH, NOTES, READ, Scratch
from remit.cli.client import Remit
from remit.cli.firing import fire
from remit.cli.orders import Options, Order, read_order
from remit.definitions.servers import Backend

# The rules of `default`, without its caps.
_ENVELOPE = """
[envelopes.bench]
extends = "default"
compute = { max_tool_calls = 100000 }
"""


@dataclass
class Missions:
    remit: Remit
    made: Scratch

    async def scripted(self, turns: list[object], policy: str = "bench") -> Order:
        name = f"b{uuid.uuid4().hex[:8]}"
        script = self.made.write(f"{name}.json", turns)
        return await self.order(Backend(name=name, type="scripted", script=script), policy)

    async def order(self, backend: Backend, policy: str = "bench") -> Order:
        made = self.made
        await self.remit.backends.add(backend)
        (made.stack.home.path / "agents.toml").write_text(_ENVELOPE)
        options = Options(
            made.chain, "work", policy, workspace=made.workspace, backend=backend.name
        )
        return read_order(made.stack.home, options)

    async def fire(self, order: Order) -> str:
        return (await fire(self.remit, order, {"PATH": "/usr/bin"})).mission.id

    async def landed(self, mission: str) -> str:
        if await (await self.remit.temporal()).get_workflow_handle(mission).result() != "landed":
            raise RuntimeError((await self.remit.find(mission)).reason)
        return mission

    async def steps(self, steps: int, at_once: int = 1) -> float:
        """Seconds for runs of the usual step: a scripted model call and a 2 KB `read_file`."""
        order = await self.scripted([READ] * (steps - 1) + [FINISH])
        return await self.timed(order, steps, at_once)

    async def timed(self, order: Order, steps: int, at_once: int = 1) -> float:
        """Seconds from firing to the last result. Each step but the last must fetch the notes."""

        async def run() -> str:
            return await self.landed(await self.fire(order))

        began = time.perf_counter()
        missions = await asyncio.gather(*(run() for _ in range(at_once)))
        seconds = time.perf_counter() - began
        for mission in missions:
            await self._check(mission, steps)
        return seconds

    async def _check(self, mission: str, steps: int) -> None:
        entries = await self.remit.ledger.after(mission, 0, 10 * steps + 10)
        last = [entry for entry in entries if entry.kind == "result"][-1]
        history = await self.remit.transcripts.history(mission, last.key)
        told = [message.content for message in history.messages if message.role == "tool"]
        lines = NOTES.splitlines()
        calls = Counter(entry.kind for entry in entries)["model"]
        reads = sum(lines[0] in text and lines[-1] in text for text in told)
        if (calls, reads) != (steps, steps - 1):
            raise RuntimeError(f"{steps} steps made {calls} calls and {reads} reads: {told[0]}")
