"""`command_prefix_allowlist` on a rule that allows: paths A and B, then the trust check."""

import os
from collections.abc import Callable, Sequence
from functools import cache

from remit.policies.containment import Root
from remit.policies.shell.flags import dangerous_flags
from remit.policies.shell.lists import heads_of
from remit.policies.shell.options import basename
from remit.policies.shell.plan import Step
from remit.policies.shell.upgrade import Upgrade
from remit.policies.subject import Hit, Subject
from remit.policies.trust import Trust, Untrusted, name_of, resolve
from remit.policies.wording import entries, shown

MayRead = Callable[[str, Root], bool]


class Allowlist:
    def __init__(self, key: str, value: str, trust: Trust | None, may_read: MayRead) -> None:
        self._key, self._trust, self._may_read = key, trust, may_read
        self._entries: dict[str, list[list[str]]] = {}
        for program, *words in map(str.split, entries(value)):
            self._entries.setdefault(program, []).append(words)
        self._programs = set(map(basename, self._entries))
        self._heads = heads_of(value)

    def test(self, subject: Subject) -> Hit | None:
        # The first list that names one of the programs is tried in full, to explain the miss.
        if subject.near_miss:
            for heads in subject.heads_to_allow:
                if self._heads.isdisjoint(heads):
                    return None
        if self._key not in subject.args or self._programs.isdisjoint(subject.heads):
            return None
        try:
            return self._as_argv(subject) or self._upgraded(subject)
        except Untrusted as error:
            subject.near_miss = str(error)
            return None

    def _as_argv(self, subject: Subject) -> Hit | None:
        if subject.shell.invocation.shell or not subject.shell.commands:
            return None
        argv, *inner = subject.shell.commands
        # An entry can name a wrapper. Only path B can pin the program inside, or spell its flags.
        if (inner and self._trust) or any(map(dangerous_flags, inner)):
            return None
        # The words must match as written too. Taking quotes off is structure, and so path B's.
        as_written = self._matches(subject.shell.tokens, subject.search_path)
        if not as_written or self._fault(Step(argv, argv), subject.search_path):
            return None
        why = f"{shown(argv[0])} is on the allowlist"
        if not self._trust:
            return Hit(why)
        return Hit(why, argv=(*self._pin(argv[0]), *argv[1:]), pinned=True)

    def _upgraded(self, subject: Subject) -> Hit | None:
        upgrade = subject.upgrade
        if not isinstance(upgrade, Upgrade):
            subject.near_miss = subject.near_miss or f"no allowlist applies, because {upgrade}"
            return None
        for step in upgrade.steps:
            if fault := self._fault(step, subject.search_path):
                subject.near_miss = subject.near_miss or fault
                return None
        for path in dict.fromkeys(upgrade.inputs):
            if not subject.root.locate(path).inside or not self._may_read(path, subject.root):
                subject.near_miss = (
                    f"it takes input from {shown(path)}, which it may not freely read"
                )
                return None
        argv = upgrade.argv(self._pin, _system_bash()) if self._trust else upgrade.argv()
        return Hit("each command is on the allowlist", argv=tuple(argv), pinned=bool(self._trust))

    def _fault(self, step: Step, search_path: str) -> str:
        """Why no entry takes the command. Empty if one does."""
        words, written = step
        matches = self._matches(words, search_path)
        if skipped := len(written) - len(words):
            # An entry may spell out what is otherwise looked through: `timeout 60 make`.
            spelt = (len(entry) - skipped for entry in self._matches(written, search_path))
            matches += [words[:length] for length in spelt if length > 0]
        if not matches:
            return f"{shown(' '.join(words[:2]))} is not on the allowlist"
        flags = dangerous_flags(words)
        unspelt = flags and min((flags - dangerous_flags(entry) for entry in matches), key=len)
        if unspelt:
            return f"with {min(unspelt)}, {shown(words[0])} can write a file or run a program"
        return ""

    def _matches(self, words: Sequence[str], search_path: str) -> list[Sequence[str]]:
        """The leading words of the command, once for each entry that they equal."""
        program = words[0]
        listed = self._entries.get(program) or self._entries.get(name_of(program, search_path), [])
        return [words[: len(rest) + 1] for rest in listed if words[1 : len(rest) + 1] == rest]

    def _pin(self, word: str) -> Sequence[str]:
        assert self._trust
        found, real = self._trust.check(word)
        if not os.path.islink(found):
            return [real]
        # A venv's python and busybox go by the name that they were called by.
        return [_system_bash(), "-c", 'exec -a "$0" "$@"', found, real]


@cache
def _system_bash() -> str:
    """Not the first on the mission's `PATH`, which a workspace could supply."""
    bash = resolve("bash", os.defpath)
    return bash.found if bash else "bash"
