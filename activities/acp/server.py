"""The mission's MCP server. Its socket is one agent's alone, so no call names a mission."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from remit import __version__
from remit.activities.acp.proposals import MISSION
from remit.activities.acp.rpc import (
    BAD_PARAMETERS,
    MAX_LINE_BYTES,
    NO_SUCH_METHOD,
    AgentFault,
    Frame,
    Pace,
    Peer,
)
from remit.activities.tools.tool import Tool
from remit.policies.verdicts import Call

PYTHON = os.path.realpath(sys.executable)

_RELAY = Path(__file__).with_name("relay.py").read_text()
_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
_MAX_CONNECTIONS = 32


@dataclass(frozen=True)
class MissionCall:
    call: Call
    peer: Peer
    frame: Frame

    def answer(self, text: str, failed: bool = False) -> None:
        result = {"content": [{"type": "text", "text": text}], "isError": failed}
        self.peer.reply(self.frame, result)


Deliver = Callable[[MissionCall | AgentFault], Awaitable[None]]


def as_listed(socket: str) -> dict[str, Any]:
    """The server as `session/new` takes it. `socket` is its path in the sandbox."""
    return {"name": MISSION, "command": PYTHON, "args": ["-IS", "-c", _RELAY, socket], "env": []}


@asynccontextmanager
async def serving(
    path: str, tools: Sequence[Tool[Any]], deliver: Deliver, pace: Pace
) -> AsyncIterator[None]:
    """Whoever takes the calls answers them."""
    connections: dict[asyncio.StreamWriter, asyncio.Task[None]] = {}

    async def attend(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        peer = Peer(reader, writer, pace)
        try:
            pace.bear()
            while (frame := await peer.receive()) is not None:
                if isinstance(frame, Frame) and (call := _handle(tools, peer, frame)):
                    await deliver(call)
        except AgentFault as fault:
            await deliver(fault)
        finally:
            del connections[writer]
            writer.close()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(connections) < _MAX_CONNECTIONS:
            connections[writer] = asyncio.create_task(attend(reader, writer))
        else:
            writer.close()

    server = await asyncio.start_unix_server(accept, path, limit=MAX_LINE_BYTES)
    try:
        yield
    finally:
        server.close()
        for writer, task in connections.items():
            writer.transport.abort()
            task.cancel()


def _handle(tools: Sequence[Tool[Any]], peer: Peer, frame: Frame) -> MissionCall | None:
    params = frame.params or {}
    match frame.method:
        case None:
            pass
        case "initialize":
            wanted = params.get("protocolVersion")
            greeting: dict[str, Any] = {
                "protocolVersion": wanted if wanted in _VERSIONS else _VERSIONS[0],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "remit", "version": __version__},
            }
            peer.reply(frame, greeting)
        case "ping":
            peer.reply(frame, {})
        case "tools/list":
            peer.reply(frame, {"tools": [_listed(tool) for tool in tools]})
        case "tools/call":
            name, args = params.get("name"), params.get("arguments") or {}
            names = [tool.name for tool in tools]
            if name in names and isinstance(args, dict):
                return MissionCall(Call(toolset=MISSION, tool=name, args=args), peer, frame)
            peer.refuse(frame, BAD_PARAMETERS, f"Call one of {', '.join(names)}, with an object")
        case _:
            peer.refuse(frame, NO_SUCH_METHOD, "Method not found")
    return None


def _listed(tool: Tool[Any]) -> dict[str, Any]:
    schema = tool.arguments.model_json_schema()
    return {"name": tool.name, "description": tool.description, "inputSchema": schema}
