"""Runs in every worker. All that it knows is in the store, so any number may run, or die."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import timedelta

import structlog
from temporalio.client import Client
from temporalio.service import RPCError

from remit.activities.keys import Keys
from remit.activities.notifications.courier import TIMEOUT_S, Courier, failed
from remit.activities.redaction import Redactor
from remit.definitions.hooks import Hook
from remit.store.database import Database, StoreDown
from remit.store.events import Events
from remit.store.firings import Claim, Firings
from remit.store.hooks import Delivery, Hooks
from remit.store.ledger import Ledger
from remit.worker.dispatch.launcher import Launches

_CHANNEL = "remit_dispatch"
_LOOK_S = 2
"""New work wakes it at once. This is for retries, and for the leases of workers that died."""
_BREATH_S = 0.02
_LAUNCHES_AT_ONCE = 4
_HOLD = timedelta(seconds=TIMEOUT_S + 5)

log = structlog.get_logger("remit.dispatch")


@asynccontextmanager
async def dispatching(
    temporal: Client, database: Database, keys: Keys, queues: Sequence[str]
) -> AsyncIterator[None]:
    """Launches the firings of `queues`, and sends notifications, for as long as it is entered."""
    redactor = Redactor(keys)
    courier = Courier(Events(database), Ledger(database), keys, redactor)
    dispatcher = Dispatcher(database, Launches(temporal, database, redactor), courier, keys, queues)
    running = asyncio.create_task(dispatcher.run())
    try:
        yield
    finally:
        running.cancel()
        await asyncio.wait([running])
        await courier.close()


class Dispatcher:
    def __init__(
        self,
        database: Database,
        launches: Launches,
        courier: Courier,
        keys: Keys,
        queues: Sequence[str],
    ) -> None:
        self._database, self._launches, self._courier = database, launches, courier
        self._firings, self._hooks, self._keys = Firings(database), Hooks(database), keys
        self._to_fire, self._to_send = asyncio.Event(), asyncio.Event()
        self._queues, self._tasks = queues, asyncio.TaskGroup()

    async def run(self) -> None:
        async with self._tasks as tasks:
            tasks.create_task(self._listen())
            tasks.create_task(_repeat(self._fire, self._to_fire))
            tasks.create_task(_repeat(self._send, self._to_send))

    async def _listen(self) -> None:
        while True:
            with _survived("listening"):
                async with self._database.connection() as connection:
                    await connection.add_listener(_CHANNEL, self._wake)
                    try:
                        self._wake()
                        while not connection.is_closed():
                            await asyncio.sleep(_LOOK_S)
                    finally:
                        connection.terminate()
            await asyncio.sleep(_LOOK_S / 4)

    def _wake(self, *_notification: object) -> None:
        self._to_fire.set()
        self._to_send.set()

    async def _fire(self) -> None:
        while claims := await self._firings.claim(self._queues, _LAUNCHES_AT_ONCE):
            await asyncio.gather(*map(self._launch, claims))

    async def _launch(self, claim: Claim) -> None:
        with _survived("launching a firing"):
            async with asyncio.timeout(60):
                await self._launches.serve(claim)

    async def _send(self) -> None:
        # Each in a task of its own, so that a slow receiver keeps no other waiting.
        for hook, delivery in await self._hooks.claim(_HOLD, self._keys):
            self._tasks.create_task(self._deliver(hook, delivery))

    async def _deliver(self, hook: Hook, delivery: Delivery) -> None:
        with _survived("sending a notification"):
            try:
                settled = await self._courier.attempt(hook, delivery)
            except StoreDown:
                raise
            except Exception as error:  # counted, or it would stand before the hook's others
                log.exception("a notification could not be made", hook=hook.name)
                settled = failed(delivery, f"it could not be made: {type(error).__name__}")
            if settled is None:
                await self._hooks.drop(delivery)
            else:
                await self._hooks.settle(delivery, settled)
                if settled.error and settled.error != delivery.error:
                    log.warning("a notification was not taken", hook=hook.name, why=settled.error)
            self._to_send.set()


async def _repeat(work: Callable[[], Awaitable[None]], woken: asyncio.Event) -> None:
    while True:
        woken.clear()
        with _survived("looking for work"):
            await work()
        # A burst of events makes for one look, and not one each.
        await asyncio.sleep(_BREATH_S)
        with suppress(TimeoutError):
            async with asyncio.timeout(_LOOK_S):
                await woken.wait()


@contextmanager
def _survived(doing: str) -> Iterator[None]:
    """Whatever fails is still in the store, and is tried again."""
    try:
        yield
    except (StoreDown, RPCError, TimeoutError) as error:
        log.debug("dispatch waits for a server", doing=doing, error=str(error))
    except Exception:
        log.exception("dispatch failed", doing=doing)
