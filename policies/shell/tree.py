"""The structure of a line, as tree-sitter-bash parses it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING

from remit.policies.shell.quoting import split
from remit.policies.shell.script import Command, Script, Unreadable, Word

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_CHUNK = 256
_NOT_ASCII = re.compile("[^\x00-\x7f]")
_WORDS = {"word", "number", "string", "raw_string", "ansi_c_string", "concatenation", "$"}
_WORDS |= {"heredoc_start", "test_operator", "==", "=~", "regex", "extglob_pattern"}
_PLAIN = {"program", "list", "pipeline", "subshell", "compound_statement", "negated_command"}
_PLAIN |= {"if_statement", "elif_clause", "else_clause", "command", "redirected_statement"}
_PLAIN |= {"file_redirect", "heredoc_redirect", "herestring_redirect"}
_TEST = {"test_command", "unary_expression", "binary_expression"}
_NO_WORDS = {"comment", "file_descriptor", "heredoc_body", "heredoc_end"}
_SUBSTITUTIONS = {"command_substitution", "process_substitution", "arithmetic_expansion"}

Span = tuple[int, int]


def vouches_for(line: str, script: Script) -> bool:
    """Whether the tree holds only plain constructs, and has each command and word where bash has.

    Raises `Unreadable`.
    """
    names: list[int] = []
    words: list[Span] = []
    pending = [_parse(line)]
    while pending:
        node = pending.pop()
        kind = node.type
        if kind in _WORDS:
            words.append(node.byte_range)
        elif kind in _PLAIN:
            pending += node.children if kind == "command" else node.named_children
        elif kind in _TEST:
            names += [node.start_byte] if kind == "test_command" else []
            words += [part.byte_range for part in node.children if not part.is_named]
            pending += node.named_children
        elif kind == "command_name":
            names.append(node.start_byte)
            words.append(node.byte_range)
        elif kind not in _NO_WORDS:
            return False
    commands = script.commands
    spans = [(word.start, word.end) for command in commands for word in command.words]
    spans += [
        (redirect.target.start, redirect.target.end)
        for command in commands
        for redirect in command.redirects
        if redirect.target.text != "-"  # the tree counts the dash of `>&-` to the operator
    ]
    starts = [command.words[0].start for command in commands if command.words]
    return sorted(names) == starts and _joined(words) == _joined(spans)


def script_of(line: str) -> Script:
    """The commands at any depth, with no claim to be all that bash runs. Raises `Unreadable`."""
    script = Script()
    pending = [_parse(line)]
    while pending:
        node = pending.pop()
        children = node.named_children
        script.substitutes |= node.type in _SUBSTITUTIONS
        if node.type == "command" and line[node.start_byte] not in "$`":
            parts = (
                part for part in children if part.type == "command_name" or part.type in _WORDS
            )
            words = [_word(line[part.start_byte : part.end_byte]) for part in parts]
            script.commands.append(Command(words))
        pending += reversed(children)
    return script


@cache
def _language() -> Language:
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Language(tree_sitter_bash.language())


def _parse(line: str) -> Node:
    from tree_sitter import Parser

    # To bash any other character is a letter. As one, it keeps offsets those of the text.
    source = (line if line.isascii() else _NOT_ASCII.sub("Z", line)).encode()
    # The scanner rereads some inputs without end (15 s for 60,000 ")"), so reads are rationed.
    reads_left = 256 + 8 * len(source) // _CHUNK

    def read(offset: int, _point: object) -> bytes:
        nonlocal reads_left
        reads_left -= offset < len(source)
        return source[offset : offset + _CHUNK] if reads_left > 0 else b""

    root = Parser(_language()).parse(read).root_node
    if root.has_error or reads_left <= 0:
        raise Unreadable("it does not parse")
    return root


def _joined(spans: Iterable[Span]) -> list[Span]:
    """In order, with those that touch made one: the tree gives some words in pieces."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        joined.append((joined.pop()[0] if joined and joined[-1][1] == start else start, end))
    return joined


def _word(written: str) -> Word:
    try:
        if "$" not in written and "<(" not in written and "`" not in written:
            return Word("".join(split(written)))
    except ValueError:
        pass
    return Word("", literal=False)
