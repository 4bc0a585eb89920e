"""Where an external agent runs, and under which envelopes."""

from dataclasses import dataclass
from typing import Self

from remit.activities.pinned import PinnedMission
from remit.definitions.agent import TURN_TASK
from remit.definitions.servers import McpServer
from remit.policies.containment import Root
from remit.policies.envelope import Envelope


@dataclass(frozen=True)
class Berth:
    id: str
    """Launches with the same id share a home."""
    root: Root
    envelopes: tuple[tuple[str, Envelope], ...]
    search_path: str
    servers: tuple[McpServer, ...] = ()
    """Those that the agent starts or calls by itself."""
    checkout: str = ""
    """In a write run, the user's own working tree."""
    read_only: bool = False
    """The workspace is, whatever the envelopes allow."""

    @classmethod
    def of(cls, mission: PinnedMission) -> Self:
        charter = mission.charter
        return cls(
            mission.id,
            mission.root(),
            mission.stacks[TURN_TASK].envelopes,
            charter.search_path,
            charter.mcp_servers,
            charter.workspace if charter.writes else "",
        )
