import json
import shutil

import pytest

from tests.harness import LAND, call, calls, eventually, sh

TOUCHES = {"key": "command", "op": "command_prefix_allowlist", "value": "touch"}


def test_check_gives_the_verdict_its_rule_and_why_with_no_server(own):
    verdict = own.ok("policy", "check", "--shell", "cd api && git status", "--json").json
    assert (verdict["action"], verdict["rule"][:6]) == ("allow", "rules[")
    read = json.dumps({"tool": "read_file", "args": {"path": ".ssh/config"}})
    assert own.ok("policy", "check", "--policy", "strict", "--call", read).out.startswith("deny")
    stacked = own.ok("policy", "check", "--policy=default", "--policy=read_only", "--shell=ls")
    assert stacked.out.startswith('deny (envelope "read_only"')
    assert own.ok("policy", "check", "--agent=planner", "--shell=ls").out.startswith("deny")
    assert not own.home.exists()


def test_a_batch_gets_one_result_a_line_or_names_its_bad_row(own):
    rows = [{"command": "ls", "why": "a note"}, {"tools": "jira", "tool": "close", "args": {}}]
    text = "\ufeff" + "\r\n\r\n".join(map(json.dumps, rows))
    checked = own.ok("policy", "check", "--batch", "-", "--json", stdin=text.encode())
    assert [json.loads(line)["action"] for line in checked.out.splitlines()] == ["allow", "approve"]
    for bad in (
        '{"tool": "read_fil"}',
        '{"tool": "read_file", "arguments": {}}',
        "{}",
        "[1]",
        "ls",
    ):
        refused = own("policy", "check", "--batch", own.write("rows.jsonl", f"{text}\n{bad}"))
        assert (refused.code, refused.out, "rows.jsonl:4" in refused.err) == (2, "", True)


def test_replay_shows_what_would_change_with_the_widened_first(remit):
    long = call("write_file", path="a", content="x" * 2000)
    past = {"default_action": "deny", "rules": [{"tool": "stat_file", "action": "allow"}]}
    mission = remit.run([calls(call("stat_file", path="."), long, sh("ls")), LAND], past)["id"]
    proposed = {"rules": [{"tool": "local_shell", "action": "deny"}]}
    proposed["rules"].append(
        {"action": "allow", "when": [{"key": "content", "op": "eq", "value": "x" * 2000}]}
    )
    replay = remit.ok(
        "policy", "replay", mission, "--policy", remit.write("p.json", proposed), "--json"
    ).json
    changes = [(c["tool"].split(".")[1], c["before"], c["after"]) for c in replay["changes"]]
    assert changes == [("write_file", "deny", "allow"), ("stat_file", "allow", "approve")]
    assert (replay["calls"], replay["widened"]) == (3, 1)


@pytest.mark.parametrize("form", ["json", "pinned json", "toml", "shipped"])
def test_trust_pins_a_program_and_a_changed_one_loses_its_allow(own, tmp_path, form):
    program = tmp_path / "bin" / "ls"
    program.parent.mkdir()
    shutil.copy("/bin/ls", program)
    own.env["PATH"] = f"{program.parent}:{own.env['PATH']}"
    own.ok("init")
    rule = json.dumps({"action": "allow", "when": [TOUCHES | {"value": "ls,cat"}]})
    pinned = '"trusted_binaries": {"dirs": ["/"]},' * (form == "pinned json")
    files = {
        "json": (
            own.home / "hitl-policy-mine.json",
            f'{{"//": "one", "//": "two",\n{pinned}"rules": [{rule}]}}',
        ),
        "toml": (own.home / "agents.toml", '# one, two\n[envelopes.mine]\nextends = "default"\n'),
    }
    path, text = files.get(form.split()[-1], files["toml"])
    path.write_text(text, "utf-8-sig", newline="\r\n")
    name = "default" if form == "shipped" else "mine"

    def verdict(line):
        return own.ok("policy", "check", "--policy", name, "--shell", line, "--json").json

    assert "will ask: cat" in own.ok("policy", "trust", "ls", "--policy", name).err
    assert (verdict("ls")["action"], verdict("cat x")["action"]) == ("allow", "approve")
    own.ok("policy", "trust", "--policy", name)
    assert (verdict("cat x")["action"], verdict("rm x")["action"]) == ("allow", "approve")
    program.write_bytes(program.read_bytes() + b"changed")
    assert "has changed since it was pinned" in verdict("ls")["reason"]
    kept = path.read_bytes()
    assert kept.startswith(b"\xef\xbb\xbf")
    assert (b"one" in kept, b"two" in kept, kept.count(b"\n")) == (True, True, kept.count(b"\r\n"))


def test_vet_reports_every_error_of_every_file_in_one_pass(own):
    chain = own.write(
        "c.json", {"tasks": [{"id": "a", "handler": "nop"}, {"id": "a", "handler": "noop"}]}
    )
    rules = [{"action": "allow", "when": [TOUCHES], "examples": {"match": ["rm x"]}}]
    result = own(
        "vet", chain, own.write("p.json", {"rules": rules}), own.write("fine.json", {"rules": []})
    )
    assert result.code == 2
    assert [line.split("/")[-1].split(":")[0] for line in result.out.splitlines()] == [
        *("c.json", "c.json", "p.json", "fine.json")
    ]
    assert own("vet", "--all").code == 0


def test_a_declared_agent_lands_under_its_own_envelope_and_unchanged_under_strict(remit):
    declaration = remit.cwd / ".claude/agents/scribe.md"
    declaration.parent.mkdir(parents=True)
    declaration.write_text(
        "---\nname: scribe\ndescription: Writes: briefly\ntools: Read, Write, Bash\n"
        "permissionMode: acceptEdits\n---\nYou write.\n"
    )
    name = "claude-code-scribe"
    assert name in [agent["name"] for agent in remit.ok("agent", "list", "--json").json]
    shown = remit.ok("agent", "show", name, "--json").json
    assert (shown["chain"]["tasks"][0]["id"], bool(shown["envelope"]["rules"])) == (
        f"{name}-agent",
        True,
    )
    assert remit.ok("agent", "show", name, "--graph").out.strip() == shown["graph"].strip()

    turns = [calls(call("write_file", path="a", content="x")), calls(sh("mkfs x")), LAND]
    first = remit.run(
        turns,
        {"default_action": "allow"} | {"rules": [{"tool": "local_shell", "action": "deny"}]},
        name,
    )
    assert (first["status"], (remit.cwd / "a").read_text()) == ("landed", "x")
    assert remit.ledger(first["id"], "fired")[0]["agent_envelope"]["name"] == name

    (remit.cwd / "a").unlink()
    mission = remit.fire(turns, "strict", name)
    ask = eventually(lambda: remit.ask(mission))
    remit.respond(ask, "--deny")
    second = remit.wait(mission)
    assert (ask["envelope"], second["status"], second["chain"]) == (
        "strict",
        "landed",
        first["chain"],
    )


def test_the_agents_own_envelope_holds_under_a_wider_one(remit):
    ended = remit.run([calls(sh("touch a")), LAND], {"default_action": "allow"}, "reviewer")
    assert (ended["status"], list(remit.cwd.iterdir())) == ("landed", [])
