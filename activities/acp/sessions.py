"""From a registered agent to an open session. Missions and `agent check` both come this way."""

import asyncio
import json
import shutil
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, NamedTuple

from remit.activities.acp.connection import Connection
from remit.activities.acp.dialects import dialect_of
from remit.activities.acp.proposals import MISSION
from remit.activities.acp.rpc import AgentFault
from remit.activities.acp.server import PYTHON, as_listed, serving
from remit.activities.hosting.launch import Berth, Launcher, inside
from remit.activities.hosting.sockets import socket_directory
from remit.activities.tools.tool import Tool
from remit.definitions.external import Hosted
from remit.definitions.servers import McpServer
from remit.policies.durations import parse_duration

_SOCKET = "mission.sock"


class Opened(NamedTuple):
    reopened: bool
    implementation: str
    left_out: dict[str, str]
    """The MCP servers that the agent cannot take, and why."""


class Session:
    def __init__(
        self, agent: Hosted, berth: Berth, keys: Mapping[str, str], tools: Sequence[Tool[Any]] = ()
    ) -> None:
        """With `tools`, the agent gets the mission's MCP server. Raises if a key is missing."""
        self.agent, self.berth, self._tools = agent, berth, tools
        self.connection = Connection(dialect_of(agent.profile))
        self.servers = [*(server.name for server in berth.servers), *[MISSION] * bool(tools)]
        self._values = {name: keys[name] for server in berth.servers for name in server.variables}

    @asynccontextmanager
    async def launched(self, launcher: Launcher) -> AsyncIterator[None]:
        connection, binds = self.connection, {}
        async with AsyncExitStack() as stack:
            # Once mounted, a socket needs no name, so a worker that is killed later leaves none.
            with socket_directory() as directory:
                if self._tools:
                    path = binds[_SOCKET] = f"{directory}/{_SOCKET}"
                    server = serving(path, self._tools, connection.deliver, connection.pace)
                    await stack.enter_async_context(server)
                commands = [[PYTHON]] if binds else []
                start = launcher.start(
                    self.agent, self.berth, binds=binds, commands=commands, env=self._settings()
                )
                stack.callback(connection.attach(await stack.enter_async_context(start)))
            yield

    async def open(self, earlier: str = "") -> Opened:
        limit = self.agent.config.start_timeout
        try:
            async with asyncio.timeout(parse_duration(limit)):
                greeting = await self.connection.greet()
                takes = greeting.agent_capabilities.mcp_capabilities
                left_out = {
                    server.name: f"the agent takes no MCP server over {server.transport.upper()}"
                    for server in self.berth.servers
                    if server.transport != "stdio" and takes.get(server.transport) is not True
                }
                given = () if self.connection.dialect.servers_in else self.berth.servers
                servers = [self._listed(s) for s in given if s.name not in left_out]
                servers += [as_listed(inside(_SOCKET))] * bool(self._tools)
                reopened = await self.connection.open(self.berth.root.path, servers, earlier)
        except TimeoutError:
            raise AgentFault(f"opened no session within its start_timeout of {limit}") from None
        made = f"{greeting.agent_info.name} {greeting.agent_info.version}".strip()
        return Opened(reopened, made or self.agent.name, left_out)

    def explain(self, fault: AgentFault) -> str:
        """Not redacted yet."""
        tail = self.connection.tail
        cause = f'agent "{self.agent.name}" {fault}'
        return f"{cause}. The end of its stderr:\n{tail}" if tail else cause

    def _listed(self, server: McpServer) -> dict[str, Any]:
        way = {"name": server.name, **self._way_to(server)}
        if server.transport == "stdio":
            return way | {"env": _pairs(way["env"])}
        return way | {"type": server.transport, "headers": _pairs(way["headers"])}

    def _settings(self) -> dict[str, str]:
        """For a dialect with `servers_in`. The rest of that variable stays the user's."""
        if not (variable := self.connection.dialect.servers_in) or not self.berth.servers:
            return {}
        tables = {s.name: self._way_to(s) for s in self.berth.servers if s.transport != "sse"}
        for table in tables.values():
            table["default_tools_approval_mode"] = "prompt"
            if "headers" in table:
                table["http_headers"] = table.pop("headers")
        try:
            theirs = json.loads(self.agent.config.env.get(variable, "{}"))
            return {variable: json.dumps(theirs | {"mcp_servers": tables})}
        except (ValueError, TypeError):
            raise AgentFault(f"has a {variable} that is no JSON object. Edit its env") from None

    def _way_to(self, server: McpServer) -> dict[str, Any]:
        if server.transport != "stdio":
            try:
                return {"url": server.url, "headers": server.headers_with(self._values)}
            except ValueError as error:
                raise AgentFault(f'cannot be given "{server.name}": {error}') from None
        program, *args = server.argv
        found = "/" not in program and shutil.which(program, path=self.berth.search_path)
        env = {name: self._values[name] for name in server.env}
        return {"command": found or program, "args": args, "env": env}


def _pairs(values: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"name": name, "value": value} for name, value in values.items()]
