"""What the arguments of a `local_shell` call come to. The judge and the tool both ask here."""

import json
import re
import shlex
from collections.abc import Mapping
from functools import cached_property
from typing import Any

_WORD = re.compile(r"""(?:[^\s'"\\]++|\\.|'[^']*+'|"(?:[^"\\]++|\\.)*+")++|\S""", re.S | re.A)
_QUOTED = re.compile(r"""\\(.)|'([^']*)'|"((?:[^"\\]++|\\.)*+)\"""", re.DOTALL)
_ESCAPED = re.compile(r'\\(["\\$`])')


class Invocation:
    def __init__(self, args: Mapping[str, Any]) -> None:
        self.shell = str(args.get("shell")).strip().lower() in ("true", "1", "yes", "y", "on")
        """Whether bash reads the text. Otherwise it is an argv, and no shell sees it."""
        self.command = _text(args.get("command"))
        self.cwd = _text(args.get("cwd")) or "."
        self.stdin = _text(args.get("stdin"))
        extra = args.get("args")
        listed = isinstance(extra, list | tuple)
        self._listed = [_text(item) for item in extra or ()] if listed else []
        self._written = "" if listed else _text(extra)

    @cached_property
    def line(self) -> str:
        """The text that bash gets in shell mode."""
        return " ".join(filter(None, (self.command, self._written, shlex.join(self._listed))))

    @cached_property
    def argv(self) -> list[str]:
        if not self.command.strip():
            raise ValueError("the command is empty. Name a program")
        if self.shell:
            return ["bash", "-c", self.line]
        return [*_split(self.command), *_split(self._written), *self._listed]

    def tokens(self, count: int) -> list[str]:
        """The first words as written, split on white space alone."""
        words = [*self.command.split(None, count), *self._written.split(None, count)]
        return [*words, *self._listed[:count]][:count]


def argv_of(args: Mapping[str, Any]) -> list[str]:
    """What runs when the verdict carries no argv. Raises `ValueError` with the fix."""
    return Invocation(args).argv


def _text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)


def _split(text: str) -> list[str]:
    """As `shlex.split`, which takes seconds over a long line."""
    words: list[str] = _WORD.findall(text)
    if not any(mark in text for mark in "'\"\\"):
        return words
    if not {"'", '"', "\\"}.isdisjoint(words):
        raise ValueError("a quote is never closed, or a backslash ends the text. Complete it")
    plain = {word: _QUOTED.sub(_unquote, word) for word in set(words)}
    return [plain[word] for word in words]


def _unquote(match: re.Match[str]) -> str:
    return match[1] or match[2] or _ESCAPED.sub(r"\1", match[3] or "")
