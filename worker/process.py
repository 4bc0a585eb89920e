"""The life of a worker's process, embedded or a team's: it polls until a signal, then drains."""

import asyncio
import gc
import signal
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from temporalio.worker import Worker


def stop_signals() -> asyncio.Event:
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    return stopping


@asynccontextmanager
async def polling(workers: Sequence[Worker]) -> AsyncIterator[None]:
    """One that fails ends the others. They drain side by side."""
    async with asyncio.TaskGroup() as running:
        for worker in workers:
            running.create_task(worker.run())
        # What was imported stays, and most of what a step makes is freed without the collector.
        gc.freeze()
        gc.set_threshold(20_000)
        yield
        await asyncio.gather(*(worker.shutdown() for worker in workers))
