"""The conditions that look for a command anywhere in a shell call.

What only the analyzer finds never counts towards an allow, and never spares a call a deny.
"""

import re
from collections.abc import Sequence
from itertools import takewhile

from remit.policies.shell.options import after_globals, basename, family
from remit.policies.subject import Hit, Subject, Test
from remit.policies.wording import as_text, entries, shown

_MARKERS = ("$(", "`", "<(", ">(", "$[", "${}")
_CLUSTER = re.compile("-[A-Za-z]{1,4}")


def named(key: str, value: str, allows: bool) -> Test:
    """`command_blacklist` and `command_ask_always`."""
    listed, heads, anywhere = set(entries(value)), _heads_to_find(value), _anywhere(value)

    def test(subject: Subject) -> Hit | None:
        if key not in subject.args or heads.isdisjoint(subject.heads):
            return None
        first = basename("".join(subject.shell.tokens[:1]))
        if first in listed:
            return Hit(f"it runs {shown(first)}")
        return None if allows else anywhere(subject)

    return test


def prefixed(key: str, value: str, whole: Test) -> Test:
    """`command_prefix_allowlist` on a rule that asks or denies, where one command is enough."""
    heads, anywhere = _heads_to_find(value), _anywhere(value)

    def test(subject: Subject) -> Hit | None:
        if key not in subject.args or heads.isdisjoint(subject.heads):
            return None
        if not (hit := anywhere(subject)):
            return None
        near_miss = subject.near_miss
        surely, subject.near_miss = whole(subject), near_miss
        return Hit(hit.why, tightens_only=not surely)

    return test


def substitution(key: str, allows: bool) -> Test:
    def test(subject: Subject) -> Hit | None:
        if key not in subject.args:
            return None
        text = " ".join(map(as_text, subject.args.values()))
        for marker in _MARKERS:
            if marker in text:
                return Hit(f"it holds {marker}, which can start a substitution")
        if not allows and subject.shell.findings.substitutes:
            return Hit("it holds a substitution", tightens_only=True)
        return None

    return test


def heads_of(value: str) -> set[str]:
    """The first two words of each entry, as `Subject.heads` has them."""
    split = map(str.split, entries(value))
    return {" ".join([basename(program), *words[:1]]) for program, *words in split}


def _heads_to_find(value: str) -> set[str]:
    """An entry's flag may stand anywhere, so it is no part of the head."""
    return {head.partition(" -")[0] for head in heads_of(value)}


def _anywhere(value: str) -> Test:
    listed: dict[str, list[list[str]]] = {}
    for program, *words in map(str.split, entries(value)):
        listed.setdefault(basename(program), []).append(words)

    def test(subject: Subject) -> Hit | None:
        for words in (subject.shell.tokens, *subject.shell.commands):
            program = basename(words[0]) if words else ""
            for name in (program, *family(program)):
                for rest in listed.get(name, ()):
                    if _is_meant(program, words, rest):
                        return Hit(f"it runs {shown(' '.join([name, *rest]))}", tightens_only=True)
        return None

    return test


def _is_meant(program: str, words: Sequence[str], entry: list[str]) -> bool:
    """An entry's leading words are the first operands. From its first flag on, order is free."""
    if words[1 : len(entry) + 1] == entry:
        return True
    given = after_globals(program, words)
    leading = list(takewhile(lambda word: not word.startswith("-"), entry))
    if [word for word in given if not word.startswith("-")][: len(leading)] != leading:
        return False
    return all(_is_among(wanted, given) for wanted in entry[len(leading) :])


def _is_among(wanted: str, given: Sequence[str]) -> bool:
    if not wanted.startswith("-") or wanted == "--":
        return wanted in given
    flags = list(takewhile("--".__ne__, given))
    if wanted in flags:
        return True
    if wanted.startswith("--"):
        return any(flag.startswith(f"{wanted}=") for flag in flags)
    letters = "".join(filter(_CLUSTER.fullmatch, flags))
    return bool(_CLUSTER.fullmatch(wanted)) and set(wanted) <= set(letters)
