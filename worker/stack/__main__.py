"""The embedded stack's worker process."""

import asyncio
import json
import os
import signal
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import structlog
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.service import RPCError

from remit.activities.keys import Keys
from remit.activities.redaction import Redactor
from remit.activities.sandbox.sandbox import Sandbox
from remit.definitions.backends import USUAL_VARIABLES, variables_of
from remit.definitions.servers import Backend, McpServer
from remit.store.database import Database, NewerSchema, StoreDown
from remit.store.registry import Registry
from remit.store.standing import standing_variables
from remit.worker.logs import log_to_stderr
from remit.worker.process import stop_signals
from remit.worker.stack import handover
from remit.worker.stack.embedded import TASK_QUEUE, Stack
from remit.worker.stack.home import Home
from remit.worker.stack.programs import Unavailable
from remit.worker.wiring import assemble, working

_WATCH_S = 2

log = structlog.get_logger("remit.worker")


async def serve(home: Home, bwrap: Path | None) -> None:
    keys, identity = Keys(), {"build": handover.build(), "port": home.temporal_port}
    redactor = Redactor(keys)
    log_to_stderr(redactor)
    database = await Database.open(home.database_url, size=16)
    client = await _connect(home, database)
    await asyncio.wrap_future(redactor.ready)
    stopping = stop_signals()
    sandbox = Sandbox(bwrap, home.closed, frozenset({home.temporal_port}))
    take_keys = partial(_take_keys, identity, database, keys)
    async with (
        assemble(database, sandbox, keys, home) as parts,
        working(client, [TASK_QUEUE], parts),
        await asyncio.start_unix_server(take_keys, handover.address(home), limit=1 << 22),
    ):
        log.info("worker started", pid=os.getpid())
        await _watch(Stack(home, os.environ), stopping)
    await database.close()


async def _connect(home: Home, database: Database) -> Client:
    """The servers are starting alongside this process."""
    while True:
        with suppress(StoreDown, Unavailable, RPCError):
            await database.migrate()
            client = await Stack(home, os.environ).connect()
            request = DescribeNamespaceRequest(namespace=client.namespace)
            await client.workflow_service.describe_namespace(request)
            return client
        await asyncio.sleep(0.05)


async def _watch(stack: Stack, stopping: asyncio.Event) -> None:
    """Missions run for days with no command to notice that a server has died."""
    servers: tuple[int | None, ...] = ()
    while not stopping.is_set():
        found = (stack.temporal.pid, stack.postgres.pid)
        if not stack.home.state.exists():
            # The home was deleted, and with it the only record of these processes.
            for pid in filter(None, servers):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            os._exit(1)
        servers = found
        try:
            await asyncio.to_thread(stack.revive_servers)
        except (Unavailable, OSError) as error:
            log.error("a server could not be revived", error=str(error))
        with suppress(TimeoutError):
            await asyncio.wait_for(stopping.wait(), _WATCH_S)


async def _take_keys(
    identity: dict[str, object],
    database: Database,
    keys: Keys,
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
) -> None:
    wanted = {*USUAL_VARIABLES, *keys, *keys.missed}
    with suppress(StoreDown):
        wanted.update(*map(variables_of, await Registry(database, Backend).all()))
        wanted.update(*(server.variables for server in await Registry(database, McpServer).all()))
        wanted.update(await standing_variables(database))
    with suppress(OSError, json.JSONDecodeError):
        greeting = {**identity, "wanted": list(wanted), "held": list(keys)}
        writer.write(f"{json.dumps(greeting)}\n".encode())
        keys.update(json.loads(await reader.readline()))
        writer.write(f"{json.dumps(list(keys))}\n".encode())
        await writer.drain()
    writer.close()


if __name__ == "__main__":
    try:
        asyncio.run(serve(Home(Path(sys.argv[1])), Path(sys.argv[2]) if sys.argv[2] else None))
    except NewerSchema as error:
        sys.exit(str(error))
