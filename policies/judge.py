"""Judges calls under a stack of envelopes. The strictest verdict wins."""

import copy
from collections.abc import Collection, Sequence
from functools import cached_property

from remit.policies.approvers import Need, together
from remit.policies.containment import Root
from remit.policies.envelope import Envelope
from remit.policies.guards import Guards
from remit.policies.reach import Reach
from remit.policies.rulebook import Rulebook, Ruling
from remit.policies.subject import Subject
from remit.policies.verdicts import Action, Call, Verdict
from remit.policies.withheld import heed_secrets


class Judge:
    """Compiled once and reused. An empty stack is `--auto`, which allows every call."""

    def __init__(
        self, envelopes: Sequence[tuple[str, Envelope]], search_path: str, workspace: str = ""
    ) -> None:
        """With `workspace`, the methods that take a bare path also honour absolute patterns
        that point into it."""
        self._books = [Rulebook(name, envelope, search_path) for name, envelope in envelopes]
        self._search_path, self._workspace = search_path, workspace
        self.hosts = tuple(envelope.network.hosts for _, envelope in envelopes)
        """Each envelope's `network.hosts`. A host must be in every one."""
        self._guards = [Guards(name, envelope) for name, envelope in envelopes]
        self.guarded = together(*(guards.needs.values() for guards in self._guards))
        """The approvers that rules on files name."""
        self._narrowed: dict[frozenset[Need], Judge] = {frozenset(): self}

    def judge(self, call: Call, root: Root) -> Verdict:
        if not self._books:
            return _allowed("auto", "The mission runs with --auto, so no envelope applies.")
        if call.toolset == "mission" and call.tool != "mission_start":
            return _allowed("ungated", "Of the mission tools, only mission_start is gated.")
        subject = Subject(call, root, self._search_path)
        return _strictest([heed_secrets(b.rule_on(subject), b, subject) for b in self._books])

    def approved_by(self, needs: Collection[Need]) -> "Judge":
        """It gives the same verdicts, but withholds and walls what other approvers guard."""
        unmet = frozenset(n for n in self.guarded if not any(met.implies(n) for met in needs))
        if not (judge := self._narrowed.get(unmet)):
            judge = self._narrowed[unmet] = copy.copy(self)
            judge._reaches = [guards.reaches(unmet) for guards in self._guards]
        return judge

    def needs_of_reading(self, paths: Collection[str] | None) -> tuple[Need, ...]:
        return together(*(guards.on_reading(paths, self._workspace) for guards in self._guards))

    def needs_of_every_file(self, call: Call) -> tuple[Need, ...]:
        return together(*(guards.on_every_file(call) for guards in self._guards))

    @cached_property
    def _reaches(self) -> list[tuple[Reach, Reach]]:
        """Each envelope's, of reading and of writing."""
        return [(book.reads, book.writes) for book in self._books]

    def withheld(self, path: str) -> Action:
        """What searches, git tools and the sandbox must leave out. `path` is resolved."""
        action = Action.ALLOW
        for reads, _ in self._reaches:
            action = max(action, reads.of(path, self._workspace))
        return action

    def withheld_tree(self, directory: str) -> Action:
        """Everything under `directory` is withheld at least this strictly."""
        actions = (reads.of_tree(directory, self._workspace) for reads, _ in self._reaches)
        return max(actions, default=Action.ALLOW)

    def walled(self, path: str) -> bool:
        """Whether a write to `path` is denied because of its path."""
        return any(writes.of(path, self._workspace) == Action.DENY for _, writes in self._reaches)

    def walled_tree(self, directory: str) -> bool:
        actions = (writes.of_tree(directory, self._workspace) for _, writes in self._reaches)
        return Action.DENY in actions

    @property
    def read_only(self) -> bool:
        """Whether a rule denies `write_file` whatever the path."""
        return any(book.writes.always_denied for book in self._books)


def _allowed(rule: str, reason: str) -> Verdict:
    return Verdict(action=Action.ALLOW, envelope="", rule=rule, reason=reason)


def _strictest(rulings: list[Ruling]) -> Verdict:
    if len(rulings) == 1:
        return rulings[0].verdict
    winner = max(rulings, key=_strictness).verdict
    if needs := together(*(verdict.needs for verdict, _ in rulings)):
        winner = winner.model_copy(update={"needs": needs})
    if winner.action != Action.APPROVE:
        return winner
    asks = [verdict for verdict, _ in rulings if verdict.action == Action.APPROVE]
    others = tuple(f"{ask.envelope}:{ask.rule}" for ask in asks if ask is not winner)
    secret = any(verdict.secret for verdict, _ in rulings)
    return winner.model_copy(update={"also_asking": others, "secret": secret})


def _strictness(ruling: Ruling) -> tuple[Action, bool, int, bool, bool]:
    """Among asks the shortest wait wins, and among allows the one that says most of what runs."""
    verdict = ruling.verdict
    timeout = verdict.timeout_s
    wait = -timeout if timeout > 0 else timeout
    return verdict.action, timeout > 0, wait, ruling.pinned, verdict.argv is not None
