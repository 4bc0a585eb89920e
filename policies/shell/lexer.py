"""Accounts for every byte of a line as bash does: in which word of which command it stands.

tree-sitter-bash has rules of its own for blanks, comments and heredocs, by which a command can
pass for an argument. This follows bash's. It checks no grammar: that is the tree's part.
"""

import re
from functools import partial
from typing import Literal

from remit.policies.shell.script import (
    MAX_LINE_BYTES,
    MAX_NESTING,
    Command,
    Redirect,
    Script,
    Unreadable,
    Word,
    is_too_long,
)
from remit.policies.shell.words import Words

ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)(?:\[.*?\])?\+?=", re.DOTALL)

_BLANKS = r"(?>(?:[ \t]|\\\n)*)"
_TOKEN = re.compile(
    _BLANKS + r"(?:(?P<plain>[\w./:=,@%+^-]++)(?![^ \t\n;&|)])|(?P<comment>#[^\n]*)"
    r"|(?P<redirect>(?P<descriptor>(?>(?:[0-9]|\\\n)*)|\{(?>(?:\w|\\\n)+)\}(?>(?:\\\n)*))"
    r"(?:<<<|<<-|<<|<&|>&|<>|>>|>\||[<>](?!\())|&>>?)"
    r"|(?P<operator>&&|\|\||\|&|;;&|;;|;&|[;&|()\n])|(?P<end>\Z)|(?P<word>))"
)
_SKIP_BLANKS = re.compile(_BLANKS)
_EMPTY_PARENTHESES = re.compile(_BLANKS + r"\)")
_TIME_KEYWORD = re.compile(r"(?>(?:[ \t]+-p(?=[ \t]))?)(?![ \t]*[-\\])")
_PLAIN_ARRAY = re.compile(r"""(?>(?:[^<>&|;()#\\'"`]|'[^']*+'|"[^"\\`(]*+")*)\)""")
_COPROCESS_NAME = re.compile(r"[ \t]++\w++[ \t]*+(?:\(|(?:\{|\[\[|if|while|until|for|case)\s)")
_SUBSCRIPT = re.compile(r"\w++\[")
_LINE = re.compile(r"[^\n]*+")
_JOINED_LINE = re.compile(r"(?>(?:[^\n\\]++|\\.?)*)", re.DOTALL)
_SPLIT_OPERATOR = re.compile(
    r"[<>&|;](?>(?:\\\n)+)[<>&|;-]|[<>(](?>(?:\\\n)+)\(|[0-9}](?>(?:\\\n)+)[0-9]*+[<>]"
)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")

Mode = Literal["commands", "loop", "case", "pattern", "test", "array", "name"]
"""Outside `commands`, words are data."""

_PLAIN_KEYWORDS = {"if", "then", "elif", "else", "fi", "!", "{", "}"}
_OPENERS = {"(", "{", "if", "while", "until", "for", "select"}
_CLOSERS = {")", "}", "fi", "done"}
_KEYWORDS: dict[str, tuple[Mode, str]] = {
    "while": ("commands", "a loop"),
    "until": ("commands", "a loop"),
    "do": ("commands", "a loop"),
    "done": ("commands", "a loop"),
    "for": ("loop", "a loop"),
    "select": ("loop", "a loop"),
    "case": ("case", "a case statement"),
    "esac": ("commands", "a case statement"),
    "[[": ("test", "a [[ test"),
    "function": ("name", "a function"),
    "coproc": ("commands", "a coprocess"),
}
_MODE_ENDS: dict[tuple[Mode, str], Mode] = {
    ("loop", ";"): "commands",
    ("loop", "\n"): "commands",
    ("loop", "do"): "commands",
    ("case", "in"): "pattern",
    ("pattern", ")"): "commands",
    ("pattern", "esac"): "commands",
    ("test", "]]"): "commands",
    ("array", ")"): "commands",
}


def lex(line: str) -> Script:
    """Raises `Unreadable`."""
    if is_too_long(line):
        raise Unreadable(f"it is longer than {MAX_LINE_BYTES >> 10} KiB")
    script = Script()
    if _CONTROL.search(line):
        script.obstruct("it holds a control character")
    if "\\\n" in line and _SPLIT_OPERATOR.search(line):
        script.obstruct("an operator is split over two lines")
        script.certain = False
    _read(script, line, 0, False, 0)
    return script


def _read(script: Script, text: str, at: int, nested: bool, depth: int) -> int:
    words = Words(text, script, partial(_read, script), depth)
    return _Level(text, script, words).read(at, nested)


class _Level:
    """The line itself, or the inside of one substitution."""

    def __init__(self, text: str, script: Script, words: Words) -> None:
        self._text, self._script, self._words = text, script, words
        self._command = Command()
        self._group: Command | None = None
        self._fresh = True
        self._mode: Mode = "commands"
        self._subshells = 0
        self._heredocs: list[Redirect] = []

    def read(self, at: int, nested: bool) -> int:
        text = self._text
        while match := _TOKEN.match(text, at):
            kind, at = match.lastgroup, match.end()
            if kind == "plain":
                at = self._word(Word(match[kind], True, False, match.start(kind), at))
            elif kind == "word":
                at = self._word(self._checked(self._words.word(at)))
            elif kind == "redirect" and self._mode == "commands":
                at = self._redirect(match["descriptor"] or "", match[kind], at)
            elif kind == "operator":
                closes = match[kind] == ")" and self._mode == "commands" and not self._subshells
                if closes:
                    return self._finish(at, nested, "a ) closes nothing")
                at = self._operator(match[kind], at)
            elif kind == "end":
                break
        return self._finish(at, not nested and not self._subshells, "a closing ) is missing")

    def _finish(self, at: int, balanced: bool, otherwise: str) -> int:
        if not balanced:
            raise Unreadable(otherwise)
        if self._heredocs:
            self._script.obstruct("a heredoc has no body")
        self._end_command()
        return at

    def _checked(self, word: Word) -> Word:
        if not word.literal:
            self._script.obstruct("it holds an expansion, a substitution or an unquoted glob")
        return word

    def _word(self, word: Word) -> int:
        bare = "" if word.quoted else word.text
        command = self._command
        if self._mode != "commands":
            ended = _MODE_ENDS.get((self._mode, bare), self._mode)
            self._mode = "commands" if self._mode == "name" else ended
        elif command.words:
            command.words.append(word)
        elif self._fresh and bare in _PLAIN_KEYWORDS:
            self._script.parts.append(bare)
            self._follow_groups(bare)
        elif self._fresh and bare in _KEYWORDS:
            self._mode, construct = _KEYWORDS[bare]
            self._script.obstruct(f"it holds {construct}")
            self._follow_groups(bare)
            if bare == "coproc" and _COPROCESS_NAME.match(self._text, word.end):
                self._mode = "name"
        elif "=" in word.text and ASSIGNMENT.match(self._written(word)):
            self._script.obstruct("it sets a variable")
            command.assignments.append(word)
            self._fresh = False
        elif "[" in word.text and _SUBSCRIPT.match(self._written(word)):
            raise Unreadable("bash reads on from a [ in a command's name")
        else:
            command.words.append(word)
            timed, self._fresh = self._fresh and bare == "time", False
            if timed:
                return self._after_time(word.end)
        return word.end

    def _follow_groups(self, mark: str) -> None:
        """A closed group becomes the current command, and so takes its redirects and pipe."""
        if self._command.members is not None:
            self._end_command()
        if mark in _OPENERS:
            self._group = Command(
                piped_from=self._command.piped_from, within=self._group, members=[]
            )
            self._command = Command()
        elif mark in _CLOSERS and self._group:
            self._command, self._group = self._group, self._group.within

    def _after_time(self, at: int) -> int:
        """`time` is a keyword that a whole pipeline follows, or a program with options."""
        keyword = _TIME_KEYWORD.match(self._text, at)
        if not keyword:
            self._script.certain = False
            return at
        ended = self._end_command()
        self._command.piped_from = ended.piped_from
        return keyword.end()

    def _written(self, word: Word) -> str:
        return self._text[word.start : word.end].replace("\\\n", "")

    def _operator(self, operator: str, at: int) -> int:
        if operator == "(" and self._text.startswith("(", at) and self._mode != "test":
            self._script.obstruct("it holds ((, which opens arithmetic")
            if end := self._words.arithmetic(at):
                self._mode = "commands"
                return end
        if self._mode != "commands":
            self._mode = _MODE_ENDS.get((self._mode, operator), self._mode)
        elif operator == "(":
            return self._open(at)
        else:
            piped = operator in ("|", "|&")
            ended = self._end_command(piped)
            self._script.parts.append(operator)
            if piped:
                self._command.piped_from = ended
            elif operator == ")":
                self._follow_groups(operator)
                self._subshells -= 1
            elif operator == "&":
                self._script.obstruct("it starts a background job")
            elif operator in (";;", ";&", ";;&"):
                self._script.obstruct("it holds a case statement")
                self._mode = "pattern"
        return self._bodies(at) if operator == "\n" and self._heredocs else at

    def _open(self, at: int) -> int:
        if self._text[at - 2 : at] == "=(":
            self._script.obstruct("it sets a variable")
            self._mode = "array"
            # After a fault in an array, bash goes on at the next line.
            self._script.certain &= bool(_PLAIN_ARRAY.match(self._text, at))
        elif empty := _EMPTY_PARENTHESES.match(self._text, at):
            self._script.obstruct("it holds a function")
            self._command, self._fresh = Command(), True
            return empty.end()
        elif not self._fresh:
            raise Unreadable("a ( stands inside a command")
        elif self._subshells == MAX_NESTING:
            raise Unreadable(f"it is nested deeper than {MAX_NESTING} levels")
        else:
            self._subshells += 1
            self._script.parts.append("(")
            self._follow_groups("(")
        return at

    def _redirect(self, descriptor: str, written: str, at: int) -> int:
        blanks = _SKIP_BLANKS.match(self._text, at)
        at = blanks.end() if blanks else at
        if self._text.startswith("#", at):
            raise Unreadable("a redirect has no target")
        operator = written[len(descriptor) :]
        # Bash ends the word after the dash that closes a descriptor.
        closes = operator in ("<&", ">&") and self._text.startswith("-", at)
        target = Word("-", start=at, end=at + 1) if closes else self._checked(self._words.word(at))
        redirect = Redirect(descriptor, operator, target, target if operator == "<<<" else None)
        if operator in ("<<", "<<-"):
            self._heredocs.append(redirect)
        self._command.redirects.append(redirect)
        self._fresh = False
        return target.end

    def _bodies(self, at: int) -> int:
        for redirect in self._heredocs:
            at = self._body(redirect, at)
        self._heredocs.clear()
        return at

    def _body(self, redirect: Redirect, at: int) -> int:
        text, delimiter = self._text, redirect.target
        next_line = _LINE if delimiter.quoted else _JOINED_LINE
        lines = []
        while at < len(text) and (match := next_line.match(text, at)):
            line, at = match[0], min(match.end() + 1, len(text))
            if "\n" in line:
                self._script.obstruct("a line of a heredoc is split in two")
                line = line.replace("\\\n", "")
            stripped = line.lstrip("\t") if redirect.operator == "<<-" else line
            if delimiter.text in (line, stripped):
                break
            lines.append(stripped + "\n")
        else:
            self._script.obstruct("a heredoc is never closed")
        body = "".join(lines)
        redirect.fed = Word(body) if delimiter.quoted else self._checked(self._words.expanded(body))
        return at

    def _end_command(self, piped: bool = False) -> Command:
        ended = self._command
        if not self._fresh:
            self._script.commands.append(ended)
            self._script.parts.append(ended)
        elif ended.members is None:
            return self._script.commands[-1] if self._script.commands else Command()
        ended.within = group = self._group
        if group and group.members is not None and not piped:
            group.members.append(ended)
        self._command, self._fresh = Command(), True
        return ended
