"""Time per step: an instant scripted model call and a 2 KB `read_file`.

The floor is a bare Temporal loop on the same server: a regular activity and a local one that do
nothing. remit adds its envelope, ledger, transcript and encryption, with every sync on.
"""

import asyncio
import time
import uuid
from collections.abc import Sequence
from datetime import timedelta
from statistics import median

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from benchmarks.missions import Missions
from benchmarks.scratch import Scratch, scratch
from remit.cli.client import connect

# Steps in a run, runs at once, and rounds.
CASES = ((20, 1, 7), (200, 1, 1), (20, 20, 1))
_MINUTE = timedelta(minutes=1)


@activity.defn
async def nothing(size: int) -> str:
    return "x" * size


@workflow.defn
class BareLoop:
    @workflow.run
    async def run(self, steps: int) -> None:
        for done in range(steps):
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(steps - done)
            await workflow.execute_activity(nothing, 100, start_to_close_timeout=_MINUTE)
            await workflow.execute_local_activity(nothing, 2048, start_to_close_timeout=_MINUTE)


async def _bare(client: Client, steps: int, at_once: int) -> float:
    ids, began = [uuid.uuid4().hex for _ in range(at_once)], time.perf_counter()
    await asyncio.gather(
        *(client.execute_workflow(BareLoop.run, steps, id=id, task_queue="bare") for id in ids)
    )
    return time.perf_counter() - began


async def _measure(made: Scratch, cases: Sequence[tuple[int, int, int]]) -> None:
    client = await Client.connect(made.stack.home.temporal_address)
    floor = Worker(
        client,
        task_queue="bare",
        workflows=[BareLoop],
        activities=[nothing],
        workflow_runner=UnsandboxedWorkflowRunner(),
    )
    async with floor, connect(made.stack) as remit:
        missions = Missions(remit, made)
        print("steps  at once  remit ms/step  bare ms/step  ratio  remit steps/s")
        await missions.steps(20)
        await _bare(client, 20, 1)
        for steps, at_once, rounds in cases:
            pairs = [
                (await missions.steps(steps, at_once), await _bare(client, steps, at_once))
                for _ in range(rounds)
            ]
            ours, least = (
                median(each) * 1000 / steps / at_once for each in zip(*pairs, strict=True)
            )
            print(
                f"{steps:5}  {at_once:7}  {ours:13.1f}  {least:12.1f}  {ours / least:5.2f}"
                f"  {1000 / ours:13.0f}",
                flush=True,
            )


def main(cases: Sequence[tuple[int, int, int]] = CASES) -> None:
    with scratch() as made:
        asyncio.run(_measure(made, cases))
