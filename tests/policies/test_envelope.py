import json

import pytest

from remit.policies.documents import parse_json
from remit.policies.envelope import Envelope
from remit.policies.problems import Invalid
from tests.policies.judging import rule

DIGEST = "AB" * 32


def load(data):
    return parse_json(json.dumps(data), "e.json").parse(Envelope)


def one_rule(**fields):
    return {"rules": [{"action": "approve", **fields}]}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"version": 2}, "version"),
        ({"default_action": "alow"}, 'Did you mean "allow"'),
        (one_rule(wehn=[]), 'rules[0]: unknown key "wehn". Did you mean "when"?'),
        ({"rules": [{}]}, 'missing key "action"'),
        ({"rules": [rule("deny", "regex")]}, 'unknown value "regex"'),
        ({"rules": [rule("deny", "glob", "{a,b")]}, "never closed"),
        ({"rules": [rule("deny", "glob", "a}")]}, "closes nothing"),
        ({"rules": [rule("deny", "glob", "{a,b}" * 12)]}, "expansions"),
        ({"rules": [rule("deny", "eq", "x", key=" ")]}, "blank"),
        (one_rule(timeout_s=-2), "timeout_s"),
        (one_rule(timeout_s=True), "whole number"),
        (one_rule(on_timeout="allow"), "always denied"),
        (one_rule(on_timeout="retry"), "unknown value"),
        (one_rule(timeout_s=-1, on_timeout="deny"), "never expires"),
        (one_rule(examples={"match": [{"tool": "x"}]}), 'either "command"'),
        (one_rule(quorum=2), 'needs "approvers"'),
        (one_rule(exclude_firer=True), 'needs "approvers"'),
        ({"compute": {"// why": ""}}, "unknown key"),
        ({"compute": {"max_turns": 1}}, 'Did you mean "maxTurns"'),
        ({"compute": {"maxToolCalls": 10**7 + 1}}, "maxToolCalls"),
        ({"compute": {"modelAllowlist": [" "]}}, "blank"),
        ({"compute": {"modelAllowlist": ["é" * 257]}}, "512 bytes"),
        ({"attention": {"maxAgentAnswers": 1001}}, "maxAgentAnswers"),
        ({"trusted_binaries": {"// why": ""}}, "unknown key"),
        ({"trusted_binaries": {"dirs": ["bin"]}}, "absolute"),
        ({"trusted_binaries": {"dirs": ["/bin"] * 257}}, "256"),
        ({"trusted_binaries": {"hashes": {"// why": DIGEST}}}, "absolute"),
        ({"trusted_binaries": {"hashes": {"/bin/ls": "abc"}}}, "64 hex digits"),
        *(
            ({"network": {"hosts": [host]}}, "is not a host")
            for host in ("https://a.test", "a.test/x", "a*.test", "a.test:0", "a.test:65536", "")
        ),
    ],
)
def test_loading_refuses_what_could_be_misread(data, message):
    with pytest.raises(Invalid) as raised:
        load(data)
    assert message in str(raised.value)


def test_an_empty_envelope_asks_about_everything():
    assert load({"$schema": "x", "// note": 1}).default_action == "approve"


def test_an_envelope_comes_back_the_same_from_its_own_json():
    examples = {"match": ["ls", {"tools": "a", "tool": "b", "args": {"n": None}}]}
    envelope = load(
        {
            "rules": [rule("approve", "glob", "*.md", timeout_s=5, examples=examples)],
            "compute": {"maxTurns": 2, "maxCostUsd": 1},
            "attention": {"allowAgentAnswers": True},
            "network": {"hosts": ["*", "*.A.test", "b.test:8080", "[::1]:80", "127.0.0.1:1"]},
            "trusted_binaries": {"dirs": ["/usr/bin/"], "hashes": {"/usr/bin/ls": DIGEST}},
        }
    )
    assert envelope.network.hosts[1] == "*.a.test"
    assert envelope.trusted_binaries.hashes == {"/usr/bin/ls": DIGEST.lower()}
    assert Envelope.model_validate_json(envelope.model_dump_json()) == envelope
