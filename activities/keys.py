"""The keys that the worker holds in memory."""

from functools import cached_property


class MissingKey(Exception):
    """The mission waits until a command is run from a shell that has the variable."""

    def __init__(self, variable: str) -> None:
        super().__init__(
            f"waiting for {variable}: export it, then run any remit command, such as `remit up`"
        )
        self.variable = variable


class Keys(dict[str, str]):
    """Variable name to value. It changes while the worker runs, so read it at each use."""

    @cached_property
    def missed(self) -> set[str]:
        return set()

    def __missing__(self, variable: str) -> str:
        self.missed.add(variable)
        raise MissingKey(variable)
