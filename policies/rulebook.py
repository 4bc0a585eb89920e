"""One envelope, compiled: finds the rule that decides a call."""

from functools import cached_property, lru_cache
from typing import NamedTuple

from remit.policies import conditions
from remit.policies.containment import Root
from remit.policies.envelope import Condition, Envelope, Rule
from remit.policies.reach import Reach
from remit.policies.shell import lists
from remit.policies.subject import Hit, Subject, Test
from remit.policies.trust import Trust
from remit.policies.verdicts import Action, Call, Verdict

_VERBS = {Action.ALLOW: "allows", Action.APPROVE: "asks before", Action.DENY: "denies"}


class Ruling(NamedTuple):
    verdict: Verdict
    pinned: bool = False


class _Compiled(NamedTuple):
    name: str
    rule: Rule
    first: Test
    others: tuple[Test, ...]


class Rulebook:
    def __init__(self, name: str, envelope: Envelope, search_path: str) -> None:
        self.name, self.envelope = name, envelope
        self._trust = Trust(envelope.trusted_binaries, search_path)
        self._rules_for = lru_cache(maxsize=256)(self._compile)

    @cached_property
    def reads(self) -> Reach:
        return Reach(self.envelope, "read_file")

    @cached_property
    def writes(self) -> Reach:
        return Reach(self.envelope, "write_file")

    def rule_on(self, subject: Subject) -> Ruling:
        subject.near_miss = ""
        held: Ruling | None = None
        for name, rule, first, others in self._rules_for(subject.call.toolset, subject.call.tool):
            if not (hit := first(subject)):
                continue
            hits = [hit, *filter(None, (test(subject) for test in others))]
            if len(hits) <= len(others):
                continue
            if held and rule.action != "deny" and any(hit.tightens_only for hit in hits):
                continue
            if rule.action == "approve" and any(hit.tightens_only for hit in hits):
                held = self._ruling(subject, name, rule, hits)
            else:
                return (
                    held
                    if held and rule.action != "deny"
                    else self._ruling(subject, name, rule, hits)
                )
        default = self.envelope.default_action
        if held and default != "deny":
            return held
        return self._ruling(subject, "default_action", Rule(action=default), [])

    def on_reading(self, path: str, root: Root) -> Verdict:
        call = Call(toolset="local_fs", tool="read_file", args={"path": path})
        return self.rule_on(Subject(call, root)).verdict

    def _ruling(self, subject: Subject, name: str, rule: Rule, hits: list[Hit]) -> Ruling:
        action = Action[rule.action.upper()]
        causes = [hit.why for hit in hits if hit.why]
        if action and subject.near_miss and not (causes and action == Action.DENY):
            causes.append(subject.near_miss)
        reason = f'Envelope "{self.name}" {_VERBS[action]} {subject.call.name[:200]}'
        if not hits:
            reason += " by default"
        reason += f": {'; '.join(causes)}." if causes else "."
        runs = next((hit for hit in hits if hit.argv), Hit(""))
        verdict = Verdict(
            action=action,
            envelope=self.name,
            rule=name,
            reason=f"{reason} {rule.reason}".rstrip(),
            timeout_s=rule.timeout_s if action == Action.APPROVE else 0,
            argv=runs.argv,
        )
        return Ruling(verdict, runs.pinned)

    def _compile(self, toolset: str, tool: str) -> list[_Compiled]:
        compiled = []
        for index, rule in enumerate(self.envelope.rules):
            if rule.applies_to(toolset, tool):
                first, *others = [self._test(c, rule) for c in rule.when] or [lambda _: Hit("")]
                compiled.append(_Compiled(f"rules[{index}]", rule, first, tuple(others)))
        return compiled

    def _test(self, condition: Condition, rule: Rule) -> Test:
        key, value, allows = condition.key, condition.value, rule.action == "allow"
        match condition.op:
            case "eq":
                return conditions.equals(key, value, allows)
            case "glob":
                return conditions.glob(key, value, allows)
            case "host":
                return conditions.host(key, value, allows)
            case "command_blacklist" | "command_ask_always":
                return lists.named(key, value, allows)
            case "no_command_substitution":
                return lists.substitution(key, allows)
            case "command_prefix_allowlist":
                return lists.prefixes(key, value, allows, self._trust, self._may_read)

    def _may_read(self, path: str, root: Root) -> bool:
        return self.on_reading(path, root).action == Action.ALLOW
