"""What passes between a workflow and the workers that may hold its clone."""

from remit.policies.frozen import Frozen

MOVED = "moved"
"""The type of the error with which a worker says that it does not hold the clone."""


class Placing(Frozen):
    missed: str = ""
    """The queue of a holder that took no activity in time."""
    ending: bool = False
    """The clone is wanted only for its changes."""
