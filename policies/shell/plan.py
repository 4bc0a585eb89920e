"""An upgradable line: the commands to judge, and the means to run exactly those."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from remit.policies.shell.quoting import quote

Pin = Callable[[str], Sequence[str]]
"""Gives the words that start a program."""

_ONLY_BUILT_IN = {"cd", "pushd", "popd", ":", "exit"}


class Step(NamedTuple):
    """A command for the allowlist."""

    words: Sequence[str]
    written: Sequence[str]
    """With the wrappers and git options that `words` leaves out."""


class Run(NamedTuple):
    """One simple command."""

    layers: Sequence[Sequence[str]]
    """Each wrapper with its options, and last the program with its arguments."""
    script: "Plan | None" = None
    """The operand of a last layer that is `bash -c`."""
    redirects: str = ""

    def argv(self, pin: Pin | None) -> list[str]:
        argv = []
        for program, *arguments in self.layers:
            argv += [*(pin(program) if pin else [program]), *arguments]
        return [*argv, self.script.render(pin)] if self.script else argv


class Plan(NamedTuple):
    parts: Sequence[Run | str]
    """Commands, operators and reserved words."""

    def render(self, pin: Pin | None = None) -> str:
        """The line again, with every word quoted."""
        return " ".join(self._rendered(pin))

    def _rendered(self, pin: Pin | None) -> Iterator[str]:
        for part in self.parts:
            if isinstance(part, str):
                yield part
                continue
            built_in = part.layers and part.layers[0][0] in _ONLY_BUILT_IN
            yield from map(quote, part.argv(None if built_in else pin))
            if part.redirects:
                yield part.redirects
