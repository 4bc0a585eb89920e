"""The real model backends, as the worker calls them.

The SDKs take seconds to import, and walk the whole conversation for each request. So they run on
an event loop of their own, in a thread that starts with the first call.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, NamedTuple

from remit.activities.keys import Keys
from remit.activities.models.credentials import credentials
from remit.activities.models.prompt import Prompt, Reply
from remit.definitions.servers import Backend

if TYPE_CHECKING:
    from remit.activities.models.exchange import Exchange

# A model that reasons may well say nothing for minutes.
IDLE_SECONDS = 600


class _Running(NamedTuple):
    loop: asyncio.AbstractEventLoop
    exchange: "Exchange"
    stop: asyncio.Event
    thread: threading.Thread


class Providers:
    def __init__(self, keys: Keys, idle_seconds: float = IDLE_SECONDS) -> None:
        self._keys, self._idle = keys, idle_seconds
        self._facts: dict[tuple[Backend, str], tuple[int | None, bool]] = {}
        self._started: Future[_Running] | None = None

    async def complete(self, prompt: Prompt, on_text: Callable[[str], None]) -> Reply:
        """Raises `ModelFailure` or `MissingKey`. `on_text` is called on the caller's loop."""
        held = credentials(prompt.backend, self._keys)
        running = await self._running()
        loop = asyncio.get_running_loop()
        texts: asyncio.Queue[str | None] = asyncio.Queue()

        def relay(text: str | None) -> None:
            loop.call_soon_threadsafe(texts.put_nowait, text)

        exchange = running.exchange.complete(prompt, held, relay)
        call = asyncio.run_coroutine_threadsafe(exchange, running.loop)
        call.add_done_callback(lambda _: relay(None))
        try:
            while (text := await texts.get()) is not None:
                on_text(text)
            return await asyncio.wrap_future(call)
        finally:
            call.cancel()

    async def window(self, backend: Backend, model: str) -> int | None:
        """How many tokens the model can read, if that is known."""
        return (await self._known(backend, model))[0]

    async def priced(self, backend: Backend, model: str) -> bool:
        """Whether replies will have a cost."""
        return (await self._known(backend, model))[1]

    async def close(self) -> None:
        """Calls that are under way are cancelled."""
        if self._started:
            running = await self._running()
            self._started = None
            running.loop.call_soon_threadsafe(running.stop.set)
            await asyncio.to_thread(running.thread.join)

    async def _known(self, backend: Backend, model: str) -> tuple[int | None, bool]:
        if (backend, model) not in self._facts:
            self._facts[backend, model] = await asyncio.to_thread(_look_up, backend, model)
        return self._facts[backend, model]

    async def _running(self) -> _Running:
        if not self._started:
            self._started = Future()
            # So that one caller who gives up does not cancel it for all.
            self._started.set_running_or_notify_cancel()
            serve = _serve(self._idle, self._started)
            threading.Thread(target=asyncio.run, args=[serve], name="models", daemon=True).start()
        return await asyncio.wrap_future(self._started)


async def _serve(idle: float, started: Future[_Running]) -> None:
    try:
        from remit.activities.models.exchange import Exchange

        exchange = Exchange(idle)
    except Exception as error:
        started.set_exception(error)
        return
    stop = asyncio.Event()
    loop = asyncio.get_running_loop()
    started.set_result(_Running(loop, exchange, stop, threading.current_thread()))
    await stop.wait()
    calls = asyncio.all_tasks() - {asyncio.current_task()}
    for call in calls:
        call.cancel()
    await asyncio.gather(*calls, return_exceptions=True)
    await exchange.close()


def _look_up(backend: Backend, model: str) -> tuple[int | None, bool]:
    from remit.activities.models import prices

    return prices.window(backend, model), prices.cost(backend, model) is not None
