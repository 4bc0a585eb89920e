"""Tells a program's options from its operands, as getopt would."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

_GIT_VALUED = {"-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env"}
_GIT_VALUED |= {"--super-prefix", "--attr-source", "--shallow-file"}


class Parsed(NamedTuple):
    options: list[tuple[str, str]]
    """Each with its value, or with empty text."""
    operands: list[int]
    """Indexes into the words."""
    end: int
    """Where parsing stopped."""

    def has(self, *names: str) -> bool:
        return any(name in names for name, _ in self.options)


def parse(words: Sequence[str], valued: Collection[str], anywhere: bool = False) -> Parsed:
    """`words[0]` is the program. Options end at the first operand, unless they go `anywhere`."""
    options: list[tuple[str, str]] = []
    operands: list[int] = []
    at = 1
    while at < len(words):
        word, at = words[at], at + 1
        if word == "--":
            return Parsed(options, [*operands, *range(at, len(words))], at)
        if word == "-" or not word.startswith("-"):
            if not anywhere:
                return Parsed(options, [*range(at - 1, len(words))], at - 1)
            operands.append(at - 1)
            continue
        *bare, (name, value) = options_in(word, valued)
        if value is None:
            value, at = "".join(words[at : at + 1]), at + 1
        options += [*((flag, "") for flag, _ in bare), (name, value)]
    return Parsed(options, operands, len(words))


def options_in(word: str, valued: Collection[str]) -> list[tuple[str, str | None]]:
    """The options of one word. The value of the last is None if the next word gives it."""
    if word.startswith("--"):
        name, equals, value = word.partition("=")
        whole = next((option for option in sorted(valued) if option.startswith(name)), None)
        return [(whole or name, None if whole and not equals else value)]
    options: dict[str, str | None] = {}
    for at, letter in enumerate(word[1:], 2):
        if f"-{letter}" in valued:
            return [*options.items(), (f"-{letter}", word[at:] or None)]
        options[f"-{letter}"] = ""
    return list(options.items())


def git_globals(words: Sequence[str]) -> Parsed:
    """The options ahead of git's subcommand, which stands at `end`."""
    return parse(words, _GIT_VALUED)


def after_globals(program: str, words: Sequence[str]) -> Sequence[str]:
    """A command's arguments, from git's subcommand on."""
    return words[git_globals(words).end if program == "git" else 1 :]


def family(program: str) -> list[str]:
    """The name that a deny list knows `mkfs.ext4` by."""
    stem, dot, _ = program.partition(".")
    return [stem] if dot and stem in ("mkfs", "fsck", "mount", "umount") else []


def basename(word: str) -> str:
    return word.rpartition("/")[2]
