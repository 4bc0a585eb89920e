"""A declared agent's envelope: its posture's, with what `[policy]` adds."""

from itertools import takewhile
from typing import Any

from remit.definitions.declared.declaration import Declaration
from remit.definitions.declared.settings import POSTURES, Layer, Policy, Posture
from remit.definitions.envelopes import Envelopes, NamedEnvelope
from remit.definitions.places import Tier
from remit.policies.compute import USUAL_ANSWERS, USUAL_APPROVALS, USUAL_TURNS
from remit.policies.envelope import Attention, Envelope, Rule
from remit.policies.problems import Problem, suggest
from remit.policies.tables.compiler import compile_table, standing_rule
from remit.policies.tables.form import EnvelopeTable, merge

_MODES = {
    **dict.fromkeys(("acceptedits", "auto"), "auto_edit"),
    **dict.fromkeys(("plan", "dontask"), "read_only"),
    **dict.fromkeys(("default", "manual"), "ask_always"),
}
_LOOSER = "ignored: a workspace can only tighten. Set it in the agents.toml of remit's home."
_STRICTNESS = (None, "allow", "approve", "deny").index
# What a count of 0 stands for. Any other cap of 0 is no cap.
_WHEN_ZERO = {
    "max_turns": USUAL_TURNS,
    "max_agent_answers": USUAL_ANSWERS,
    "max_agent_approvals": USUAL_APPROVALS,
}


def stated_posture(declaration: Declaration, policy: Policy, problems: list[Problem]) -> str:
    """Blank if the file states none."""
    fields, _, document = declaration
    known = [*POSTURES, *policy.postures]
    if fields.posture and fields.posture not in known:
        message = f'unknown posture "{fields.posture}".{suggest(fields.posture, known)}'
        problems.append(document.problem(("posture",), message))
        return "read_only"
    mode = "".join(filter(str.isalpha, fields.permission_mode.lower()))
    if mode and mode not in _MODES and not fields.posture:
        message = "unknown mode, read as ask_always. Use plan, dontAsk, default or acceptEdits."
        problems.append(document.problem(("permissionMode",), message, warning=True))
    return fields.posture or _MODES.get(mode, "")


def posture_envelope(posture: str, policy: Policy, shelf: Envelopes) -> Envelope:
    """The posture's envelope, filled in by the `policy` that the user's own files settle on."""
    tables = shelf.layers(Tier.HOME)
    if named := shelf.find(posture, Tier.HOME):
        envelope = named.envelope
        if posture in shelf.files[Tier.HOME]:
            states_default = "default_action" in envelope.model_fields_set
        else:
            states_default = tables.table(posture).default_action is not None
    else:
        envelope = compile_table(_laid_over(tables.table("ask_always"), policy.postures[posture]))
        states_default = False
    default = envelope.default_action if states_default else None
    # A standing allow beats the posture's grants, but not the guards that lead its rules.
    guards = tuple(takewhile(lambda rule: rule.when and rule.action != "allow", envelope.rules))
    allowed = (standing_rule(rule, "allow") for rule in policy.always_allow)
    unset = {key: value for key, value in policy.compute if not getattr(envelope.compute, key)}
    update: dict[str, Any] = {
        "default_action": max(default, policy.default_action, key=_STRICTNESS) or "approve",
        "rules": (*guards, *allowed, *envelope.rules[len(guards) :]),
        "compute": envelope.compute.model_copy(update=unset),
    }
    if dict(envelope.attention) == dict(Attention()):
        update["attention"] = envelope.attention.model_copy(update=dict(policy.attention))
    return envelope.model_copy(update=update)


def bind(envelope: Envelope, layers: list[Layer], problems: list[Problem]) -> Envelope:
    """With every standing deny first, and a workspace's `[policy]` wherever it is tighter."""
    denied: list[Rule] = []
    for layer in layers:
        denied += (standing_rule(rule, "deny") for rule in layer.section.policy.always_deny)
        if layer.tier == Tier.WORKSPACE:
            envelope = _tighten(envelope, layer, problems)
    return envelope.model_copy(update={"rules": (*denied, *envelope.rules)})


def renamed(named: NamedEnvelope, envelope: Envelope) -> NamedEnvelope:
    """`named` itself, with its file's own digest, unless `envelope` differs from it."""
    if envelope == named.envelope:
        return named
    return NamedEnvelope.compiled(named.name, named.source, envelope)


def _laid_over(base: EnvelopeTable, posture: Posture) -> EnvelopeTable:
    """It keeps the quarantine and the wall, but no exception to an axis that it denies."""
    files: dict[str, Any] = {"read": posture.local_fs_read, "write": posture.local_fs_write}
    for name, axis in base.files:
        if axis and files[name] == "deny":
            # Denied rather than dropped, so that they still guard against a standing allow.
            paths = axis.deny_paths + axis.approve_paths
            files[name] = {"grant": "deny", "deny_paths": paths, "approve_paths": ()}
    shell: dict[str, Any] = {"grant": posture.local_shell}
    if posture.local_shell == "deny":
        shell |= {"substitution": "off", "prefix_allowlist": (), "ask_always": ()}
    table = EnvelopeTable.model_validate({"files": files, "shell": shell})
    return merge(base, table, whole_axes=False)


def _tighten(envelope: Envelope, layer: Layer, problems: list[Problem]) -> Envelope:
    policy = layer.section.policy

    def report(*keys: str, message: str = _LOOSER) -> None:
        place = (*layer.place, "policy", *keys)
        problems.append(layer.document.problem(place, message, warning=message == _LOOSER))

    default = max(envelope.default_action, policy.default_action, key=_STRICTNESS)
    if policy.default_action not in (None, default):
        report("default_action")
    if policy.always_allow:
        report("always_allow")
    update: dict[str, Any] = {"default_action": default}
    for table in ("compute", "attention"):
        held, stated, tighter = getattr(envelope, table), getattr(policy, table), {}
        for key in sorted(stated.model_fields_set):
            asked = getattr(stated, key)
            tighter[key] = _tighter(key, getattr(held, key), asked)
            if asked and tighter[key] == ():
                # An empty list would allow everything.
                report(table, key, message="remit's home allows none of these. Name one it does.")
            elif tighter[key] != asked and (asked or getattr(held, key)):
                report(table, key)
        update[table] = held.model_copy(update=tighter)
    return envelope.model_copy(update=update)


def _tighter(key: str, held: Any, asked: Any) -> Any:
    if isinstance(held, bool):
        return held and asked
    if isinstance(held, str):
        return held if asked == "pause_ask" else asked
    if isinstance(held, tuple):
        return tuple(name for name in asked if name in held) if held and asked else held or asked
    if key == "max_turns" and not asked:
        return held  # without it, a higher cap elsewhere in the stack would hold
    return min(asked, held, key=lambda cap: cap or _WHEN_ZERO.get(key, float("inf")))
