"""Someone else's agent: how it is registered, and what firing pins of it."""

from typing import Literal

from pydantic import Field

from remit.policies.documents import Authored
from remit.policies.frozen import Frozen


class RunConfig(Authored):
    transport: Literal["stdio", "endpoint"]
    command: str = ""
    args: tuple[str, ...] = ()
    url: str = ""
    env: dict[str, str] = Field(default_factory=dict)
    cwd: str = ""
    login_paths: tuple[str, ...] = ()
    mcp_servers: tuple[str, ...] = ()


class ExternalAgent(Frozen):
    name: str
    config: RunConfig
    enabled: bool = True


class Hosted(Frozen):
    """What a mission needs to launch the agent, on any later day."""

    name: str
    config: RunConfig
    headless: bool = False
    """A vendor's CLI that is run once, and speaks no ACP."""

    @property
    def variables(self) -> tuple[str, ...]:
        """Those that firing hands to the worker."""
        return ()
