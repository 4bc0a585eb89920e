"""What becomes of envelopes in a write run."""

from collections.abc import Collection, Iterator
from pathlib import Path

from remit.definitions.envelopes import SHIPPED, NamedEnvelope
from remit.policies.envelope import Attention, Condition, Envelope, Rule
from remit.policies.globs import escape, expand

_EDITS = ("write_file", "edit_file", "sed")
_GIT_CHANGES = ("git_add", "git_commit", "git_checkout_branch", "git_restore")
_OFFLINE = "A write run reaches no host."
_READ_ONLY = "In a write run git's own files are read-only. Leave your changes uncommitted."
_IN_GIT = (Condition(key="path", op="glob", value=".git/**"),)

BOUNDS = NamedEnvelope.compiled(
    "write-run",
    SHIPPED,
    Envelope(
        default_action="allow",
        rules=(
            Rule(tools="native-web", action="deny", reason=_OFFLINE),
            *(
                Rule(tools="native-git", tool=t, action="deny", reason=_READ_ONLY)
                for t in _GIT_CHANGES
            ),
            *(
                Rule(tools="local_fs", tool=tool, action="deny", when=_IN_GIT, reason=_READ_ONLY)
                for tool in _EDITS
            ),
        ),
        # Who may answer is left to the other envelopes.
        attention=Attention.model_validate(
            {"allowAgentAnswers": True, "maxAgentAnswers": 1000}
            | {"allowAgentApprovals": True, "maxAgentApprovals": 1000}
        ),
    ),
)
"""Stacked on every write run, whichever envelope it is given."""


def allowing_edits(named: NamedEnvelope) -> NamedEnvelope:
    """It allows the edits that it would ask about whatever their path. All else stays."""
    rules = list(named.envelope.rules)
    for tool in _EDITS:
        blankets = (n for n, r in enumerate(rules) if r.applies_to("local_fs", tool) and not r.when)
        at = next(blankets, len(rules))
        if (rules[at].action if at < len(rules) else named.envelope.default_action) == "approve":
            rules.insert(at, Rule(tools="local_fs", tool=tool, action="allow"))
    return _with(named, rules, f"{named.name}+edits")


def in_worktree(named: NamedEnvelope, top: Path, origins: Collection[Path]) -> NamedEnvelope:
    """What it keeps from an agent in the checkout at `top`, it keeps in a worktree of it too.

    Its relative patterns may have been written for any of the directories `origins`.
    """
    inner = sorted(f"{origin.relative_to(top)}/" for origin in origins if origin != top)
    rules = []
    for rule in named.envelope.rules:
        rules.append(rule)
        for n, condition in enumerate(rule.when):
            for value in _moved(condition, f"{top}/", inner * (rule.action != "allow")):
                when = list(rule.when)
                when[n] = Condition(key="path", op="glob", value=value)
                rules.append(rule.model_copy(update={"when": tuple(when), "examples": None}))
    return _with(named, rules, named.name)


def _moved(condition: Condition, top: str, inner: list[str]) -> Iterator[str]:
    if condition.key != "path" or condition.op not in ("glob", "eq"):
        return
    for pattern in expand(condition.value) if condition.op == "glob" else [escape(condition.value)]:
        if pattern.startswith(escape(top)):
            yield pattern.removeprefix(escape(top))
        elif not pattern.startswith(("/", "**")):
            yield from (escape(folder) + pattern.removeprefix("./") for folder in inner)


def _with(named: NamedEnvelope, rules: list[Rule], name: str) -> NamedEnvelope:
    if len(rules) == len(named.envelope.rules):
        return named
    envelope = named.envelope.model_copy(update={"rules": tuple(rules)})
    return NamedEnvelope.compiled(name, named.source, envelope)
