import hashlib
import json

import pytest

from remit.policies.documents import parse_json
from remit.policies.shipped import shipped_envelopes
from remit.policies.toml import parse_toml
from remit.policies.vet import vet_envelope, vet_tables
from tests.policies.judging import allowlist, rule


def vet(*rules, **fields):
    """Each rule stands on a line of its own, the first on line 2."""
    text = '{"rules": [\n' + ",\n".join(map(json.dumps, rules)) + "\n]"
    text += "".join(f',\n"{key}": {json.dumps(value)}' for key, value in fields.items())
    return [str(problem) for problem in vet_envelope(parse_json(text + "}", "e.json"))]


def test_all_errors_come_in_one_pass_even_if_the_file_does_not_load():
    found = vet(
        rule("deny", tool="git*"),
        rule("alow"),
        rule("approve", tool="a", timeout_s=604801),
        rule("allow", tool="b", timeout_s=5),
        rule("deny", tool="c", on_timeout="deny"),
        compute={"maxTurn": 1},
    )
    assert [problem.split(": ")[:2] for problem in found] == [
        ["e.json:2", "rules[0].tool"],
        ["e.json:3", "rules[1].action"],
        ["e.json:4", "rules[2].timeout_s"],
        ["e.json:5", "rules[3].timeout_s"],
        ["e.json:6", "rules[4].on_timeout"],
        ["e.json:8", "compute"],
    ]


@pytest.mark.parametrize("text", ["[]", '{"rules": 3}', '{"rules": [3]}'])
def test_a_file_of_the_wrong_shape_gets_one_error(text):
    assert [problem.warning for problem in vet_envelope(parse_json(text, "e"))] == [False]


@pytest.mark.parametrize(
    ("earlier", "later", "shadowed"),
    [
        (rule("allow"), rule("deny", "glob", "a", tool="sed"), True),
        (rule("allow", tool="sed"), rule("deny"), False),
        (rule("allow", "glob", "a"), rule("deny"), False),
        (rule("allow", "glob", "src/**"), rule("deny", "glob", "src/{a,b}/*.key"), True),
        (rule("allow", "glob", "src/**"), rule("deny", "glob", "{src,lib}/a"), False),
        (rule("allow", "glob", "a"), rule("deny", "glob", "a", key="other"), False),
        (rule("allow", "host", "a.test"), rule("deny", "host", "x.a.test"), True),
        (
            rule("approve", "command_ask_always", "a,b"),
            rule("deny", "command_blacklist", "b"),
            True,
        ),
        (rule("allow", "command_ask_always", "b"), rule("deny", "command_blacklist", "b"), False),
        (allowlist("git"), allowlist("git status"), True),
        (allowlist("sort"), allowlist("sort -o"), False),
        (allowlist("git status"), allowlist("git"), False),
    ],
)
def test_a_rule_that_can_never_apply_gets_a_warning(earlier, later, shadowed):
    warning = (
        "e.json:3: warning: rules[1]: never applies: rules[0] decides all its calls first. "
        "Move or remove it."
    )
    assert vet(earlier, later) == [warning] * shadowed


@pytest.mark.parametrize(
    ("op", "value", "hint"),
    [
        ("glob", "secret*/**", "plain text"),
        ("glob", "secrets/", "/**"),
        ("host", "*.a.test", "bare name"),
        ("host", "https://a.test", "bare name"),
        ("command_blacklist", " , ", "no value"),
    ],
)
def test_a_condition_that_cannot_mean_what_it_seems_to_gets_a_warning(op, value, hint):
    [warning] = vet(rule("deny", op, value))
    assert "warning" in warning
    assert hint in warning


def test_examples_run_against_the_whole_envelope():
    denying = rule("deny", "command_blacklist", "git push")
    examples = {
        "match": ["git status", "git push"],
        "not_match": [{"tools": "local_fs", "tool": "sed"}, {"command": "git log | git diff"}],
    }
    pins = {"dirs": ["/nonexistent"]}
    assert vet(denying, allowlist("git") | {"examples": examples}, trusted_binaries=pins) == [
        'e.json:3: rules[1].examples.match[1]: "git push" gets deny from rules[0]. '
        "Correct the rules or the example.",
        'e.json:3: rules[1].examples.not_match[1]: "git log | git diff" gets allow from this rule. '
        "Correct the rules or the example.",
    ]


def test_a_pin_that_no_longer_fits_gets_a_warning(tmp_path):
    for name in ("same", "changed"):
        (tmp_path / name).write_text(name)
    (tmp_path / "link").symlink_to("same")
    digest = hashlib.sha256(b"same").hexdigest()
    hashes = {f"{tmp_path}/{name}": digest for name in ("same", "changed", "link", "gone")}
    changed, link, gone = vet(trusted_binaries={"hashes": hashes})
    assert "warning" in changed
    assert ("has changed" in changed, "real paths" in link, "no such file" in gone) == (True,) * 3


def test_tables_get_the_same_checks_at_their_own_lines():
    text = """[envelopes.e]
        extends = "default"
        default_action = { grant = "approve", timeout = "5m" }
        tools.local_shell = "allow"
        shell = "deny"
        tools."git*" = "deny"
        [[envelopes.e.always_deny]]
        tools = "local_shell"
        when_key = "command"
        when_op = "command_blacklist"
        when_value = "dd"
        examples.match = ["dd", "ls"]
    """
    problems = vet_tables(parse_toml(text, "agents.toml"), shipped_envelopes())
    assert [(problem.line, problem.place, problem.warning) for problem in problems] == [
        (3, "envelopes.e.default_action", True),
        (5, "envelopes.e.shell", True),
        (6, "envelopes.e.tools.git*.tools", False),
        (12, "envelopes.e.always_deny[0].examples.match[1]", False),
    ]
