import time

import pytest

from tests.acp.scripted import Scripted, envelope, results
from tests.harness import eventually

HASTY = {"linger": "0"}
ONCE = 'sh("echo x >> asked")'


@pytest.mark.parametrize("loads", [True, False])
def test_an_ask_waits_with_no_process_and_its_grant_is_good_once(remit, loads):
    agent = Scripted(
        remit,
        f'say("I begin"); sh("touch first"); {ONCE}',
        f"{ONCE}; {ONCE}",
        "land()",
        start=f'GREETING["agentCapabilities"]["loadSession"] = {loads}',
        **HASTY,
    )
    mission = agent.fire(envelope(compute={"maxTurns": 1}))
    first = remit.ask(mission)
    eventually(lambda: not agent.alive)
    remit.respond(first, "--approve")
    second = remit.ask(mission)
    assert second["id"] != first["id"]
    eventually(lambda: not agent.alive)
    remit.respond(second, "--deny", "--reason", "Once is enough")
    ended = remit.wait(mission)

    assert (ended["status"], ended["spend"]["turns"]) == ("landed", 1)
    assert (remit.cwd / "asked").read_text() == "x\n"
    assert [r["status"] for r in results(remit, mission)] == ["ok", "ok", "denied"]
    assert len(agent.heard("session/load")) == 2 * loads
    _, approved, denied = agent.prompts
    assert "was approved" in approved
    assert "echo x >> asked" in approved
    assert "Once is enough" in denied
    assert ("do it" in approved and "touch first" in approved) != loads
    assert [entry["text"] for entry in remit.ledger(mission, "model")] == ["I begin"]


def test_a_grant_does_not_cover_another_call(remit):
    agent = Scripted(remit, ONCE, 'sh("echo y >> asked")', **HASTY)
    mission = agent.fire()
    ask = remit.ask(mission)
    eventually(lambda: not agent.alive)
    remit.respond(ask, "--approve")
    assert remit.ask(mission)["summary"] == "echo y >> asked"
    remit.ok("mission", "stop", mission)
    assert not (remit.cwd / "asked").exists()


def test_an_answer_reaches_an_agent_that_was_stopped_and_is_not_asked_for_again(remit):
    question = 'tool("mission_report", summary=tool("mission_ask_attention", summary="Which?"))'
    agent = Scripted(remit, f"{question}; land()", **HASTY)
    mission = agent.fire()
    ask = remit.ask(mission)
    eventually(lambda: not agent.alive)
    remit.respond(ask, "--answer", "The left one")
    assert remit.wait(mission)["reports"][0]["summary"] == "The left one"
    assert "The left one" in agent.prompts[1]


def test_an_allowed_call_may_finish_while_another_waits(remit):
    story = """
request, call = shell("touch a"); reply_to(request)
update("tool_call_update", **call, status="in_progress")
waiting = shell("mkdir b"); wait_for("go")
update("tool_call_update", **call, status="completed"); hang()
"""
    agent = Scripted(remit, story, 'sh("mkdir b"); land()', **HASTY)
    mission = agent.fire()
    ask = remit.ask(mission)
    assert agent.alive
    (remit.cwd / "go").touch()
    eventually(lambda: not agent.alive)
    remit.respond(ask, "--approve")
    ended = remit.wait(mission)
    assert (ended["status"], ended["spend"]["tool_calls"]) == ("landed", 2)
    assert [r["status"] for r in results(remit, mission)] == ["ok", "ok"]


def test_an_agent_stopped_while_it_waits_has_its_last_words_calls_and_spend_on_record(remit):
    story = """
request, call = shell("touch a"); reply_to(request)
shell("mkdir b"); wait_for("go")
say("Meanwhile"); update("usage_update", used=55, size=900)
reply_to(begin("fs/read_text_file")); open("heard", "w"); hang()
"""
    agent = Scripted(remit, story, linger="50s")
    mission = agent.fire()
    remit.ask(mission)
    (remit.cwd / "go").touch()
    eventually((remit.cwd / "heard").exists)
    remit.ok("mission", "stop", mission)
    spend = remit.wait(mission)["spend"]
    assert (spend["tokens"], spend["tool_calls"]) == (55, 1)
    assert [r["status"] for r in results(remit, mission)] == ["stopped"]
    assert [entry["text"] for entry in remit.ledger(mission, "model")] == ["Meanwhile"]


def test_waiting_for_a_person_is_not_idleness(remit):
    agent = Scripted(remit, f"{ONCE}; land()", linger="50s", idle_timeout="5s")
    mission = agent.fire()
    ask = remit.ask(mission)
    time.sleep(5.5)
    remit.respond(ask, "--approve")
    assert remit.wait(mission)["status"] == "landed"
    assert len(agent.prompts) == 1


@pytest.mark.long
def test_a_worker_killed_during_an_ask_and_then_during_a_call_repeats_nothing_silently(own):
    (own.cwd / "work.sh").write_text("echo x >> worked; sleep 600")
    agent = Scripted(
        own,
        'Path("mounts").write_text(Path("/proc/self/mountinfo").read_text()); '
        f'update("usage_update", used=40, size=900); {ONCE}',
        f'{ONCE}; update("usage_update", used=2, size=900); sh("sh work.sh")',
        'sh("sh work.sh"); land()',
        linger="50s",
    )
    mission = agent.fire()
    ask = own.ask(mission)
    # So the kill leaves no socket behind.
    assert "/mission.sock//deleted" in (own.cwd / "mounts").read_text()
    own.kill("worker")
    eventually(lambda: not agent.alive)
    own.respond(ask, "--approve")
    eventually((own.cwd / "worked").exists)
    own.kill("worker")
    eventually(lambda: not agent.alive)

    unknown = own.ask(mission)
    assert (unknown["kind"], "sh work.sh" in unknown["summary"]) == ("outcome_unknown", True)
    assert "may or may not have taken effect" in agent.prompts[2]
    own.respond(unknown, "--deny")
    ended = own.wait(mission)
    assert ended["status"] == "landed"
    assert (own.cwd / "asked").read_text() == (own.cwd / "worked").read_text() == "x\n"
    assert (ended["spend"]["tokens"], ended["spend"]["tool_calls"]) == (42, 2)


@pytest.mark.long
def test_a_turn_keeps_its_ask_when_its_workflow_continues_as_new(remit):
    agent = Scripted(remit, f"{ONCE}; {ONCE}; land()", linger="50s")
    mission = agent.fire()
    ask = remit.ask(mission)

    async def lengthen(client):
        while (run := await client.describe(mission)).run_id == run.raw_info.first_run_id:
            for _ in range(100):
                await client.signal(mission, "noise", None)

    remit.use(lengthen)
    remit.respond(ask, "--approve")
    remit.respond(remit.ask(mission), "--approve")
    assert remit.wait(mission)["status"] == "landed"
    assert (remit.cwd / "asked").read_text() == "x\nx\n"
    assert len(remit.ledger(mission, "ask")) == 2


def test_an_agent_gets_a_new_sandbox_when_a_masked_file_is_replaced(remit):
    (remit.cwd / ".env").write_text("old")
    peek = 'open("began", "w"); wait_for("go"); open("seen", "w").write(open(".env").read())'
    agent = Scripted(remit, peek, 'sh("cp .env seen"); land()')
    secret = {"tool": "read_file", "action": "deny"}
    secret["when"] = [{"key": "path", "op": "glob", "value": ".env"}]
    mission = agent.fire({"default_action": "allow", "rules": [secret]})
    eventually((remit.cwd / "began").exists)
    (remit.cwd / "draft").write_text("new")
    (remit.cwd / "draft").replace(remit.cwd / ".env")
    eventually(lambda: len(agent.prompts) == 2)
    (remit.cwd / "go").touch()
    assert remit.wait(mission)["status"] == "landed"
    assert not (remit.cwd / "seen").exists()
    assert ".env was replaced" in remit.ledger(mission, "notice")[0]["text"]
