"""The conditions that look for a command anywhere in a shell call.

What only the analyzer finds never counts towards an allow, and never spares a call a deny.
"""

from collections.abc import Sequence

from remit.policies.shell.options import basename, git_globals
from remit.policies.subject import Hit, Subject, Test
from remit.policies.wording import as_text, entries, shown

_MARKERS = ("$(", "`", "<(", ">(", "$[", "${}")


def named(key: str, value: str, allows: bool) -> Test:
    """`command_blacklist` and `command_ask_always`."""
    listed, heads, anywhere = set(entries(value)), heads_of(value), _anywhere(value)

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
    heads, anywhere = heads_of(value), _anywhere(value)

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


def _anywhere(value: str) -> Test:
    listed: dict[str, list[list[str]]] = {}
    for program, *words in map(str.split, entries(value)):
        listed.setdefault(basename(program), []).append(words)

    def test(subject: Subject) -> Hit | None:
        for words in (subject.shell.tokens, *subject.shell.commands):
            program = basename(words[0]) if words else ""
            for rest in listed.get(program, ()):
                if _starts_with(program, words, rest):
                    return Hit(f"it runs {shown(' '.join([program, *rest]))}", tightens_only=True)
        return None

    return test


def _starts_with(program: str, words: Sequence[str], rest: list[str]) -> bool:
    starts = (1, git_globals(words).end) if program == "git" else (1,)
    return any(words[start : start + len(rest)] == rest for start in starts)
