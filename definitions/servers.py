"""What a user registers: model backends and MCP servers. Keys are named, never stored."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from remit.policies.frozen import Frozen

BackendType = Literal[
    "openai", "anthropic", "gemini", "bedrock", "vertex-google", "ollama", "vllm", "scripted"
]


class Backend(Frozen):
    name: str
    type: BackendType
    url: str = ""
    api_key_env: str = ""
    script: str = ""
    """A scripted backend's file. A mission pins its text when it is fired."""
    model: str = ""
    """The model to use when neither the chain nor the configuration names one."""


class McpServer(Frozen):
    name: str
    transport: Literal["stdio", "http", "sse"]
    argv: tuple[str, ...] = ()
    url: str = ""
    env: tuple[str, ...] = ()
    """Variables whose values a stdio server is given."""
    headers: dict[str, str] = Field(default_factory=dict)
    """Sent as they are written, so never a credential."""
    header_env: dict[str, str] = Field(default_factory=dict)
    """Header name to the variable that holds its value."""
    bearer_env: str = ""
    hosts: tuple[str, ...] = ("*",)
    """What a stdio server may reach from the sandbox."""
    reads: tuple[str, ...] = ()
    """Paths outside the workspace that a stdio server sees, read-only."""
    from_workspace: bool = False
    """Whoever wrote the checked-out branch defined it, so only the envelope can widen it."""

    @property
    def variables(self) -> tuple[str, ...]:
        return (*self.env, *self.header_env.values(), *filter(None, [self.bearer_env]))

    def headers_with(self, values: Mapping[str, str]) -> dict[str, str]:
        """Given the values of its `variables`. Raises `ValueError`."""
        headers = {name: values[variable].strip() for name, variable in self.header_env.items()}
        if self.bearer_env:
            headers["Authorization"] = f"Bearer {values[self.bearer_env].strip()}"
        if not all(value.isascii() and value.isprintable() for value in headers.values()):
            raise ValueError(
                f"{' or '.join(self.variables)} is not printable ASCII. Export it again"
            )
        return self.headers | headers
