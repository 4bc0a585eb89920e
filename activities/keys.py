"""The keys that the worker holds in memory."""

from functools import cached_property

_ADVICE = "export it, then run any remit command, such as `remit up`"


class MissingKey(Exception):
    """The mission waits until the worker has the variable."""

    def __init__(self, variable: str, advice: str = _ADVICE) -> None:
        super().__init__(f"waiting for {variable}: {advice}")
        self.variable = variable


class Keys(dict[str, str]):
    """Variable name to value. It changes while the worker runs, so read it at each use."""

    advice = _ADVICE
    """How a missing one gets to this worker."""
    hook_advice = _ADVICE
    """The same, for one that a notification needs."""

    @cached_property
    def missed(self) -> set[str]:
        return set()

    def __missing__(self, variable: str) -> str:
        self.missed.add(variable)
        raise MissingKey(variable, self.advice)
