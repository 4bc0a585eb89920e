"""What a write run adds to a mission: a worktree before it, and a review after it."""

from temporalio.api.common.v1 import Payload

from remit.workflows.control import Control
from remit.workflows.state import Progress


class Review:
    def __init__(self, progress: Progress, control: Control) -> None:
        self._progress, self._control = progress, control

    def hear(self, payload: Payload) -> None:
        """The `review` signal."""

    async def prepare(self) -> None:
        """Before the first turn, and again after each continue-as-new."""

    async def capture(self) -> None:
        """However the mission ends, before its ending is stored."""

    async def wait(self) -> None:
        """After its ending is stored."""
