"""Time per step: an instant scripted model call and a 2 KB `read_file`.

The floor is a bare Temporal loop on the same server: a regular activity and a local one that do
nothing. remit adds its envelope, ledger, transcript and encryption, with every sync on.
"""

import asyncio
import time
import uuid
from collections.abc import Awaitable, Callable
from datetime import timedelta
from statistics import median

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from benchmarks.scratch import FINISH, READ, Scratch, scratch
from remit.cli.client import Remit, connect
from remit.cli.firing import fire
from remit.cli.orders import Options, read_order
from remit.definitions.servers import Backend

# Steps in a run, runs at once, and rounds.
CASES = ((20, 1, 7), (200, 1, 3), (1000, 1, 1), (20, 20, 3))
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


async def mission_of(remit: Remit, made: Scratch, steps: int) -> Callable[[], Awaitable[None]]:
    name = f"steps{steps}"
    script = made.write(f"{name}.json", [READ] * (steps - 1) + [FINISH])
    await remit.backends.add(Backend(name=name, type="scripted", script=script))
    # The rules of `default`, without its cap of 300 calls.
    (made.stack.home.path / "agents.toml").write_text(
        '[envelopes.bench]\nextends = "default"\ncompute = { max_tool_calls = 100000 }\n'
    )
    options = Options(made.chain, "read", "bench", workspace=made.workspace, backend=name)
    order = read_order(made.stack.home, options)

    async def run() -> None:
        mission = (await fire(remit, order, {"PATH": "/usr/bin"})).mission
        status = await (await remit.temporal()).get_workflow_handle(mission.id).result()
        if status != "landed":
            raise RuntimeError((await remit.find(mission.id)).reason)

    return run


async def timed(run: Callable[[], Awaitable[None]], at_once: int) -> float:
    began = time.perf_counter()
    await asyncio.gather(*(run() for _ in range(at_once)))
    return time.perf_counter() - began


async def measure(made: Scratch) -> None:
    client = await Client.connect(made.stack.home.temporal_address)
    floor = Worker(
        client,
        task_queue="bare",
        workflows=[BareLoop],
        activities=[nothing],
        workflow_runner=UnsandboxedWorkflowRunner(),
    )
    async with floor, connect(made.stack) as remit:
        print("steps  at once  remit ms/step  bare ms/step  ratio  remit steps/s")
        await (await mission_of(remit, made, 20))()
        for steps, at_once, rounds in CASES:

            async def bare(steps: int = steps) -> None:
                id = uuid.uuid4().hex
                await client.execute_workflow(BareLoop.run, steps, id=id, task_queue="bare")

            mission = await mission_of(remit, made, steps)
            pairs = [
                (await timed(mission, at_once), await timed(bare, at_once)) for _ in range(rounds)
            ]
            ours, least = (
                median(each) * 1000 / steps / at_once for each in zip(*pairs, strict=True)
            )
            print(
                f"{steps:5}  {at_once:7}  {ours:13.1f}  {least:12.1f}  {ours / least:5.2f}"
                f"  {1000 / ours:13.0f}",
                flush=True,
            )


def main() -> None:
    with scratch() as made:
        asyncio.run(measure(made))
