"""All that firing pins for a mission. Later edits to files or settings do not reach it."""

from datetime import datetime

from pydantic import Field

from remit.definitions.external import Hosted
from remit.definitions.repos import Repo
from remit.definitions.servers import Backend, McpServer
from remit.definitions.statements import Signed
from remit.definitions.writes import WriteRun
from remit.policies.compute import Cap
from remit.policies.frozen import Frozen


class Pinned(Frozen):
    name: str
    sha256: str


class Role(Frozen):
    """An agent or a plain chain, with all that it runs on."""

    chain: Pinned
    is_agent: bool
    description: str = ""
    own_envelope: Pinned | None = None
    """A declared agent's, stacked on the mission's."""
    task_envelopes: dict[str, Pinned] = Field(default_factory=dict)
    """Takes the place of `own_envelope` in the leaves of an agent tree."""
    variables: dict[str, str]
    backends: tuple[Backend, ...]
    """The default comes first. A scripted one's `script` is the SHA-256 of its pinned text."""
    mcp_servers: tuple[McpServer, ...]
    hosted: Hosted | None = None
    """An external agent. Its chain is one task that stands for its turn."""


class Roster(Frozen):
    """The agents and envelopes that a mission may delegate to, by name."""

    agents: dict[str, Role]
    envelopes: dict[str, Pinned]


class Ancestor(Frozen):
    mission: str
    envelopes: tuple[Pinned, ...]
    caps: tuple[Cap, ...]
    """They hold for all that it and its descendants spend together."""


class Charter(Role):
    envelope: Pinned | None
    """None under `--auto`."""
    bounds: tuple[Pinned, ...] = ()
    """Envelopes that the way of firing adds, as a write run does."""
    ancestors: tuple[Ancestor, ...] = ()
    """The first is the mission that a person or a trigger fired."""
    roster: str = ""
    """The SHA-256 of its `Roster`. Without one it cannot delegate."""
    workspace: str
    """A write run and a mission on a `repo` work in a checkout of their own instead."""
    writes: WriteRun | None = None
    repo: Repo | None = None
    converses: bool = False
    """A conversation: a person's prompts drive it, and it has no verdict to give."""
    search_path: str
    queue: str
    namespace: str = ""
    """Temporal's, in a team."""
    ceiling_s: float
    fired_at: datetime
    firing: Signed | None = None
    """Proves who fired it. Children, triggers and schedules carry it on."""

    def stack(self, own: Pinned | None) -> tuple[Pinned, ...]:
        """The envelopes that are the mission's alone, with a declared agent's `own`."""
        return tuple(pin for pin in (self.envelope, own, *self.bounds) if pin)

    @property
    def inherited(self) -> tuple[Pinned, ...]:
        return tuple(pin for ancestor in self.ancestors for pin in ancestor.envelopes)
