"""Which paths an envelope singles out for one tool, with no call in hand and no I/O."""

from typing import NamedTuple

from remit.policies.envelope import Envelope
from remit.policies.globs import Glob, escape, glob_of
from remit.policies.verdicts import Action


class _PathRule(NamedTuple):
    action: Action
    globs: tuple[Glob, ...]


class Reach:
    """A verdict that holds whatever the path singles out nothing, so it counts as ALLOW here."""

    def __init__(self, envelope: Envelope, tool: str) -> None:
        self._rules: list[_PathRule] = []
        blanket, explicit, lenient = Action[envelope.default_action.upper()], False, False
        for rule in envelope.rules:
            if not rule.applies_to("local_fs", tool):
                continue
            action = Action[rule.action.upper()]
            if not rule.when:
                blanket, explicit = action, True
                break
            lenient |= action < Action.DENY
            if all(c.key == "path" and c.op in ("glob", "eq") for c in rule.when):
                patterns = (c.value if c.op == "glob" else escape(c.value) for c in rule.when)
                self._rules.append(_PathRule(action, tuple(map(glob_of, patterns))))
        self.always_denied = explicit and blanket == Action.DENY and not lenient
        by_path = any(rule.action == Action.ALLOW for rule in self._rules)
        self.otherwise = blanket if by_path else Action.ALLOW
        """What a path gets that no rule names."""
        self._named = Glob(p for rule in self._rules for p in rule.globs[0].patterns)

    @property
    def singles_out(self) -> bool:
        return bool(self._rules)

    def by_rule(self, path: str, workspace: str) -> Action | None:
        """The action of the first rule that names `path`."""
        if self._named.matches(path, workspace):
            for action, globs in self._rules:
                if all(glob.matches(path, workspace) for glob in globs):
                    return action
        return None

    def of(self, path: str, workspace: str) -> Action:
        action = self.by_rule(path, workspace)
        return self.otherwise if action is None else action

    def of_tree(self, directory: str, workspace: str) -> Action:
        """The mildest action that anything under `directory` might get."""
        if not self.otherwise and not self._named.covers(directory, workspace):
            return Action.ALLOW
        mildest = Action.DENY
        for action, globs in self._rules:
            if all(glob.covers(directory, workspace) for glob in globs):
                return min(mildest, action)
            if action < mildest and all(glob.touches(directory, workspace) for glob in globs):
                mildest = action
        return min(mildest, self.otherwise)
