"""A small MCP server. Run it for stdio, or import `build` to serve it over HTTP.

With MCP_TEST_TOKEN set, it prints that on stderr, as a careless server would.
"""

import asyncio
import os
import sys
import uuid
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

PAGE = 3


class Paged(MCPServer):
    async def _handle_list_tools(self, context, params):
        listing = await super()._handle_list_tools(context, params)
        start = int(params.cursor) if params and params.cursor else 0
        following = str(start + PAGE) if start + PAGE < len(listing.tools) else None
        page = {"tools": listing.tools[start : start + PAGE], "next_cursor": following}
        return listing.model_copy(update=page)


def build():
    server = Paged("sample", log_level="CRITICAL")
    identity = uuid.uuid4().hex

    @server.tool(annotations={"readOnlyHint": True}, structured_output=False)
    def echo(text: str, times: int = 1) -> str:
        """Says it back."""
        return text * times

    @server.tool()
    def fail(reason: str) -> str:
        raise ToolError(reason)

    @server.tool()
    def instance() -> str:
        """Differs for each start of the server."""
        return identity

    @server.tool()
    def variable(name: str) -> str:
        return os.environ.get(name, "unset")

    @server.tool()
    def read(path: str) -> str:
        try:
            return Path(path).read_text()
        except OSError as error:
            raise ToolError(str(error)) from None

    @server.tool()
    async def append(path: str, then: str = "return") -> str:
        """Adds a line to a file, and then may `wait` for ever or `exit`."""
        try:
            with open(path, "a") as file:
                file.write("called\n")
        except OSError as error:
            raise ToolError(str(error)) from None
        if then == "exit":
            print("last words", file=sys.stderr, flush=True)
            os._exit(1)
        if then == "wait":
            try:
                await asyncio.Event().wait()
            finally:
                Path(f"{path}.cancelled").touch()
        return "appended"

    @server.tool()
    def fetch(url: str) -> str:
        from urllib.request import urlopen

        try:
            with urlopen(url, timeout=30) as response:
                return str(response.status)
        except OSError as error:
            raise ToolError(str(error)) from None

    return server


if __name__ == "__main__":
    print("a banner that is not JSON", flush=True)
    print(os.environ.get("MCP_TEST_TOKEN", ""), file=sys.stderr, flush=True)
    build().run()
