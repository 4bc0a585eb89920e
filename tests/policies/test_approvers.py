import json
import os

import pytest

from remit.policies.approvers import are_met, barring
from remit.policies.documents import parse_json
from remit.policies.envelope import Envelope
from remit.policies.judge import Judge
from remit.policies.shipped import shipped_envelopes
from remit.policies.toml import parse_toml
from remit.policies.vet import vet_envelope, vet_tables
from tests.approving import guarded, keys
from tests.policies.judging import call, envelope, judge_of, line, rule, verdict, write


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    return keys(tmp_path_factory.mktemp("keys"), "first", "second", "third")


def faults(data):
    return [str(problem) for problem in vet_envelope(parse_json(json.dumps(data, indent=1), "e"))]


def groups_of(judged):
    return [(need.envelope, need.group) for need in judged.needs]


def test_vet_names_what_could_never_be_approved_or_would_count_twice(people):
    one, two, _ = people
    assert faults(guarded(one, two, quorum=2, exclude_firer=True)) == []
    both = {"name": "first", "keys": [one.line, two.line]}
    for data, told in [
        (guarded(one, approvers="opps"), 'rules[0].approvers: unknown group "opps". Did you mean'),
        (guarded(one, two, quorum=3), "rules[0].quorum: a quorum of 3 cannot be met by the 2"),
        (guarded(both, quorum=2), "cannot be met by the 1"),
        (guarded(), "cannot be met by the 0"),
        (guarded(one, quorum=0), "rules[0].quorum"),
        (guarded(one, action="allow"), "this rule never asks"),
        (guarded(one, two.line[:50]), "approvers.ops[1]: this key is damaged"),
        (guarded(one, one.line.replace("first", "other")), "would count twice"),
        (guarded(both, two), "would count twice"),
        (guarded({"name": "a", "keys": [one.line]}, {"name": "A", "keys": [two.line]}), "twice"),
        (guarded({"name": "a", "keys": []}), '"keys" is empty'),
        (guarded(one, two.line.replace("second", "first")), 'warning: approvers.ops[1]: "first"'),
    ]:
        (only,) = faults(data)
        assert told in only


def test_every_envelope_of_a_stack_has_its_say_whichever_asks_first(people):
    one, two, _ = people
    stack = [
        ("hasty", envelope(rule("approve", timeout_s=5))),
        ("mission", Envelope.model_validate(guarded(one))),
        ("ceiling", Envelope.model_validate(guarded(two))),
        ("lax", envelope(default_action="allow")),
    ]
    judged = verdict(Judge(stack, os.defpath), line("make"))
    assert (judged.envelope, groups_of(judged)) == (
        "hasty",
        [("mission", "ops"), ("ceiling", "ops")],
    )
    assert not are_met(judged.needs, [one.fingerprint])
    assert are_met(judged.needs, [one.fingerprint, two.fingerprint])


def test_an_ask_that_the_analyzer_adds_does_not_lose_a_later_rules_approvers(people):
    rules = rule("approve", "command_ask_always", "rm"), rule("approve", approvers="ops")
    judged = verdict(judge_of(*rules, approvers={"ops": [people[0].line]}), line("ls; rm x"))
    assert (judged.rule, groups_of(judged)) == ("rules[0]", [("test", "ops")])


def test_whatever_names_a_guarded_file_takes_the_approvers_of_reading_it(people, tmp_path):
    secret = rule("approve", "glob", "vault/**", tool="read_file", approvers="ops")
    judge = judge_of(secret, approvers={"ops": [people[0].line]})
    (tmp_path / "vault").mkdir()
    (tmp_path / "vault" / "a").touch()
    grep = call("native-fs-browse.grep", pattern="x", path="vault/a")
    for named in (line("cat vault/a"), line("cat vault/*"), grep):
        assert groups_of(verdict(judge, named, tmp_path)) == [("test", "ops")]
    assert not verdict(judge, line("cat other"), tmp_path).needs


def test_barring_the_firer_takes_all_of_that_persons_keys_and_fails_closed(people):
    one, two, three = people
    data = guarded(
        {"name": "first", "keys": [one.line]},
        two,
        exclude_firer=True,
        groups={"developers": [{"name": "First", "keys": [three.line]}]},
    )
    loaded = Envelope.model_validate(data)
    (need,) = verdict(Judge([("e", loaded)], os.defpath), line("make")).needs
    barred = barring(need, three.fingerprint, loaded.approvers)
    assert [member.name for member in barred.eligible] == ["second"]
    namesake = Envelope.model_validate(guarded(one, two)).approvers
    with pytest.raises(ValueError, match="in none of its groups"):
        barring(need, three.fingerprint, loaded.approvers, namesake)
    for quorum, firer, why in [
        (1, None, "not signed"),
        (1, "SHA256:stranger", "in none of its groups"),
        (2, two.fingerprint, "short of a quorum of 2"),
    ]:
        with pytest.raises(ValueError, match=why):
            barring(need.model_copy(update={"quorum": quorum}), firer, loaded.approvers)


def test_a_toml_grant_puts_its_approvers_on_each_of_its_asks(people):
    lines = json.dumps([key.line for key in people])
    text = f"""
        [envelopes.team]
        extends = "read_only"
        approvers.ops = {lines}
        [envelopes.release]
        extends = "team"
        default_action = {{ grant = "approve", approvers = "ops" }}
        files.write = {{ grant = "approve", approvers = "ops", quorum = 3 }}
        [envelopes.release.shell]
        grant = "approve"
        approvers = "ops"
        quorum = 2
        prefix_allowlist = ["ls"]
        ask_always = ["rm"]
    """
    layers = shipped_envelopes().with_file(parse_toml(text, "t"))
    judge = Judge([("release", layers["release"])], os.defpath)
    asked = (line("ls"), line("rm x"), line("make"), write("a"), call("tracker.close"))
    quorums = [[need.quorum for need in verdict(judge, each).needs] for each in asked]
    assert quorums == [[], [2], [2], [3], [1]]
    for old, new, told in [
        ("quorum = 3", "quorum = 4", "t:8: envelopes.release.files.write.quorum: a quorum of 4"),
        ('extends = "team"', "", 'unknown group "ops"'),
        ('write = { grant = "approve"', 'write = { grant = "allow"', "nobody approves"),
    ]:
        problems = vet_tables(parse_toml(text.replace(old, new), "t"), shipped_envelopes())
        assert told in str(problems[0])
