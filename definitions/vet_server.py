"""Whether an MCP server's registration makes sense."""

import re

from remit.definitions.backends import check_url, check_variable
from remit.definitions.servers import McpServer
from remit.policies.documents import Document
from remit.policies.envelope import Network
from remit.policies.problems import Invalid
from remit.policies.toolsets import RETIRED, TOOLS


def check_server(server: McpServer) -> None:
    """Raises `Invalid`. No message repeats a value, since it may be a key."""
    if server.name in TOOLS or server.name in RETIRED:
        raise Invalid(f'"{server.name}" is the name of a built-in toolset. Choose another.')
    if server.transport == "stdio":
        if not server.argv or server.url or server.header_env or server.bearer_env:
            raise Invalid("a stdio server takes a command after --, and no URL or header.")
        Document("--host", "", {"hosts": server.hosts}).parse(Network)
    else:
        if server.argv or server.env or server.reads or server.hosts != ("*",):
            raise Invalid("an HTTP or SSE server takes --url, and no command, --env or --host.")
        check_url(server.url, "--url", "--bearer-env")
    for header in server.header_env:
        if not re.fullmatch(r"[A-Za-z0-9_-]+", header):
            raise Invalid("--header-env takes a header and a variable, like X-Api-Key=MY_KEY.")
    for variable in server.variables:
        check_variable(variable, "--env, --bearer-env or --header-env")
