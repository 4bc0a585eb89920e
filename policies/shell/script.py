"""What a shell line is made of."""

from dataclasses import dataclass, field
from typing import NamedTuple

MAX_LINE_BYTES = 64 << 10
MAX_NESTING = 32


class Unreadable(Exception):
    """The line does not parse, or is past a limit. The text says which."""


class Word(NamedTuple):
    text: str
    """Without its quotes. An expansion stands as it was written."""
    literal: bool = True
    quoted: bool = False
    start: int = 0
    end: int = 0


@dataclass(slots=True)
class Redirect:
    descriptor: str
    operator: str
    target: Word
    fed: Word | None = None
    """The text of a heredoc or here-string."""


@dataclass(slots=True)
class Command:
    words: list[Word] = field(default_factory=list)
    assignments: list[Word] = field(default_factory=list)
    redirects: list[Redirect] = field(default_factory=list)
    piped_from: "Command | None" = None
    within: "Command | None" = field(default=None, repr=False, compare=False)
    """The subshell, group, `if` or loop around it, whose input it shares."""
    members: "list[Command] | None" = None
    """Set if this stands for one of those: the commands whose output is its own."""


@dataclass(slots=True)
class Script:
    commands: list[Command] = field(default_factory=list)
    """At any depth, in the order that they end."""
    parts: list[Command | str] = field(default_factory=list)
    """The commands, operators and reserved words in order. Whole only with no obstacle."""
    obstacle: str = ""
    """The first thing that takes the line beyond literal commands in sequence."""
    substitutes: bool = False
    certain: bool = True
    """False where bash has a quirk that could make it run something else."""

    def obstruct(self, obstacle: str) -> None:
        self.obstacle = self.obstacle or obstacle


def is_too_long(line: str) -> bool:
    return len(line) > MAX_LINE_BYTES or len(line.encode(errors="replace")) > MAX_LINE_BYTES
