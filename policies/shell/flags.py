"""Reads the table of flags that make a program write a file or run another program."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from remit.policies.shell.options import basename, git_globals, options_in, parse


def dangerous_flags(words: Sequence[str]) -> set[str]:
    """The flags in a command that cancel an allowlist match, each as the table spells it."""
    tables, program = _tables(), program_name(words[0])
    if program not in tables:
        return set()
    found: set[str] = set()
    if program == "git" and "".join(words[1:2]).startswith("-"):
        end = git_globals(words).end
        found.update(tables["git (global)"].found_in(words[:end]))
        words = [program, *words[end:]]
    found.update(tables[program].found_in(words))
    if subcommand := tables.get(f"{program} {''.join(words[1:2])}"):
        for each in (subcommand, *(tables[name] for name in subcommand.reaches)):
            found.update(each.found_in(words))
    if tables[program].launches:
        for at, word in enumerate(words[1:8], 1):
            table = tables.get(program_name(word))
            if table and not table.launches:
                return found | dangerous_flags(words[at:])
    return found


def program_name(word: str) -> str:
    """Without its directory, and without the version of `python3.12` or `pip3`."""
    name = basename(word)
    return name.rstrip("0123456789.") if name.startswith(("python", "pip")) else name


class _Table:
    def __init__(self, data: dict[str, Any]) -> None:
        self._data = data
        self._style: str = data.get("style", "getopt")
        self._valued: list[str] = data.get("valued", "").split()
        self._harmless: list[str] = data.get("harmless", "").split()
        self._unless: dict[str, str] = data.get("unless", {})
        self.reaches: list[str] = data.get("reaches", "").split()
        self.launches: bool = data.get("launches", False)

    def found_in(self, words: Sequence[str]) -> Iterator[str]:
        # Each word is read by itself and `--` ends nothing, so that no flag hides as a value.
        for word, following in zip(words[1:], [*words[2:], ""], strict=False):
            if word.startswith("-") and word not in ("-", "--"):
                for name, value in self._options(word):
                    yield from self._counting(name, value or following)
            elif word.startswith("@") and "argument_files" in self._data:
                yield "a file of arguments"
        if "operands" in self._data or "script" in self._data:
            operands = parse(words, self._valued, anywhere=True).operands
            if len(operands) > self._data.get("operands", len(operands)):
                yield "an output file"
            if operands and not re.fullmatch(
                self._data.get("script", "(?s).*"), words[operands[0]]
            ):
                yield "this script"

    def _counting(self, name: str, value: str) -> Iterator[str]:
        for flag, start in self._flags_for(name):
            harmless = flag in self._unless and re.fullmatch(self._unless[flag], value)
            if not harmless and value.strip().lower().startswith(start):
                yield flag

    def _options(self, word: str) -> Sequence[tuple[str, str | None]]:
        if self._style in ("words", "npm"):
            name, _, value = word.partition("=")
            if self._style == "npm" and len(name) > 2:
                # Behind `no-`, an option that takes text still takes it.
                name = re.sub("(?i)^-+(?:no-)*", "--", name)
            return [(name, value)]
        return options_in(word, self._valued)

    def _flags_for(self, name: str) -> list[tuple[str, str]]:
        key = self._key(name)
        if found := self._flags.get(key) or self._flags.get(key.partition(".")[0]):
            return found
        if self._style in ("exact", "words") or not name.startswith("--") or name in self._harmless:
            return []
        return [
            flag for whole, flags in self._flags.items() if whole.startswith(key) for flag in flags
        ]

    @cached_property
    def _flags(self) -> dict[str, list[tuple[str, str]]]:
        """By name: each flag, and what its value must start with."""
        flags: dict[str, list[tuple[str, str]]] = {}
        for flag in self._data.get("flags", "").split():
            name, _, start = flag.partition("=")
            flags.setdefault(self._key(name), []).append((flag, start))
        return flags

    def _key(self, name: str) -> str:
        """Many programs take `--output-file` and `--outputFile` alike."""
        if self._style == "words" or name.startswith("--"):
            return "--" + name.replace("-", "").lower()
        return name


@cache
def _tables() -> dict[str, _Table]:
    data = tomllib.loads(Path(__file__).with_name("flags.toml").read_text("utf-8"))
    return {name: _Table(table) for name, table in data.items()}
