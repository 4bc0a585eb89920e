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


def test_a_rule_that_does_not_load_hides_neither_its_other_faults_nor_a_failing_example():
    examples = {"match": ["pwd"], "not_match": ["ls"]}
    found = vet(
        rule("allow", "prefix", "ls", timeout_s=60), allowlist("ls") | {"examples": examples}
    )
    assert [problem.split(": ")[1] for problem in found] == [
        "rules[0].when[0].op",
        "rules[0].timeout_s",
        "rules[1].examples.match[0]",
    ]


@pytest.mark.parametrize(
    ("fields", "hint"),
    [
        ({"op": "glob", "value": "secret*/**"}, "plain text"),
        ({"op": "glob", "value": "secrets/"}, "/**"),
        ({"op": "glob", "value": "a/**,b/**"}, "{a,b}"),
        ({"op": "glob", "value": "a,b.txt"}, "{a,b}"),
        ({"op": "host", "value": "*.a.test"}, "bare name"),
        ({"op": "host", "value": "https://a.test"}, "bare name"),
        ({"op": "command_blacklist", "value": " , "}, "no value"),
        ({"op": "command_blacklist", "value": "dd,terraform*"}, "not a pattern"),
        ({"op": "command_prefix_allowlist", "value": "git push:*"}, "not a pattern"),
        ({"op": "command_blacklist", "value": "rm -rf /*"}, "not a pattern"),
        ({"tools": "localshell"}, '"local_shell"?'),
        ({"tools": "Bash"}, '"local_shell"?'),
        ({"tools": "webtools"}, '"native-web"?'),
        ({"tools": "local_fs.write_file"}, 'as "tools"'),
        ({"tool": "writefile"}, '"write_file"?'),
        ({"tools": "local_fs", "tool": "writefile"}, '"write_file"?'),
        ({"tools": "local_fs", "tool": "grep"}, '"native-fs-browse"'),
        ({"tool": "local_fs.write_file"}, 'as "tools"'),
        ({"tools": "local_fs", "tool": "write_file,edit_file"}, "one bare name"),
        ({"tools": "local_fs", "op": "glob", "value": "a", "key": "file_path"}, '"path"?'),
        ({"tools": "local_shell", "op": "eq", "value": "a", "key": "cmd"}, '"command"?'),
        ({"op": "eq", "value": "a", "key": "cmd"}, '"command"?'),
    ],
)
def test_what_can_never_match_is_pointed_out(fields, hint):
    for word in ("allow", "approve", "deny"):
        [problem] = vet(rule(word, **fields))
        assert hint in problem
        assert "warning" in problem


def test_an_mcp_servers_names_and_the_shipped_envelopes_raise_no_doubt():
    assert vet(rule("deny", "eq", "a", "file_path", tools="tracker", tool="write")) == []
    assert vet(rule("deny", "eq", "a", "repository"), rule("deny", "glob", r"*[,]\,{a,b}")) == []
    for envelope in shipped_envelopes().values():
        assert vet_envelope(parse_json(envelope.model_dump_json(), "e.json")) == []


@pytest.mark.parametrize(
    ("name", "body", "dropped"),
    [
        ("e", "files.write = 'allow'", ["**/.git/**"]),
        ("e", "files.read = 'allow'", ["**/*.pem"]),
        ("e", "files.read = 'deny'", ["**/*.pem"]),
        ("e", "shell = { grant = 'allow', blacklist = ['mkfs'] }", ["mke2fs"]),
        ("e", "files = { read = 'deny', write = 'deny' }\nshell = 'deny'", []),
        ("default", "shell.blacklist = ['dd']", ["mkfs"]),
        ("default", "shell = 'approve'", []),
    ],
)
def test_an_axis_that_drops_an_inherited_protection_gets_a_warning(name, body, dropped):
    parent = "extends = 'default'" if name == "e" else ""
    document = parse_toml(f"[envelopes.{name}]\n{parent}\n{body}", "agents.toml")
    problems = vet_tables(document, shipped_envelopes(), may_amend=True)
    assert [(p.warning, p.message.split('"')[1]) for p in problems] == [(True, d) for d in dropped]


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
