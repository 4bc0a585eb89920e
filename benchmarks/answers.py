"""From an answer's signal to the gated tool's start, beside the time of a step."""

import asyncio
import time
from statistics import median
from typing import NamedTuple

from benchmarks.missions import Missions
from benchmarks.scratch import FINISH, Scratch, calling, scratch
from remit.cli import asks
from remit.cli.client import Remit, connect
from remit.definitions.answers import ANSWER_SIGNAL, Answer, Ask

_AT_ONCE, _PATIENCE_S, _STEPS = 20, 300, 50
_WRITE = calling("write_file", path="approved.txt", content="yes\n")


class Delay(NamedTuple):
    """Medians, in milliseconds."""

    to_start: float
    to_receipt: float


async def open_asks(missions: Missions, count: int) -> list[Ask]:
    """Fires missions, and returns once each waits for leave to write a file."""
    order, opened = await missions.scripted([_WRITE, FINISH], "default"), []

    async def fire(how_many: int) -> None:
        for _ in range(how_many):
            mission = await missions.fire(order)
            async with asyncio.timeout(_PATIENCE_S):
                while not (notes := await missions.remit.ledger.notes(mission, "ask")):
                    await asyncio.sleep(0.1)
            opened.append(Ask(**notes[0].data))

    await asyncio.gather(*(fire(len(range(n, count, _AT_ONCE))) for n in range(_AT_ONCE)))
    return opened


async def approve(missions: Missions, signalled: list[Ask], responded: list[Ask]) -> Delay:
    """One at a time: the first by a bare signal, the others as `approvals respond` does it."""
    starts, receipts = [], []
    for ask in signalled:
        sent = time.time()
        await missions.remit.signal(ask.mission, ANSWER_SIGNAL, _yes(ask))
        await _finish(missions, ask)
        starts.append(await _started(missions.remit, ask) - sent)
    for ask in responded:
        began = time.perf_counter()
        found = await asks.find(missions.remit, ask.id)
        if not (await asks.respond(missions.remit, found.ask, _yes(ask))).won:
            raise RuntimeError(f"the answer to {ask.id} did not count")
        receipts.append(time.perf_counter() - began)
        await _finish(missions, ask)
    return Delay(median(starts) * 1000, median(receipts) * 1000)


def _yes(ask: Ask) -> Answer:
    return Answer(ask=ask.id, verdict="approve")


async def _finish(missions: Missions, ask: Ask) -> None:
    await missions.landed(ask.mission)
    (missions.made.workspace / "approved.txt").unlink()  # which shows that it was written


async def _started(remit: Remit, ask: Ask) -> float:
    """When its result was stored, less the time that it ran: no sooner than it truly started."""
    result = next(e for e in await remit.ledger.after(ask.mission, 0) if e.kind == "result")
    assert result.at
    return float(result.at.timestamp() - result.data["seconds"])


async def _measure(made: Scratch, rounds: int) -> None:
    async with connect(made.stack) as remit:
        missions = Missions(remit, made)
        opened = await open_asks(missions, 2 * rounds)
        delay = await approve(missions, opened[:rounds], opened[rounds:])
        step = median([await missions.steps(_STEPS) for _ in range(3)]) * 1000 / _STEPS
        print(f"{'':28}  {'ms':>5}  steps\n{'a step':28}  {step:5.1f}")
        for label, ms, target in (
            ("signal to the tool's start", delay.to_start, "target: at most 2"),
            ("answer to its receipt", delay.to_receipt, ""),
        ):
            print(f"{label:28}  {ms:5.1f}  {ms / step:5.2f}  {target}")


def main(rounds: int = 15) -> None:
    with scratch() as made:
        asyncio.run(_measure(made, rounds))
