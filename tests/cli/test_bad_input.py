import json

import pytest

from tests.harness import LOOP, call, calls

CHAIN = {"id": "c", "tasks": [{"id": "a", "handler": "noop"}]}


def refused(result, *words):
    assert (result.code, result.out) == (2, "")
    assert result.err.count("\n") == 1, result.err
    for word in words:
        assert word in result.err


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", ["chain.json:1", "empty"]),
        ('{"tasks": [\n{"id": "a", "handler": "noop"},\n]}', ["chain.json:2", "trailing comma"]),
        ('{"tasks": [\n{"id": "a", "handler": "nop"}]}', ["chain.json:2", 'mean "noop"']),
        ('{"tasks": [{"id": "a", "handler": "noop", "print": "{{var:x}}"}]}', ["--var", "print"]),
        ("[" * 100_000, ["nested deeper than 64"]),
        (" " * (2 << 20), ["limit of 1 MiB"]),
    ],
    ids=range(6),
)
def test_a_bad_chain_gets_one_line_and_nothing_is_started(own, text, words):
    refused(own("run", own.write("chain.json", text), "go"), *words)
    assert not own.home.exists()


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["run", "missing.json"], ["missing.json", "no such file"]),
        (["run", "defualt", "go"], ['mean "default"']),
        (["run", "reviwer"], ['mean "reviewer"']),
        (["run", "./chain"], ["no such file"]),
        (["run", "default"], ["needs an intent"]),
        (["run", "go", "--policy", "strcit"], ['mean "strict"']),
        (["run", "go", "--policy", "./none.json"], ["none.json", "no such file"]),
        (["run", "go", "--policy", ""], ["no envelope"]),
        (["run", "go", "--policy", "strict", "--auto"], ["--auto"]),
        (["run", "go", "--timeout", "soon"], ["--timeout", "90s"]),
        (["run", "go", "--var", "x"], ["NAME=VALUE"]),
        (["run", "go", "--input", "missing"], ["missing", "no such file"]),
        (["run", "go", "--workspace", "missing"], ["no such directory"]),
        (["run", "caf\udce9"], ["UTF-8"]),
        (["backend", "add", "s", "--type", "scripted"], ["--script"]),
        (["backend", "add", "s", "--type", "scripted", "--script", "none"], ["no such file"]),
        (["mcp", "add", "mission", "--", "x"], ["built-in"]),
        (["mcp", "add", "a.b", "--", "x"], ["cannot be a name"]),
        (["mcp", "add", "a", "--url", "https://me:secret@example.org"], ["credentials"]),
        (["config", "get", "defualt-model"], ['mean "default-model"']),
        (["mission", "show", "abc"], ["remit mission list"]),
        (["mission", "stop", "abc", "--reason", "\udce9"], ["UTF-8"]),
    ],
)
def test_bad_usage_gets_one_line_and_nothing_is_started(own, args, words):
    refused(own(*args), *words)
    assert not own.home.exists()


def test_a_misspelt_key_in_an_envelope_is_named_with_its_line(own):
    policy = own.write("ci.json", '{"rules": [\n{"action": "allow",\n"wehn": []}]}')
    refused(own("run", "go", "--policy", policy), 'ci.json:3: rules[0]: unknown key "wehn"')


def test_an_envelope_whose_deny_could_never_match_fires_nothing(own):
    policy = own.write("ci.json", {"rules": [{"tool": "git*", "action": "deny"}]})
    refused(own("run", "go", "--policy", policy), "ci.json:", "git*")


def test_a_deny_that_looks_misspelt_is_pointed_out_at_firing(remit):
    (remit.cwd / ".remit").mkdir()
    table = '[envelopes.ci]\ntools."local_fs.writefile" = "deny"'
    (remit.cwd / ".remit/agents.toml").write_text(table)
    said = remit.ok("run", remit.write("chain.json", CHAIN), "--policy", "ci").err
    assert "agents.toml:2: warning" in said
    assert 'Did you mean "write_file"?' in said


def test_firing_is_refused_while_the_default_envelope_is_unset(own):
    own.ok("config", "set", "default-mission-policy", "")
    own.ok("init")
    refused(own("run", "go"), "config set default-mission-policy")
    doctor = own("doctor")
    assert (doctor.code, "config set default-mission-policy" in doctor.out) == (1, True)


def test_a_bad_setting_leaves_the_others_as_they_were(own):
    own.ok("config", "set", "default-model", "mine")
    refused(own("config", "set", "approval-ceiling", "7"), "duration")
    refused(own("config", "set", "default-mission-policy", "strcit"), "strict")
    settings = own.ok("config", "list", "--json").json
    assert (settings["default-model"], settings["approval-ceiling"]) == ("mine", "7d")


@pytest.mark.parametrize("id", ["nonesuch", "0-0-0", "", "%", "a\0b", "é"])
def test_an_unknown_id_gets_one_line(remit, id):
    remit.ok("up")
    refused(remit("mission", "show", id), "remit mission list")
    refused(remit("approvals", "respond", id, "--approve"), "remit approvals list")


@pytest.mark.parametrize("options", [[], ["--approve", "--deny"], ["--approve", "--args", "[]"]])
def test_an_answer_that_says_no_one_thing_gets_one_line(remit, options):
    remit.ok("up")
    result = remit("approvals", "respond", "a", *options)
    refused(result)
    assert "approvals list" not in result.err


def test_an_ambiguous_prefix_names_its_candidates(remit):
    ids = [remit.run_chain(CHAIN["tasks"])["id"]]
    while len({id[0] for id in ids}) == len(ids):
        ids.append(remit.run_chain(CHAIN["tasks"])["id"])
    refused(remit("mission", "show", ids[-1][0]), "could be")


def test_a_script_that_has_gone_bad_fires_nothing(remit):
    options = remit.options(LOOP, [calls(call("x"))], "default")
    next(remit.cwd.parent.glob("script-*")).write_text('{"turns": [\n{"txet": "x"}]}')
    before = remit.ok("mission", "list", "--json", "--limit=1").json
    refused(remit("run", *options, "go"), ".json:2", 'mean "text"')
    assert remit.ok("mission", "list", "--json", "--limit=1").json == before


def test_files_with_a_bom_and_crlf_load(remit):
    options = remit.options(
        {"tasks": [{"id": "a", "handler": "chat_completion"}]}, [{"text": "é"}], {}, False
    )
    for path in remit.cwd.parent.glob("*.json"):
        text = json.dumps(json.loads(path.read_text()), indent=1, ensure_ascii=False)
        path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert remit.ok("run", *options, "--input", "-", stdin=b"\xef\xbb\xbfgo\r\n").out == "é\n"
