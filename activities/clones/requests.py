"""What passes between a workflow and the workers that may hold its clone."""

from remit.policies.frozen import Frozen

MOVED = "moved"
"""The type of the error with which a worker says that it does not hold the clone."""
CUT_OFF = "cut off"
"""Of that with which it says that it cannot reach the store."""


class Placing(Frozen):
    missed: str = ""
    """The queue of a holder that took no activity in time, or is cut off."""
    ending: bool = False
    """The clone is wanted only for its changes."""
