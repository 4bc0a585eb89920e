"""Finds every command that a line names, also inside wrappers and inner scripts."""

import re
from collections.abc import Sequence

from remit.policies.shell import tree
from remit.policies.shell.lexer import ASSIGNMENT, lex
from remit.policies.shell.options import basename
from remit.policies.shell.quoting import quote
from remit.policies.shell.script import (
    MAX_LINE_BYTES,
    Command,
    Script,
    Unreadable,
    Word,
    is_too_long,
)
from remit.policies.shell.words import decode_escapes
from remit.policies.shell.wrappers import (
    SHELLS,
    WRAPPERS,
    find_commands,
    reads_as_bash,
    shell_call,
    unwrap,
)

MAX_DEPTH = 4
"""Scripts within scripts."""
MAX_WRAPPERS = 16

_DECLARATIONS = {"export", "declare", "typeset", "local", "readonly"}
_LOOKED_INTO = {*WRAPPERS, *SHELLS, *_DECLARATIONS, "eval", "trap", "find", "source", ".", "alias"}
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})")
_ECHO_OPTIONS = re.compile(r"^(?:-[neE]+ )+")


class Findings:
    def __init__(self, stdin: str = "") -> None:
        self.commands: list[Command] = []
        self.substitutes = False
        self.complete = True
        """False if the line may run a program that it does not name."""
        self._stdin = stdin
        self._constants: dict[str, str] = {}
        self._budget = (MAX_DEPTH + 1) * MAX_LINE_BYTES

    def add_line(self, line: str, depth: int = 0) -> None:
        if depth > MAX_DEPTH or is_too_long(line) or not self._spend(len(line)):
            self.complete = False
            return
        try:
            script = lex(line)
        except Unreadable:
            self.complete = False
            try:
                script = tree.script_of(line)
            except Unreadable:
                return
        self.add_script(script, depth)

    def add_script(self, script: Script, depth: int = 0) -> None:
        self.substitutes |= script.substitutes
        self.complete &= script.certain
        for command in script.commands:
            self._remember(command.assignments)
            if self._constants:
                words = [part for word in command.words for part in self._expand(word)]
                command = Command(words, [], command.redirects, command.piped_from)
            self._add(command, depth, 0)

    def _add(self, command: Command, depth: int, wrappers: int) -> None:
        self.commands.append(command)
        if not command.words:
            return
        self.complete &= command.words[0].literal
        name = basename(command.words[0].text)
        if name not in _LOOKED_INTO:
            return
        if name in _DECLARATIONS:
            self._remember(command.words)
        elif wrappers < MAX_WRAPPERS and self._spend(len(command.words)):
            self._look_into(name, command, depth, wrappers)
        else:
            self.complete = False

    def _look_into(self, name: str, command: Command, depth: int, wrappers: int) -> None:
        words = command.words
        texts = [word.text for word in words]
        inner: list[slice] = []
        deciding = words  # those whose value decides what runs
        if name in SHELLS:
            call = shell_call(texts)
            deciding = words[: call.operand + 1]
            if "c" in call.letters:
                line = "".join(texts[call.operand : call.operand + 1])
                self.complete &= reads_as_bash(name, line)
                self.add_line(line, depth + 1)
            else:
                self.complete = False
                if "s" in call.letters or texts[call.operand :][:1] in ([], ["/dev/stdin"]):
                    self.add_line(self._input(command), depth + 1)
        elif name in ("eval", "trap"):
            script = texts[2:] if texts[1:2] == ["--"] else texts[1:]
            self.add_line(" ".join(script if name == "eval" else script[:1]), depth + 1)
        elif name == "find":
            inner = list(find_commands(texts))
        elif name not in WRAPPERS:
            self.complete = False
        elif wrapped := unwrap(name, texts):
            deciding = words[: wrapped.start]
            if wrapped.script:
                rest = map(quote, texts[wrapped.start :])
                self.add_line(" ".join([wrapped.script, *rest]), depth + 1)
            elif wrapped.start < len(words):
                inner = [slice(wrapped.start, None)]
        self.complete &= all(word.literal for word in deciding)
        for part in inner:
            # What xargs and find hand to a wrapper or a shell can be the program itself.
            first = basename("".join(texts[part][:1]))
            self.complete &= name not in ("xargs", "find") or first not in _LOOKED_INTO
            redirects = [redirect for redirect in command.redirects[-2:] if redirect.fed]
            self._add(Command(words[part], [], redirects, command.piped_from), depth, wrappers + 1)

    def _input(self, command: Command) -> str:
        """The text on the command's standard input, as far as the line gives it."""
        while self._spend(1 + len(command.redirects)):
            if fed := [redirect.fed for redirect in command.redirects if redirect.fed]:
                return self._substitute(fed[-1])
            if not (source := command.piped_from):
                return self._stdin
            name, *rest = [self._substitute(word) for word in source.words] or [""]
            if basename(name) == "echo":
                return decode_escapes(_ECHO_OPTIONS.sub("", " ".join(rest)))
            if basename(name) == "printf":
                return decode_escapes("\n".join(rest))
            if basename(name) not in ("cat", "tee"):
                break
            command = source
        return ""

    def _remember(self, words: Sequence[Word]) -> None:
        for word in words:
            if match := ASSIGNMENT.match(word.text):
                self._constants[match[1]] = self._substitute(word)[match.end() :]

    def _substitute(self, word: Word) -> str:
        def constant(match: re.Match[str]) -> str:
            value = self._constants.get(match[1] or match[2])
            return value if value is not None and self._spend(len(value)) else match[0]

        return word.text if word.literal else _VARIABLE.sub(constant, word.text)

    def _expand(self, word: Word) -> list[Word]:
        text = self._substitute(word)
        if text == word.text:
            return [word]
        return [Word(part, literal=False) for part in ([text] if word.quoted else text.split())]

    def _spend(self, amount: int) -> bool:
        """A short line can stand for a vast one, so the work on one line is capped."""
        self._budget -= amount
        return self._budget > 0
