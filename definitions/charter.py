"""All that firing pins for a mission. Later edits to files or settings do not reach it."""

from datetime import datetime

from pydantic import Field

from remit.definitions.servers import Backend, McpServer
from remit.policies.frozen import Frozen


class Pinned(Frozen):
    name: str
    sha256: str


class Charter(Frozen):
    chain: Pinned
    is_agent: bool
    envelope: Pinned | None
    """None under `--auto`."""
    own_envelope: Pinned | None = None
    """A declared agent's, stacked on the mission's."""
    task_envelopes: dict[str, Pinned] = Field(default_factory=dict)
    """Takes the place of `own_envelope` in the leaves of an agent tree."""
    workspace: str
    search_path: str
    variables: dict[str, str]
    backends: tuple[Backend, ...]
    """The default comes first. A scripted one's `script` is the SHA-256 of its pinned text."""
    mcp_servers: tuple[McpServer, ...]
    fired_at: datetime
