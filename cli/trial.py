"""Sets an external agent up for `agent check`: in this process, and as a mission would."""

import os
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from remit.activities.hosting.launch import CHECK, Berth, Launcher
from remit.activities.sandbox.sandbox import Sandbox
from remit.cli.orders import resolve_workspace
from remit.definitions.config import read_config
from remit.definitions.external import ExternalAgent, Hosted
from remit.definitions.hosting import host
from remit.definitions.lookup import Library
from remit.definitions.servers import McpServer
from remit.policies.containment import Root
from remit.worker.stack import programs
from remit.worker.stack.home import Home


@asynccontextmanager
async def trial(
    agent: ExternalAgent, registered: Sequence[McpServer], policy: str | None
) -> AsyncIterator[tuple[Launcher, Hosted, Berth]]:
    """The workspace is read-only, and the envelope decides only what is masked and reached."""
    home = Home.from_environment()
    workspace = resolve_workspace(home, Path(agent.config.cwd))
    chosen = policy or read_config(home.path).default_mission_policy or "default"
    named = Library(home.path, workspace).envelope(chosen)
    stack = ((named.name, named.envelope),)
    hosted, servers = host(
        Hosted(name=agent.name, config=agent.config),
        *(home.path, stack, {server.name: server for server in registered}),
    )
    home.create()
    sandbox = Sandbox(
        programs.provide(programs.BUBBLEWRAP), home.closed, frozenset({home.temporal_port})
    )
    launcher = Launcher(sandbox, os.environ, home.state / "agents")
    berth = Berth(
        f"{CHECK}{uuid.uuid4()}",
        *(Root(str(workspace), home.closed), stack, os.environ.get("PATH", os.defpath), servers),
        read_only=True,
    )
    try:
        yield launcher, hosted, berth
    finally:
        await launcher.release(berth.id)
