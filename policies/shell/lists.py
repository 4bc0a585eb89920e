"""The four conditions on a shell call."""

from collections.abc import Callable

from remit.policies.containment import Root
from remit.policies.subject import Hit, Subject, Test, entries, shown
from remit.policies.trust import Trust

_MARKERS = ("$(", "`", "<(", ">(", "$[", "${}")


def named(key: str, value: str, allows: bool) -> Test:
    listed = set(entries(value))

    def test(subject: Subject) -> Hit | None:
        name = "".join(subject.shell.tokens(1)).rpartition("/")[2]
        return Hit(f"it runs {shown(name)}") if key in subject.args and name in listed else None

    return test


def substitution(key: str, allows: bool) -> Test:
    def test(subject: Subject) -> Hit | None:
        texts = (text for name in subject.args for text in subject.texts(name))
        found = key in subject.args and any(mark in text for text in texts for mark in _MARKERS)
        return Hit("it holds a substitution") if found else None

    return test


def prefixes(
    key: str, value: str, allows: bool, trust: Trust, may_read: Callable[[str, Root], bool]
) -> Test:
    """Until the analyzer can vouch for a line, only asks and denies match."""
    listed = [entry.split() for entry in entries(value)]

    def test(subject: Subject) -> Hit | None:
        found = key in subject.args and any(subject.shell.tokens(len(e)) == e for e in listed)
        return Hit("it starts with a listed command") if found and not allows else None

    return test
