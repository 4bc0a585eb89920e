"""Approving a kind of call for the rest of a mission."""

from remit.policies.containment import Root
from remit.policies.frozen import Frozen
from remit.policies.judge import Judge
from remit.policies.shell.kinds import kind_of
from remit.policies.shell.plan import Step
from remit.policies.subject import Subject
from remit.policies.verdicts import Action, Call, Verdict
from remit.policies.wording import shown

_MOST_TARGETS = 8
_LONGEST_TARGET = 120
_RUNNING = "running {}, with those options and the same network access as the approved command"
# A grant lends its network to the whole line, so only these may ride along: they cannot use it.
_INERT = {"cd", "ls", "pwd", "echo", "true", "cat", "head", "tail", "wc"}


class Scope(Frozen):
    tool: str
    """`toolset.tool`."""
    rules: tuple[str, ...]
    """The rules that asked, each as `envelope:rule`."""
    targets: tuple[str, ...] = ()
    """Commands, a host or secret files. With none, any call that names no secret."""
    text: str
    """The scope as a person reads it."""


def scope_of(call: Call, verdict: Verdict, root: Root, judge: Judge | None = None) -> Scope | None:
    """The kind of call that this ask is about, or None if it can only be approved by itself.

    With `judge`, it leaves out the plain commands that need no ask, such as `ls`.
    """
    if verdict.action != Action.APPROVE:
        return None
    subject = Subject(call, root)
    if call.toolset == "local_shell":
        targets, wording = None if verdict.secret else _commands(subject, judge), _RUNNING
    elif call.toolset == "native-web":
        targets, wording = [host or "" for host in subject.hosts("url")] or None, "to {}"
    elif verdict.secret:
        targets, wording = [path.resolved for path in subject.paths("path")] or None, "on {}"
    elif subject.paths("path"):
        targets, wording = [], "on any path that the same rule asks about, secrets excepted"
    else:
        targets, wording = [], "with any arguments that the same rule asks about"
    if targets is None or not all(0 < len(target) <= _LONGEST_TARGET for target in targets):
        return None
    targets = sorted(set(targets))
    if len(targets) > _MOST_TARGETS:
        return None
    return Scope(
        tool=call.name,
        rules=tuple(sorted({f"{verdict.envelope}:{verdict.rule}", *verdict.also_asking})),
        targets=tuple(targets),
        text=f"{call.name} {wording.format(', '.join(map(shown, targets)))}",
    )


def covers(
    scope: Scope, call: Call, verdict: Verdict, root: Root, judge: Judge | None = None
) -> bool:
    """Whether the grant answers this ask. It never answers a deny."""
    asked = scope_of(call, verdict, root, judge) if call.name == scope.tool else None
    return (
        asked is not None
        and set(asked.rules) <= set(scope.rules)
        and set(asked.targets) <= set(scope.targets)
        and bool(asked.targets) == bool(scope.targets)
    )


def _commands(subject: Subject, judge: Judge | None) -> list[str] | None:
    upgrade = subject.upgrade
    if isinstance(upgrade, str) or len(upgrade.steps) < len(subject.shell.commands):
        return None  # not upgradable, or wrapped in `timeout` or a shell
    if not all(subject.root.locate(path).inside for path in upgrade.inputs):
        return None
    asking = [step for step in upgrade.steps if not (judge and _is_free(step, subject, judge))]
    kinds = [kind_of(step.words) for step in asking or upgrade.steps]
    return None if None in kinds else list(filter(None, kinds))


def _is_free(step: Step, subject: Subject, judge: Judge) -> bool:
    program, *rest = step.written
    args = subject.call.args | {"command": program, "args": rest, "shell": False}
    alone = subject.call.model_copy(update={"args": args})
    return program in _INERT and judge.judge(alone, subject.root).action == Action.ALLOW
