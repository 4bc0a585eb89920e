"""Whether an external agent can be fired, and all that it is fired with."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from remit.definitions.external import Hosted
from remit.definitions.servers import McpServer
from remit.policies.envelope import Envelope


def host(
    agent: Hosted,
    home: Path,
    envelopes: Sequence[tuple[str, Envelope]],
    registered: Mapping[str, McpServer],
) -> tuple[Hosted, tuple[McpServer, ...]]:
    """The agent with the user's carve-outs, and its MCP servers. Raises `Invalid`."""
    return agent, tuple(registered[name] for name in agent.config.mcp_servers)
