"""What the arguments of a `local_shell` call come to. The judge and the tool both ask here."""

import shlex
from collections.abc import Mapping
from typing import Any

from remit.policies.shell.finder import Findings
from remit.policies.shell.lexer import lex
from remit.policies.shell.quoting import split
from remit.policies.shell.script import Command, Script, Unreadable, Word
from remit.policies.wording import as_text

MAX_WORDS = 32768

_TRUE = {"true", "1", "yes", "y", "on"}
_LEADING = 64


class Invocation:
    def __init__(self, args: Mapping[str, Any]) -> None:
        self.shell = as_text(args.get("shell")).strip().lower() in _TRUE
        """Whether bash reads the text. Otherwise it is an argv, and no shell sees it."""
        self.cwd = as_text(args.get("cwd")) or "."
        self.stdin = as_text(args.get("stdin"))
        self._command = as_text(args.get("command"))
        extra = args.get("args")
        listed = isinstance(extra, list | tuple)
        self._listed = [as_text(item) for item in extra or ()] if listed else []
        self._written = "" if listed else as_text(extra)

    def line(self) -> str:
        """The text that bash gets in shell mode."""
        line = f"{self._command} {self._written}" if self._written else self._command
        return f"{line} {shlex.join(self._listed)}" if self._listed else line

    def argv(self) -> list[str]:
        if not self._command.strip():
            raise ValueError("the command is empty. Name a program")
        if self.shell:
            return ["bash", "-c", self.line()]
        return [*split(self._command), *split(self._written), *self._listed]

    def tokens(self) -> list[str]:
        """The leading words as written, split on white space alone."""
        words = self._command.split(None, _LEADING) + self._written.split(None, _LEADING)
        return (words + self._listed[:_LEADING])[:_LEADING]


class Analysis:
    """All that is known of a call before any envelope is consulted."""

    def __init__(self, args: Mapping[str, Any]) -> None:
        self.invocation = invocation = Invocation(args)
        self.tokens = invocation.tokens()
        self.script = _script(invocation)
        """The line, or the argv as its one command. Else why it cannot be read."""
        self.findings = Findings(invocation.stdin)
        if isinstance(self.script, Script):
            self.findings.add_script(self.script)
        elif invocation.shell:
            self.findings.add_line(invocation.line())
        else:
            self.findings.complete = False
        self.commands = [[w.text for w in c.words] for c in self.findings.commands if c.words]
        """The words of every command found."""


def _script(invocation: Invocation) -> Script | str:
    try:
        if invocation.shell:
            return lex(invocation.line())
        argv = invocation.argv()
    except (Unreadable, ValueError) as error:
        return str(error)
    if len(argv) > MAX_WORDS:
        return f"it has more than {MAX_WORDS} words"
    command = Command([Word(word) for word in argv])
    return Script([command], [command])
