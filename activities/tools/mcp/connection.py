"""One connection to an MCP server, from its start to its end. It never reconnects or resends."""

import asyncio
import contextvars
import math
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial
from typing import Any

import anyio
import mcp.types
from mcp import ClientSession, MCPError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from remit import __version__
from remit.activities.sandbox.job import Job, Running
from remit.activities.sandbox.launch import to_the_end
from remit.activities.sandbox.sandbox import Sandbox
from remit.activities.tools.mcp.schema import value_of
from remit.activities.tools.mcp.transports import Streams, over_http, over_pipes
from remit.activities.tools.tool import ToolError
from remit.definitions.servers import McpServer
from remit.policies.durations import format_duration
from remit.policies.judge import Judge

START_SECONDS = 120.0
"""Long enough for `npx` or `uvx` to fetch a server."""
CALL_SECONDS = 600.0
MAX_TOOLS = 1000

_EXIT_SECONDS = 1.0
_TAIL_CHARS = 2000


class Connection:
    """A task of its own holds the connection, since the library's must end where they began."""

    def __init__(
        self,
        server: McpServer,
        values: dict[str, str],
        sandbox: Sandbox,
        job: Job,
        idle_seconds: float,
    ) -> None:
        self._server, self._values, self._job, self._idle = server, values, job, idle_seconds
        self.listed: list[mcp.types.Tool] = []
        self._client: ClientSession | None = None
        self._process: Running | None = None
        self._settled = asyncio.Event()
        self._life = anyio.CancelScope(deadline=anyio.current_time() + START_SECONDS)
        self._users = 0
        self._abandoned = False
        self._cause = self._tail = ""
        # In a fresh context: it outlives the activity that starts it.
        self._task = asyncio.create_task(self._hold(sandbox), context=contextvars.Context())

    @property
    def running(self) -> bool:
        return not self._task.done()

    async def serves(self, values: dict[str, str], judge: Judge) -> bool:
        """A sandbox's masks are those of one envelope, and a mission's tasks may have several."""
        confined = self._server.transport == "stdio" or self._server.from_workspace
        if values != self._values or (confined and self._job.judge is not judge):
            return False
        if not self.running or self._life.cancel_called:
            return False
        return not (self._process and await self._process.outdated())

    async def opened(self) -> None:
        self._users += 1
        try:
            await self._settled.wait()
        except asyncio.CancelledError:
            if self._users == 1:
                await self._abandon()
            raise
        finally:
            self._users -= 1
        if self._client is None:
            raise ToolError(self._failure("could not be started"))
        self._rest()

    async def close(self) -> None:
        self._lose("its session was closed")
        await to_the_end(asyncio.wait([self._task]))

    async def call(self, name: str, arguments: dict[str, Any]) -> Any:
        assert self._client
        self._users += 1
        self._life.deadline = math.inf
        try:
            async with asyncio.timeout(CALL_SECONDS):
                result = await self._client.call_tool(name, arguments)
        except asyncio.CancelledError:
            await self._stop_call()
            raise
        except TimeoutError:
            await self._stop_call()
            limit = format_duration(CALL_SECONDS)
            raise ToolError(f"{name} was stopped after {limit}. It may have taken effect") from None
        except (ConnectionClosedError, SessionNotFoundError) as error:
            # The holder learns the cause a moment later, and knows it better.
            await asyncio.wait([self._task], timeout=2 * _EXIT_SECONDS)
            self._lose(str(error))
            await self.close()
            event = f"was lost during {name}, which may have taken effect"
            raise ToolError(self._failure(event)) from None
        except (MCPError, ValueError, RuntimeError) as error:
            raise ToolError(self._redacted(f"{name} failed: {error}")[:_TAIL_CHARS]) from None
        finally:
            self._users -= 1
            self._rest()
        return value_of(result)

    def _rest(self) -> None:
        if self._users == 0:
            self._life.deadline = anyio.current_time() + self._idle

    async def _stop_call(self) -> None:
        """The server has been told to cancel. One that runs here is not left to decide."""
        if self._process:
            await self._abandon()

    async def _abandon(self) -> None:
        self._abandoned = True
        await self.close()

    def _lose(self, cause: str) -> None:
        if not self._life.cancel_called:
            self._cause = self._cause or cause
            self._life.cancel()

    async def _hold(self, sandbox: Sandbox) -> None:
        try:
            if self._server.transport == "stdio":
                async with sandbox.start(self._job) as self._process:
                    await self._attend(self._process)
            else:
                # Any public host, and a private one that every envelope names.
                hosts = tuple((*listed, "*") for listed in self._job.judge.hosts or [()])
                addresses = partial(sandbox.guard.addresses, hosts=hosts, sandboxed=False)
                await self._speak(over_http(self._server, self._values, self._lose, addresses))
        except Exception as error:
            self._cause = self._cause or _innermost(error)
        finally:
            self._settled.set()

    async def _attend(self, process: Running) -> None:
        async def listen() -> None:
            while data := await process.stderr.read(1 << 16):
                self._hear(data.decode(errors="replace"))

        listening = asyncio.create_task(listen())
        try:
            await self._speak(over_pipes(process, self._lose, self._hear))
        finally:
            process.stdin.close()
            if not self._abandoned:
                await asyncio.wait([listening], timeout=_EXIT_SECONDS)
            process.kill()
            with suppress(OSError):
                await listening

    async def _speak(self, transport: AbstractAsyncContextManager[Streams]) -> None:
        with self._life:
            identity = mcp.types.Implementation(name="remit", version=__version__)
            async with (
                transport as streams,
                ClientSession(
                    *streams, client_info=identity, validate_tool_results=False
                ) as client,
            ):
                await _greet(client)
                self.listed = await _list_tools(client)
                self._client = client
                self._life.deadline = math.inf
                self._rest()
                self._settled.set()
                await anyio.sleep_forever()

    def _hear(self, text: str) -> None:
        self._tail = (self._tail + text)[-8 * _TAIL_CHARS :]

    def _failure(self, event: str) -> str:
        cause = self._cause or f"it did not answer within {format_duration(START_SECONDS)}"
        tail = self._redacted(self._tail)[-_TAIL_CHARS:].strip()
        text = self._redacted(f'MCP server "{self._server.name}" {event}: {cause}')
        return f"{text}. Its last output:\n{tail}" if tail else text

    def _redacted(self, text: str) -> str:
        for variable, value in self._values.items():
            if len(value.strip()) >= 6:  # a shorter one is a flag or a number
                text = text.replace(value.strip(), f"${variable}")
        return text


async def _greet(client: ClientSession) -> None:
    """The older handshake comes first, because the newer one crashes some older servers.

    The library's `Client` has them the other way round, and also sends some calls twice.
    """
    try:
        await client.initialize()
    except ConnectionClosedError:
        raise
    except MCPError as refusal:
        try:
            await client.discover()
        except MCPError:
            raise refusal from None


async def _list_tools(client: ClientSession) -> list[mcp.types.Tool]:
    if not client.server_capabilities or client.server_capabilities.tools is None:
        return []
    tools: dict[str, mcp.types.Tool] = {}
    cursor = None
    for _ in range(MAX_TOOLS):
        page = await client.list_tools(params=mcp.types.PaginatedRequestParams(cursor=cursor))
        tools |= {tool.name: tool for tool in page.tools}
        if len(tools) > MAX_TOOLS:
            break
        if not (cursor := page.next_cursor):
            return list(tools.values())
    raise ValueError(f"it lists more than {MAX_TOOLS} tools, or pages of them")


def _innermost(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error).partition("\n")[0] or type(error).__name__
