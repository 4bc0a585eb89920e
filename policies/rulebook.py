"""One envelope, compiled: finds the rule that decides a call."""

from functools import cached_property, lru_cache
from typing import NamedTuple

from remit.policies import conditions
from remit.policies.approvers import Need, need_of, together
from remit.policies.containment import Root
from remit.policies.envelope import Condition, Envelope, Rule
from remit.policies.reach import Reach
from remit.policies.shell import lists
from remit.policies.shell.allowlist import Allowlist
from remit.policies.subject import Hit, Subject, Test
from remit.policies.trust import Trust
from remit.policies.verdicts import Action, Call, Verdict

_ALWAYS = Hit("")
_VERBS = {Action.ALLOW: "allows", Action.APPROVE: "asks before", Action.DENY: "denies"}


class Ruling(NamedTuple):
    verdict: Verdict
    pinned: bool = False
    """The verdict's argv names its programs by their checked paths."""

    def needing(self, *needs: tuple[Need, ...]) -> "Ruling":
        if not any(needs):
            return self
        update = {"needs": together(self.verdict.needs, *needs)}
        return self._replace(verdict=self.verdict.model_copy(update=update))


class _Compiled(NamedTuple):
    name: str
    rule: Rule
    first: Test
    others: tuple[Test, ...]


class Rulebook:
    def __init__(self, name: str, envelope: Envelope, search_path: str) -> None:
        self.name, self._envelope = name, envelope
        trusted = envelope.trusted_binaries
        self._trust = Trust(trusted, search_path) if trusted.dirs or trusted.hashes else None
        self._rules_for = lru_cache(maxsize=256)(self._compile)
        self._default = Rule(action=envelope.default_action)
        self.needs = {
            f"rules[{index}]": (need_of(name, f"rules[{index}]", rule, envelope.approvers),)
            for index, rule in enumerate(envelope.rules)
            if rule.approvers is not None
        }

    @cached_property
    def reads(self) -> Reach:
        return Reach(self._envelope, "read_file")

    @cached_property
    def writes(self) -> Reach:
        return Reach(self._envelope, "write_file")

    def rule_on(self, subject: Subject) -> Ruling:
        subject.near_miss = ""
        # An ask that only the analyzer raised is held back, in case the call is denied without it.
        held: Ruling | None = None
        for name, rule, first, others in self._rules_for(subject.call.toolset, subject.call.tool):
            if not (hit := first(subject)):
                continue
            hits = [hit, *filter(None, (test(subject) for test in others))]
            if len(hits) <= len(others):
                continue
            if rule.action == "approve" and any(hit.tightens_only for hit in hits):
                held = held or self._ruling(subject, name, rule, hits)
                held = held.needing(self.needs.get(name, ()))
            elif held and rule.action != "deny":
                return held.needing(self.needs.get(name, ()))
            else:
                return self._ruling(subject, name, rule, hits)
        if held and self._default.action != "deny":
            return held
        return self._ruling(subject, "default_action", self._default, [])

    def on_reading(self, path: str, root: Root) -> Verdict:
        call = Call(toolset="local_fs", tool="read_file", args={"path": path})
        return self.rule_on(Subject(call, root)).verdict

    def _ruling(self, subject: Subject, name: str, rule: Rule, hits: list[Hit]) -> Ruling:
        action = Action[rule.action.upper()]
        causes = [hit.why for hit in hits if hit.why]
        if action and subject.near_miss:
            causes.append(subject.near_miss)
        reason = f'Envelope "{self.name}" {_VERBS[action]} {subject.call.name[:200]}'
        reason += "" if hits else " by default"
        reason += f": {'; '.join(causes)}." if causes else "."
        runs = next((hit for hit in hits if hit.argv), _ALWAYS)
        verdict = Verdict(
            action=action,
            envelope=self.name,
            rule=name,
            reason=f"{reason} {rule.reason}".rstrip(),
            timeout_s=rule.timeout_s if action == Action.APPROVE else 0,
            argv=runs.argv,
            needs=self.needs.get(name, ()),
        )
        return Ruling(verdict, runs.pinned)

    def _compile(self, toolset: str, tool: str) -> list[_Compiled]:
        compiled = []
        for index, rule in enumerate(self._envelope.rules):
            if rule.applies_to(toolset, tool):
                first, *others = [self._test(c, rule) for c in rule.when] or [lambda _: _ALWAYS]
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
                whole = Allowlist(key, value, self._trust if allows else None, self._may_read).test
                return whole if allows else lists.prefixed(key, value, whole)

    def _may_read(self, path: str, root: Root) -> bool:
        verdict = self.on_reading(path, root)
        # An envelope that says nothing of reads allows `cat x`, and `cat < x` is no different.
        silent = verdict.rule == "default_action" and not self.reads.otherwise
        return verdict.action <= (Action.APPROVE if silent else Action.ALLOW)
