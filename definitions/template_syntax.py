"""Parses the part of Go's template language that chains use."""

import functools
import json
import re
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from remit.definitions.macros import MACRO, TemplateError

_MAX_DEPTH = 32
_ARITY = {"eq": range(2, 64), "last": range(1, 2), "toJson": range(1, 2), "trunc": range(2, 3)}
_SUBSET = "Templates have .name, if, else, end, eq, last, toJson and trunc"
_SPACE = " \t\r\n"

_COMMENT = re.compile(r"\{\{(-\s)?/\*.*?\*/(\s-)?\}\}", re.DOTALL)
_ACTION = re.compile(
    r'\{\{(-\s)?((?>(?:"(?>(?:[^"\\\n]|\\.)*)"|`[^`]*+`|(?!\s-\}\}|\}\})[^"`])*))(\s-)?\}\}'
)
_WORD = re.compile(r'"(?>(?:[^"\\]|\\.)*)"|`[^`]*`|\)[^\s()|]*|[(|]|[^\s()|]+')
_FIELDS = re.compile(r"(?>(?:\.\w[\w-]*+)+)")


class Words(NamedTuple):
    """Text, in which only macros are replaced."""

    text: str


class Constant(NamedTuple):
    value: int | bool


class Lookup(NamedTuple):
    """Keys to follow from the value of `start`, or from the template's data."""

    start: "Value | None"
    keys: tuple[str, ...]


class Apply(NamedTuple):
    function: str
    arguments: tuple["Value", ...]


class Choice(NamedTuple):
    """An `if`: the first arm whose condition holds. That of `else` always does."""

    arms: tuple[tuple["Value", tuple["Node", ...]], ...]


Value = Words | Constant | Lookup | Apply
Node = Value | Choice
_Piece = Words | deque[str]


@functools.lru_cache(maxsize=512)
def parse(text: str) -> tuple[Node, ...]:
    nodes, closer = _block(_pieces(text), 0)
    if closer:
        raise TemplateError(f"{{{{{closer[0]}}}}} has no {{{{if}}}} before it. Remove it")
    return nodes


def _pieces(text: str) -> Iterator[_Piece]:
    """Text with its macros, and the words of each action in between."""
    start = position = 0
    trim_start = False
    while True:
        opening = text.find("{{", position)
        while opening >= 0 and text.startswith("{{{", opening):
            opening += 1
        if opening >= 0 and (macro := MACRO.match(text, opening)):
            position = macro.end()
            continue
        before = text[start:] if opening < 0 else text[start:opening]
        before = before.lstrip(_SPACE) if trim_start else before
        if opening < 0:
            yield Words(before)
            return
        action = _COMMENT.match(text, opening) or _ACTION.match(text, opening)
        if not action:
            raise TemplateError(f"{text[opening : opening + 30]!r} is not closed. End it with }}}}")
        yield Words(before.rstrip(_SPACE) if action[1] else before)
        if action.re is _ACTION:
            yield deque(_WORD.findall(action[2]))
        start = position = action.end()
        trim_start = bool(action.groups()[-1])


def _block(pieces: Iterator[_Piece], depth: int) -> tuple[tuple[Node, ...], deque[str] | None]:
    """The nodes up to the next `else` or `end`, and the words of that action."""
    nodes: list[Node] = []
    for piece in pieces:
        if isinstance(piece, Words):
            nodes.append(piece)
        elif piece and piece[0] in ("else", "end"):
            return tuple(nodes), piece
        elif piece and piece[0] == "if":
            nodes.append(_choice(piece, pieces, depth + 1))
        else:
            nodes.append(_whole(piece, depth))
    return tuple(nodes), None


def _choice(words: deque[str], pieces: Iterator[_Piece], depth: int) -> Choice:
    arms = []
    while True:
        final = not words
        if words and words.popleft() != "if":
            raise TemplateError("only if may follow else. Write {{else}} or {{else if …}}")
        condition = Constant(True) if final else _whole(words, depth)
        body, closer = _block(pieces, depth)
        arms.append((condition, body))
        if closer and list(closer) == ["end"]:
            return Choice(tuple(arms))
        if not closer or final or closer.popleft() != "else":
            raise TemplateError("an {{if}} is not closed. Close it with a plain {{end}}")
        words = closer


def _whole(words: deque[str], depth: int) -> Value:
    value = _pipeline(words, depth)
    if words:
        raise TemplateError("a ) has no ( before it. Remove it")
    return value


def _pipeline(words: deque[str], depth: int) -> Value:
    value = _command(words, (), depth)
    while words and words[0] == "|":
        words.popleft()
        depth += 1
        value = _command(words, (value,), depth)
    return value


def _command(words: deque[str], piped: tuple[Value, ...], depth: int) -> Value:
    if depth > _MAX_DEPTH:
        raise TemplateError(f"the template nests deeper than {_MAX_DEPTH} levels. Flatten it")
    function = words.popleft() if words and words[0] in _ARITY else ""
    operands = []
    while words and words[0][0] not in "|)":
        operands.append(_operand(words, depth))
    if not function:
        if len(operands) != 1 or piped:
            raise TemplateError(f"an action needs one value or a function. {_SUBSET}")
        return operands[0]
    if len(arguments := (*operands, *piped)) not in _ARITY[function]:
        takes = _ARITY[function].start
        raise TemplateError(f"{function} is given {len(arguments)} values. Give it {takes}")
    return Apply(function, arguments)


def _operand(words: deque[str], depth: int) -> Value:
    word = words.popleft()
    if word == "(":
        inner = _pipeline(words, depth + 1)
        if not words:
            raise TemplateError("a ( is not closed. Close it with )")
        keys = words.popleft()[1:]
        return Lookup(inner, _keys(keys)) if keys else inner
    if word[0] == ".":
        return Lookup(None, () if word == "." else _keys(word))
    if word[0] == "`":
        return Words(word[1:-1])
    if re.fullmatch(r'".*"|-?(?:0|[1-9][0-9]{0,17})|true|false', word):
        try:
            constant = json.loads(word, strict=False)
            str(constant).encode()  # half a surrogate pair passes the reader
        except ValueError:
            raise TemplateError(f"{word[:40]} has a bad escape. Write \\\\ for \\") from None
        return Words(constant) if isinstance(constant, str) else Constant(constant)
    if word in _ARITY:
        raise TemplateError(f"{word} is used as a value. Put it in ( ) with its arguments")
    raise TemplateError(f'"{word[:40]}" is no macro or function that remit has. {_SUBSET}')


def _keys(word: str) -> tuple[str, ...]:
    if not _FIELDS.fullmatch(word):
        raise TemplateError(f'"{word[:40]}" is not a field. Write it like .name or .name.key')
    return tuple(word[1:].split("."))
