"""An agent, or a plain chain, ready to be fired."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self

from pydantic import ConfigDict, Field

from remit.definitions.chain import Chain
from remit.definitions.envelopes import NamedEnvelope
from remit.definitions.external import Hosted
from remit.definitions.places import Tier
from remit.definitions.servers import McpServer
from remit.definitions.vet_chain import read_chain
from remit.policies.documents import Document, parse_json, read_json
from remit.policies.frozen import Frozen
from remit.policies.problems import Problem, refuse

PREFIX = "chain-agent-"
TURN_TASK = "agent"


class Agent(Frozen):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    name: str
    kind: Literal["chain", "declaration", "tree", "external"]
    source: str
    """The file that defines it, or `shipped`."""
    tier: Tier = Tier.WORKSPACE
    """Whose file that is."""
    description: str
    chain: Chain
    document: Document
    """Its `text` is the chain's JSON, to pin."""
    is_agent: bool = True
    """False for a plain chain file, which lands by reaching its end."""
    envelope: NamedEnvelope | None = None
    """A declared agent's own."""
    task_envelopes: Mapping[str, NamedEnvelope] = Field(default_factory=dict)
    """Task id to the envelope that takes the place of `envelope` for that task."""
    mcp_servers: tuple[McpServer, ...] = ()
    """Those that the declaration itself defines."""
    warnings: tuple[Problem, ...] = ()
    """What its files say that has no effect, for whoever fires it."""
    hosted: Hosted | None = None

    @classmethod
    def hosting(cls, hosted: Hosted, source: str = "registered") -> Self:
        """Its chain is one task, which stands for the agent's turn and grants the mission tools."""
        task = {"id": TURN_TASK, "handler": "noop", "execute_config": {"tools": ["mission"]}}
        document = parse_json(json.dumps({"id": hosted.name, "tasks": [task]}), source)
        return cls(
            name=hosted.name,
            kind="external",
            source=source,
            tier=Tier.HOME,
            description=hosted.config.url
            or shlex.join((hosted.config.command, *hosted.config.args)),
            chain=document.parse(Chain),
            document=document,
            hosted=hosted,
        )

    @classmethod
    def read(cls, path: Path) -> Self:
        """From a chain file."""
        document = read_json(path)
        chain, problems = read_chain(document)
        refuse(problems)
        return cls(
            name=chain.id or path.stem.removeprefix(PREFIX),
            kind="chain",
            source=str(path),
            description=chain.description,
            chain=chain,
            document=document,
            warnings=tuple(problems),
            is_agent=path.name.startswith(PREFIX),
        )
