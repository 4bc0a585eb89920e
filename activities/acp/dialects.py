"""What differs from one agent to the next, as data."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

from pydantic import ConfigDict, Field

from remit.policies.frozen import Frozen


class McpShape(Frozen):
    model_config = ConfigDict(extra="forbid")

    when: dict[str, Any] = Field(default_factory=dict)
    fields: tuple[str, ...]
    name: str
    input: str = "rawInput"


class Dialect(Frozen):
    model_config = ConfigDict(extra="forbid")

    mode: str = ""
    meta: dict[str, Any] = Field(default_factory=dict)
    titled: bool = False
    directory: str = ""
    abridges: bool = False
    servers_in: str = ""
    mcp: tuple[McpShape, ...] = ()
    borrows: tuple[str, ...] = ()
    """Those whose MCP shapes hold for it too."""


@cache
def dialect_of(profile: str) -> Dialect:
    tables = tomllib.loads(files(__package__).joinpath("dialects.toml").read_text("utf-8"))
    own = Dialect.model_validate(tables.get(profile, tables["unknown"]))
    borrowed = (shape for other in own.borrows for shape in dialect_of(other).mcp)
    return own.model_copy(update={"mcp": (*borrowed, *own.mcp)})
