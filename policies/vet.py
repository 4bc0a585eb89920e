"""Finds what is wrong with an envelope, and what loads but cannot be what its author meant."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import ValidationError

from remit.policies.approvers import namesakes
from remit.policies.containment import Root
from remit.policies.documents import Document, Place
from remit.policies.envelope import LONGEST_TIMEOUT_S, Envelope, Rule, TrustedBinaries
from remit.policies.judge import Judge
from remit.policies.problems import Invalid, Problem
from remit.policies.shadows import shadows
from remit.policies.slips import slips_in
from remit.policies.tables.compiler import placed_rules
from remit.policies.tables.layers import Layers, tables_in
from remit.policies.tables.losses import losses
from remit.policies.trust import digest
from remit.policies.wording import shown

_NO_WORKSPACE = "/nonexistent/workspace"


class Finding(NamedTuple):
    place: Place
    message: str
    warning: bool = False


def vet_envelope(document: Document) -> list[Problem]:
    """Every error and warning of a JSON envelope, in the order of the file."""
    try:
        envelope = document.parse(Envelope)
    except Invalid as invalid:
        problems = list(invalid.problems)
        findings = list(_in_broken(document.data))
    else:
        problems = []
        rules = [(("rules", index), rule) for index, rule in enumerate(envelope.rules)]
        findings = list(_in_envelope(envelope, rules))
    problems += (document.problem(*finding) for finding in findings)
    return sorted(problems, key=lambda problem: problem.line)


def vet_tables(document: Document, below: Layers, may_amend: bool = False) -> list[Problem]:
    """The same for the `[envelopes.*]` tables of a TOML file, as `below.with_file` reads them."""
    try:
        layers = below.with_file(document, may_amend)
    except Invalid as invalid:
        return list(invalid.problems)
    problems: list[Problem] = []
    for name, written in tables_in(document).items():
        table = layers.table(name)
        findings = list(_in_envelope(layers[name], list(placed_rules(table))))
        if name in below or table.extends:
            before = below.table(name) if name in below else layers.table(table.extends)
            findings += (Finding(*loss, warning=True) for loss in losses(before, table))
        default = written.default_action
        if default and (default.timeout or default.on_timeout):
            note = "the default action takes no timeout, so this one is dropped. Remove it."
            findings.append(Finding(("default_action",), note, warning=True))
        inherited = {
            key: len(getattr(table, key)) - len(getattr(written, key))
            for key in ("always_deny", "always_allow")
        }
        problems += (
            document.problem(("envelopes", name, *_as_written(place, inherited)), message, warning)
            for place, message, warning in findings
        )
    # One key compiles to a rule for each of its tools.
    return sorted(dict.fromkeys(problems), key=lambda problem: problem.line)


def _as_written(place: Place, inherited: Mapping[str, int]) -> Place:
    """A standing rule's index counts those that it inherits. Those are blamed on `extends`."""
    match place:
        case (str(key), int(index), *rest) if key in inherited:
            own = index - inherited[key]
            return (key, own, *rest) if own >= 0 else ("extends",)
    return place


def _in_broken(data: Any) -> Iterator[Finding]:
    """What can still be said of an envelope that does not load."""
    written = data.get("rules") if isinstance(data, dict) else None
    whole: list[tuple[Place, Rule]] = []
    for index, item in enumerate(written if isinstance(written, list) else ()):
        try:
            whole.append((("rules", index), Rule.model_validate(item)))
        except ValidationError as error:
            faulty = {details["loc"][0] for details in error.errors() if details["loc"]}
            rest = {key: item[key] for key in item.keys() - faulty} if faulty else {}
            with suppress(ValidationError):
                yield from _in_rule(("rules", index), Rule.model_validate(rest))
    yield from _in_rules(whole)
    # A broken rule might have taken a later rule's `not_match`. It could not save a `match`.
    unbroken = {place for n, (place, _) in enumerate(whole) if place[1] == n}
    rules = tuple(rule for _, rule in whole)
    for finding in _in_examples(Envelope().model_copy(update={"rules": rules}), whole):
        if "match" in finding.place or finding.place[:2] in unbroken:
            yield finding


def _in_envelope(envelope: Envelope, rules: Sequence[tuple[Place, Rule]]) -> Iterator[Finding]:
    yield from _in_rules(rules)
    yield from _in_examples(envelope, rules)
    yield from _in_pins(envelope.trusted_binaries)
    for group, members in envelope.approvers.items():
        for index in namesakes(members):
            message = (
                f"{shown(members[index].label)} names two entries, which count as two people. "
                'If they are one, write a single {"name": …, "keys": […]}.'
            )
            yield Finding(("approvers", group, index), message, warning=True)


def _in_rule(place: Place, rule: Rule) -> Iterator[Finding]:
    for key, name in (("tools", rule.tools), ("tool", rule.tool)):
        if "*" in name and name != "*":
            message = f'{shown(name)} matches nothing. Write a whole name, or "*" alone.'
            yield Finding((*place, key), message)
    if rule.timeout_s > LONGEST_TIMEOUT_S:
        message = f"more than {LONGEST_TIMEOUT_S} (7 days). Lower it, or write -1 for never."
        yield Finding((*place, "timeout_s"), message)
    if rule.action != "approve" and (rule.timeout_s or rule.on_timeout):
        key = "timeout_s" if rule.timeout_s else "on_timeout"
        yield Finding((*place, key), "this rule never asks, so nothing times out. Remove it.")
    # Only warnings: contenox's own envelopes name tools that remit keeps in other toolsets.
    for within, message in slips_in(rule):
        yield Finding((*place, *within), message, warning=True)


def _in_rules(rules: Sequence[tuple[Place, Rule]]) -> Iterator[Finding]:
    for place, rule in rules:
        yield from _in_rule(place, rule)
    for place, earlier in shadows(rules):
        message = (
            f"never applies: {_spelt(earlier)} decides all its calls first. Move or remove it."
        )
        yield Finding(place, message, warning=True)


def _in_examples(envelope: Envelope, rules: Sequence[tuple[Place, Rule]]) -> Iterator[Finding]:
    # With no pins and no files, an example means the same on every machine.
    portable = envelope.model_copy(update={"trusted_binaries": TrustedBinaries()})
    judge = Judge([("this envelope", portable)], os.defpath)
    names = {f"rules[{index}]": _spelt(place) for index, (place, _) in enumerate(rules)}
    for index, (place, rule) in enumerate(rules):
        for key in ("match", "not_match") if rule.examples else ():
            for number, example in enumerate(getattr(rule.examples, key)):
                verdict = judge.judge(example.call, Root(_NO_WORKSPACE))
                if (verdict.rule == f"rules[{index}]") != (key == "match"):
                    decider = (
                        names.get(verdict.rule, verdict.rule) if key == "match" else "this rule"
                    )
                    message = (
                        f"{shown(example.command or example.call.name)} gets {verdict.action} "
                        f"from {decider}. Correct the rules or the example."
                    )
                    yield Finding((*place, "examples", key, number), message)


def _in_pins(trusted: TrustedBinaries) -> Iterator[Finding]:
    for path, pinned in trusted.hashes.items():
        if (actual := digest(path)) is None:
            cause = "no such file can be read here"
        elif os.path.realpath(path) != path:
            cause = f"this leads to {os.path.realpath(path)}, and only real paths match"
        elif actual != pinned:
            cause = "the file has changed since it was pinned"
        else:
            continue
        message = f"stale pin: {cause}. Renew it with `remit policy trust`."
        yield Finding(("trusted_binaries", "hashes", path), message, warning=True)


def _spelt(place: Place) -> str:
    return Document("", "", None).problem(place, "").place
