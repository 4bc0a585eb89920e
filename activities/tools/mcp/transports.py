"""The three ways to an MCP server. Each tells its connection when the far end is gone."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
import mcp.types
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from remit.activities.sandbox.job import Running
from remit.activities.sandbox.network import CONNECT_SECONDS
from remit.activities.tools.tool import MAX_OUTPUT_BYTES
from remit.activities.tools.web.exchange import tls_context
from remit.definitions.servers import McpServer

Streams = tuple[Any, Any]
Report = Callable[[str], None]
Addresses = Callable[[str, int], Awaitable[list[str]]]

_MAX_EVENT_BYTES = 4 * MAX_OUTPUT_BYTES


class _Guarded(httpx2.AsyncHTTPTransport):
    """Sends each request, a redirected one too, to an address that the guard has checked."""

    def __init__(self, tls: ssl.SSLContext, addresses: Addresses) -> None:
        super().__init__(verify=tls)
        self._addresses = addresses

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url = request.url
        address, *_ = await self._addresses(
            url.host, url.port or (443 if url.scheme == "https" else 80)
        )
        addressed = httpx2.Request(
            request.method,
            url.copy_with(host=address),
            headers=request.headers,
            stream=request.stream,
            extensions={**request.extensions, "sni_hostname": url.host},
        )
        return await super().handle_async_request(addressed)


@asynccontextmanager
async def over_pipes(process: Running, lost: Report, noise: Report) -> AsyncIterator[Streams]:
    async def read(inbox: MemoryObjectSendStream[SessionMessage]) -> None:
        try:
            while line := await process.stdout.readline():
                try:
                    message = mcp.types.jsonrpc_message_adapter.validate_json(
                        line.decode("utf-8-sig", "replace"), by_name=False
                    )
                except ValueError:  # many servers print a banner or a log line here
                    noise(line[-1000:].decode(errors="replace"))
                else:
                    await inbox.send(SessionMessage(message))
        except ValueError:
            lost("it sent a message that is too long")
        lost("it exited")

    async def write(outbox: MemoryObjectReceiveStream[SessionMessage]) -> None:
        with suppress(ConnectionError):
            async for sent in outbox:
                line = sent.message.model_dump_json(by_alias=True, exclude_unset=True)
                process.stdin.write(f"{line}\n".encode())
                await process.stdin.drain()
        lost("it exited")

    inbox, received = anyio.create_memory_object_stream[SessionMessage]()
    to_send, outbox = anyio.create_memory_object_stream[SessionMessage]()
    async with inbox, received, to_send, outbox, anyio.create_task_group() as tasks:
        tasks.start_soon(read, inbox)
        tasks.start_soon(write, outbox)
        yield received, to_send
        tasks.cancel_scope.cancel()


@asynccontextmanager
async def over_http(
    server: McpServer, values: dict[str, str], lost: Report, addresses: Addresses
) -> AsyncIterator[Streams]:
    async def watch(response: httpx2.Response) -> None:
        status, posted = response.status_code, response.request.method == "POST"
        if status in (401, 403) and (posted or server.transport == "sse"):
            lost(f"it answered {status}. Check the key that it was registered with")
        elif status >= 400 and posted and server.transport == "sse":
            lost(f"it answered {status}")  # the library would only log it, and wait on

    async def relay(source: Any, inbox: MemoryObjectSendStream[Any]) -> None:
        async for message in source:
            await inbox.send(message)
        lost("it closed the connection")

    tls = await asyncio.to_thread(tls_context)
    client = httpx2.AsyncClient(
        headers=server.headers_with(values),
        timeout=httpx2.Timeout(CONNECT_SECONDS, read=None),
        verify=tls,
        transport=_Guarded(tls, addresses) if server.from_workspace else None,
        event_hooks={"response": [watch]},
    )
    async with AsyncExitStack() as stack:
        if server.transport == "sse":
            transport = sse_client(
                server.url,
                httpx_client_factory=lambda headers=None, timeout=None, auth=None: client,
                max_sse_event_size=_MAX_EVENT_BYTES,
            )
        else:
            await stack.enter_async_context(client)
            transport = streamable_http_client(
                server.url, http_client=client, max_sse_event_size=_MAX_EVENT_BYTES
            )
        source, to_send = await stack.enter_async_context(transport)
        inbox, received = anyio.create_memory_object_stream[Any]()
        async with inbox, received, anyio.create_task_group() as tasks:
            tasks.start_soon(relay, source, inbox)
            yield received, to_send
            tasks.cancel_scope.cancel()
