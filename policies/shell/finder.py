"""Finds every command that a line names, also inside wrappers and inner scripts."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, product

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
MAX_READINGS = 16
"""Of one command, whose variables may each hold any value that the line has given them."""

_COST_OF_A_READING = 32
_COST_OF_A_STEP = 8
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
        self._constants: dict[str, list[str]] = {}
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
            if not self._constants:
                self._add(command, depth, 0)
                continue
            for words in self._expansions(command.words):
                self._add(replace(command, words=words), depth, 0)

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
                    for text in self._inputs(command):
                        self.add_line(text, depth + 1)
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
            self._add(replace(command, words=words[part], redirects=redirects), depth, wrappers + 1)

    def _inputs(self, command: Command) -> Iterator[str]:
        """The texts that may be on the command's standard input, as far as the line gives them."""
        readers, writers = [command], list[Command]()
        while (readers or writers) and self._spend(_COST_OF_A_STEP):
            if writers:
                writer = writers.pop()
                writers += writer.members or ()
                for name, *rest in filter(None, self._readings(writer.words)):
                    if basename(name) == "echo":
                        yield decode_escapes(_ECHO_OPTIONS.sub("", " ".join(rest)))
                    elif basename(name) == "printf":
                        yield decode_escapes("\n".join(rest))
                    elif basename(name) in ("cat", "tee"):
                        readers.append(writer)
                self._spend(len(writer.words) + len(writer.members or ()))
                continue
            reader = readers.pop()
            self._spend(len(reader.redirects))
            if fed := [redirect.fed for redirect in reader.redirects if redirect.fed]:
                yield from (text for [text] in self._readings(fed[-1:]))
            elif reader.piped_from:
                writers.append(reader.piped_from)
            elif reader.within:
                readers.append(reader.within)
            else:
                yield self._stdin

    def _remember(self, words: Sequence[Word]) -> None:
        """Old values stay: the assignment may be skipped, or hold for one command or subshell."""
        for word in words:
            if match := ASSIGNMENT.match(word.text):
                old = self._constants.get(match[1], [])
                new = [text[match.end() :] for [text] in self._readings([word])]
                if match[0].endswith("+="):
                    new = [head + tail for head in old for tail in new] + new
                if self._spend(sum(map(len, new))):
                    self._constants[match[1]] = list(dict.fromkeys(new + old))[:MAX_READINGS]

    def _readings(self, words: Sequence[Word]) -> Iterator[list[str]]:
        """The words' texts, once for each choice of the values of their variables."""
        used = (m[1] or m[2] for w in words if not w.literal for m in _VARIABLE.finditer(w.text))
        names = [name for name in dict.fromkeys(used) if name in self._constants]
        for values in islice(product(*map(self._constants.__getitem__, names)), MAX_READINGS):
            chosen = dict(zip(names, values, strict=True))
            yield [self._substitute(word, chosen) for word in words]
            if not self._spend(len(words) + _COST_OF_A_READING * bool(names)):
                return

    def _substitute(self, word: Word, chosen: dict[str, str]) -> str:
        def constant(match: re.Match[str]) -> str:
            value = chosen.get(match[1] or match[2])
            return value if value is not None and self._spend(len(value)) else match[0]

        return word.text if word.literal else _VARIABLE.sub(constant, word.text)

    def _expansions(self, words: Sequence[Word]) -> Iterator[list[Word]]:
        for texts in self._readings(words):
            pairs = list(zip(words, texts, strict=True))
            kept = [part for word, text in pairs for part in _fields(word, text, word.quoted)]
            yield kept
            # In `$X""` the quotes are not around the variable, so it is split all the same.
            split = [part for word, text in pairs for part in _fields(word, text, False)]
            if split != kept:
                yield split

    def _spend(self, amount: int) -> bool:
        """A short line can stand for a vast one, so the work on one line is capped."""
        self._budget -= amount
        return self._budget > 0


def _fields(word: Word, text: str, whole: bool) -> list[Word]:
    if text == word.text:
        return [word]
    return [Word(part, literal=False) for part in ([text] if whole else text.split())]
