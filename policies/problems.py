"""What is wrong with something that a person gave us, and how to put it right."""

from collections.abc import Iterable
from typing import NamedTuple


class Problem(NamedTuple):
    message: str
    file: str = ""
    line: int = 0
    place: str = ""
    warning: bool = False

    def __str__(self) -> str:
        where = f"{self.file}:{self.line}" if self.file and self.line else self.file
        parts = (where, "warning" if self.warning else "", self.place, self.message)
        return ": ".join(part for part in parts if part)


class Invalid(Exception):
    """Bad usage or an invalid file. The command line exits with 2."""

    def __init__(self, *problems: Problem | str) -> None:
        self.problems = tuple(Problem(p) if isinstance(p, str) else p for p in problems)
        super().__init__("\n".join(map(str, self.problems)))


def refuse(problems: Iterable[Problem]) -> None:
    """Raise the errors among `problems`, if there are any."""
    if errors := [problem for problem in problems if not problem.warning]:
        raise Invalid(*errors)


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to an "unknown …" message: the nearest choice, or all of them."""
    import difflib

    known = sorted(choices)
    if near := difflib.get_close_matches(word.lower()[:100], known, n=1):
        return f' Did you mean "{near[0]}"?'
    more = ", …" if len(known) > 16 else ""
    return f" Use one of: {', '.join(known[:16])}{more}." if known else ""
