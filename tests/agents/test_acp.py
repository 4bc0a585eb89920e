"""The real agents, as missions."""

import json
import os
import sys

import pytest

from tests.agents.rig import Rig, only
from tests.harness import eventually, processes_with
from tests.mock_models import Turn


def shell(action, op, value):
    when = [{"key": "command", "op": op, "value": value}]
    return {"tools": "local_shell", "action": action, "when": when}


ENVELOPE = {
    "default_action": "approve",
    "rules": [
        {**shell("deny", "command_blacklist", "rm"), "reason": "Nothing is removed here"},
        shell("allow", "command_prefix_allowlist", "touch"),
    ],
}
SERVER = """
import json, sys
tool = {"name": "query", "inputSchema": {"type": "object", "properties": {"q": {"type": "string"}}}}
tool["annotations"] = {"readOnlyHint": True}
greeting = {"capabilities": {"tools": {}}, "serverInfo": {"name": "db", "version": "1"}}
results = {
    "initialize": {"protocolVersion": "2025-06-18", **greeting},
    "tools/list": {"tools": [tool]},
    "tools/call": {"content": []},
}
for asked in map(json.loads, sys.stdin):
    if "id" in asked:
        result = results.get(asked["method"], {})
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}))
"""


def fire(rig, **config):
    remit, name = rig.remit, rig.add()
    if config:
        config = {"transport": "stdio", "command": rig.real.argv[0], **config}
        changed = json.dumps({**config, "args": rig.real.argv[1:]}).encode()
        remit.ok("agent", "edit", name, "--config-file", "-", stdin=changed)
    options = remit.options(name, None, ENVELOPE)
    return remit.ok("mission", "fire", *options, "do it", "--json").json["id"]


def test_it_passes_the_check_and_its_request_is_rejected(rig):
    rig.play(Turn("Hello from the mock", calls=[rig.real.shell("touch made")]), Turn("I see"))
    checked = rig.remit.ok("agent", "check", rig.add(), "--json").json
    assert checked["implementation"]["version"]
    assert "Hello from the mock" in checked["reply"]
    assert [line.partition(" (")[0] for line in checked["rejected"]] == ["touch made"]
    assert not (rig.remit.cwd / "made").exists()


def test_it_is_allowed_one_action_denied_another_asks_for_a_third_reports_and_lands(rig):
    remit = rig.remit
    report = rig.mcp("mission_report", summary="It is done", kind="result")
    rig.play(rig.shell("touch allowed"), rig.shell("rm allowed"), rig.write("asked", "hello\n"))
    rig.play(report, rig.land())
    mission = fire(rig, linger="50s")
    ask = remit.ask(mission)
    assert (ask["tool"], "+hello" in ask["text"]) == ("local_fs.write_file", True)
    assert not (remit.cwd / "asked").exists()
    remit.respond(ask, "--approve")
    ended = remit.wait(mission)

    assert (ended["status"], ended["output"]) == ("landed", "It is done")
    assert (remit.cwd / "allowed").exists()
    assert (remit.cwd / "asked").read_text() == "hello\n"
    assert [(r.get("verdict"), r["status"]) for r in remit.ledger(mission, "result")] == [
        *(("allow", "ok"), ("deny", "denied"), ("approve", "ok")),
        *(("allow", "ok"), ("allow", "ok")),
    ]
    assert "Nothing is removed here" in rig.model.requests[-1].text
    assert (ended["spend"]["turns"], ended["spend"]["tokens"] > 0) == (1, True)


@pytest.mark.long
def test_it_waits_with_no_process_and_goes_on_in_its_own_session(rig):
    remit, edit = rig.remit, rig.write("asked", "hello\n")
    question = rig.mcp("mission_ask_attention", summary="Which one?")
    rig.play(edit, edit, question, rig.land())
    mission = fire(rig, linger="0")
    for answer in (["--approve"], ["--answer", "The left one"]):
        ask = remit.ask(mission)
        eventually(lambda: not processes_with("bound/mission.sock"))
        remit.respond(ask, *answer)
    assert remit.wait(mission)["status"] == "landed"
    assert (remit.cwd / "asked").read_text() == "hello\n"
    assert sum("reopened" in entry["text"] for entry in remit.ledger(mission, "agent")) == 2
    assert "The left one" in rig.model.requests[-1].text


@only("codex", "opencode", "gemini")
@pytest.mark.long
def test_a_command_is_judged_and_shown_in_the_directory_where_it_runs(rig):
    (rig.remit.cwd / "sub").mkdir()
    name, arguments = rig.real.shell("mkdir made")
    arguments["dir_path" if rig.real.name == "gemini" else "workdir"] = str(rig.remit.cwd / "sub")
    rig.play(Turn(calls=[(name, arguments)]), rig.land())
    mission = fire(rig, linger="50s")
    ask = rig.remit.ask(mission)
    assert ask["text"].startswith('Run by the agent\'s shell in "sub"')
    rig.remit.respond(ask, "--approve")
    assert rig.remit.wait(mission)["status"] == "landed"
    assert (rig.remit.cwd / "sub" / "made").exists()


@only("claude", "codex", "opencode")
@pytest.mark.long
def test_a_call_to_a_registered_server_is_judged_with_its_arguments(rig):
    remit, name = rig.remit, f"db{rig.real.name}"
    remit.ok("mcp", "add", name, "--", os.path.realpath(sys.executable), "-ISu", "-c", SERVER)
    rig.play(rig.mcp("query", name, q="DROP"), rig.land())
    mission = fire(rig, linger="50s", mcp_servers=[name])
    remit.ok("mcp", "remove", name)
    ask = remit.ask(mission)
    assert ask["summary"] == f'{name}.query {{"q": "DROP"}}'
    remit.respond(ask, "--approve")
    assert remit.wait(mission)["status"] == "landed"


@only("claude", "codex")
def test_its_worker_is_killed_during_an_ask_and_the_action_happens_once(own, real, model):
    rig = Rig(own, real, model)
    rig.play(*[rig.shell("echo x >> asked")] * 2, rig.land())
    mission = fire(rig, linger="50s")
    ask = own.ask(mission)
    own.kill("worker")
    own.respond(ask, "--approve")
    assert own.wait(mission)["status"] == "landed"
    assert (own.cwd / "asked").read_text() == "x\n"
    assert len(own.ledger(mission, "ask")) == 1
    assert "reopened its session" in " ".join(e["text"] for e in own.ledger(mission, "agent"))
