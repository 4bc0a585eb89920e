"""A registered MCP server as a toolset. Each mission has its own session with it."""

from __future__ import annotations

import asyncio
import importlib
import os
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from remit.activities.keys import Keys
from remit.activities.sandbox.job import Job
from remit.activities.sandbox.sandbox import Sandbox
from remit.activities.tools.tool import Context, Output, Tool, ToolError
from remit.definitions.servers import McpServer
from remit.policies.containment import Root
from remit.policies.judge import Judge

if TYPE_CHECKING:
    from remit.activities.tools.mcp.connection import Connection
    from remit.activities.tools.mcp.schema import McpArguments

IDLE_SECONDS = 300.0

_KEPT = 1024


@dataclass
class _Session:
    server: McpServer
    tools: tuple[Tool[Any], ...] | None = None
    """They outlast a connection, so that offering them starts nothing."""
    connection: Connection | None = None
    changing: asyncio.Lock = field(default_factory=asyncio.Lock)
    released: bool = False

    @property
    def idle(self) -> bool:
        return not self.changing.locked() and not (self.connection and self.connection.running)


class McpSessions:
    def __init__(self, sandbox: Sandbox, keys: Keys) -> None:
        self._sandbox, self._keys = sandbox, keys
        self._sessions: dict[tuple[str, str], _Session] = {}

    async def tools(
        self, mission: str, server: McpServer, root: Root, judge: Judge, search_path: str
    ) -> tuple[Tool[Any], ...]:
        """Raises `MissingKey` every time, so that a mission waits before a call has started."""
        self._values(server)
        session = self._session(mission, server)
        if session.tools is None:
            connection = await self._connect(session, root, judge, search_path)
            from remit.activities.tools.mcp.schema import as_tool

            session.tools = session.tools or tuple(
                as_tool(server.name, listed, partial(self._call, mission, server, listed.name))
                for listed in connection.listed
            )
        return session.tools

    async def release(self, mission: str) -> None:
        await self._end([key for key in self._sessions if key[0] == mission])

    async def close(self) -> None:
        await self._end(list(self._sessions))

    async def _end(self, keys: list[tuple[str, str]]) -> None:
        sessions = [self._sessions.pop(key) for key in keys]
        for session in sessions:
            session.released = True
        await asyncio.gather(*(s.connection.close() for s in sessions if s.connection))

    async def _call(
        self, mission: str, server: McpServer, name: str, args: McpArguments, context: Context
    ) -> Output:
        session = self._session(mission, server)
        connection = await self._connect(session, context.root, context.judge, context.search_path)
        return Output(value=await connection.call(name, args.model_extra or {}))

    def _session(self, mission: str, server: McpServer) -> _Session:
        if not (session := self._sessions.get((mission, server.name))):
            # A mission may end on another worker, and never be released on this one.
            if len(self._sessions) >= _KEPT:
                self._sessions = {key: s for key, s in self._sessions.items() if not s.idle}
            session = self._sessions[mission, server.name] = _Session(server)
        return session

    def _values(self, server: McpServer) -> dict[str, str]:
        return {variable: self._keys[variable] for variable in server.variables}

    async def _connect(
        self, session: _Session, root: Root, judge: Judge, search_path: str
    ) -> Connection:
        server = session.server
        values = self._values(server)
        async with session.changing:
            current = session.connection
            if not (current and await current.serves(values, judge)):
                if current:
                    await current.close()
                # Importing the MCP package takes most of a second.
                await asyncio.to_thread(importlib.import_module, f"{__package__}.connection")
                from remit.activities.tools.mcp.connection import Connection

                if session.released:
                    raise ToolError(f'the session with MCP server "{server.name}" has ended')
                job = _job(server, values, root, judge, search_path)
                current = Connection(server, values, self._sandbox, job, IDLE_SECONDS)
                session.connection = current
        await current.opened()
        return current


def _job(
    server: McpServer, values: dict[str, str], root: Root, judge: Judge, search_path: str
) -> Job:
    env = {variable: values[variable] for variable in server.env}
    if server.from_workspace:
        hosts = judge.hosts or (server.hosts,)
        return Job(server.argv, root, judge, search_path, env=env, hosts=hosts)
    named = [word for word in server.argv if os.path.isabs(word) and os.path.exists(word)]
    # What lies in the workspace is there already, writable and with the envelope's masks.
    reads = [path for path in (*server.reads, *named) if not root.locate(path).inside]
    for program in set(server.argv[:1]) & set(reads):
        # The sandbox shows the toolchains on the path, and a venv's program needs its venv.
        search_path += os.pathsep + os.path.dirname(program)
    return Job(server.argv, root, judge, search_path, env=env, reads=reads, hosts=(server.hosts,))
