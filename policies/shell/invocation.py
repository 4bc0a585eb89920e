"""What the arguments of a `local_shell` call come to. The judge and the tool both ask here."""

import json
import shlex
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from remit.policies.shell.finder import Findings
from remit.policies.shell.lexer import lex
from remit.policies.shell.quoting import split
from remit.policies.shell.script import Command, Script, Unreadable, Word

MAX_WORDS = 32768

_TRUE = {"true", "1", "1.0", "yes", "y", "on"}


class Invocation:
    def __init__(self, args: Mapping[str, Any]) -> None:
        self.shell = _text(args.get("shell")).strip().lower() in _TRUE
        """Whether bash reads the text. Otherwise it is an argv, and no shell sees it."""
        self.command = _text(args.get("command"))
        self.cwd = _text(args.get("cwd")) or "."
        self._stdin = _text(args.get("stdin"))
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
        return [*split(self.command), *split(self._written), *self._listed]

    @cached_property
    def tokens(self) -> list[str]:
        """The leading words as written, split on white space alone."""
        words = [*self.command.split(None, 64), *self._written.split(None, 64), *self._listed[:64]]
        return words[:64]

    @cached_property
    def script(self) -> Script | Unreadable:
        """The line, or the argv as its one command."""
        try:
            if self.shell:
                return lex(self.line)
            if len(self.argv) > MAX_WORDS:
                return Unreadable(f"it has more than {MAX_WORDS} words")
        except Unreadable as error:
            return error
        except ValueError as error:
            return Unreadable(str(error))
        command = Command([Word(word) for word in self.argv])
        return Script([command], [command])

    @cached_property
    def findings(self) -> Findings:
        findings = Findings(self._stdin)
        if isinstance(self.script, Script):
            findings.add_script(self.script)
        elif self.shell:
            findings.add_line(self.line)
        else:
            findings.complete = False
        return findings

    @cached_property
    def commands(self) -> list[list[str]]:
        """The words of every command found, or the tokens if there is none."""
        found = [[word.text for word in c.words] for c in self.findings.commands if c.words]
        return found if found or self.findings.complete or not self.tokens else [self.tokens]


def argv_of(args: Mapping[str, Any]) -> list[str]:
    """What runs when the verdict carries no argv. Raises `ValueError` with the fix."""
    return Invocation(args).argv


def programs_of(args: Mapping[str, Any]) -> list[str]:
    """Every program that the call names, at any depth, as written but for its quotes."""
    return list(dict.fromkeys(words[0] for words in Invocation(args).commands))


def names_every_program(args: Mapping[str, Any]) -> bool:
    """False if `programs_of` may lack one: `$X`, `sh script`, a line that does not parse."""
    return Invocation(args).findings.complete


def _text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)
