"""The conditions that look for a command anywhere in a shell call.

What only the analyzer finds never counts towards an allow, and never spares a call a deny.
"""

from collections.abc import Sequence

from remit.policies.shell.options import basename, git_globals
from remit.policies.subject import Hit, Subject, Test
from remit.policies.wording import entries, shown

_MARKERS = ("$(", "`", "<(", ">(", "$[", "${}")


def named(key: str, value: str, allows: bool) -> Test:
    """`command_blacklist` and `command_ask_always`."""
    anywhere = _anywhere(value)
    listed = set(entries(value))

    def test(subject: Subject) -> Hit | None:
        if key not in subject.args:
            return None
        if subject.first_word in listed:
            return Hit(f"it runs {shown(subject.first_word)}")
        return None if allows else anywhere(subject)

    return test


def prefixed(key: str, value: str, whole: Test) -> Test:
    """`command_prefix_allowlist` on a rule that asks or denies, where one command is enough."""
    anywhere = _anywhere(value)

    def test(subject: Subject) -> Hit | None:
        hit = anywhere(subject) if key in subject.args else None
        if not hit:
            return None
        near_miss = subject.near_miss
        surely, subject.near_miss = whole(subject), near_miss
        return Hit(hit.why, tightens_only=not surely)

    return test


def substitution(key: str, allows: bool) -> Test:
    def test(subject: Subject) -> Hit | None:
        if key not in subject.args:
            return None
        for text in (text for name in subject.args for text in subject.texts(name)):
            for marker in _MARKERS:
                if marker in text:
                    return Hit(f"it holds {marker}, which can start a substitution")
        if not allows and subject.shell.findings.substitutes:
            return Hit("it holds a substitution", tightens_only=True)
        return None

    return test


def _anywhere(value: str) -> Test:
    listed: dict[str, list[list[str]]] = {}
    for program, *words in map(str.split, entries(value)):
        listed.setdefault(basename(program), []).append(words)
    programs = set(listed)

    def test(subject: Subject) -> Hit | None:
        if programs.isdisjoint(subject.programs):
            return None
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
