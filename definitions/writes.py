"""What firing pins for a write run."""

from remit.policies.frozen import Frozen


class WriteRun(Frozen):
    base: str
    """The commit that the worktree starts from."""
    setup: str = ""
