import asyncio
import json

import pytest

from remit.cli import asks
from remit.definitions.answers import Answer
from tests.harness import ASK_ALL, LAND, call, calls, eventually, loop, sh

APPEND = sh("echo ran >> log")


def asking(**rule):
    return {"rules": [{"tools": "local_shell", "action": "approve", **rule}]}


def signal(remit, mission, payload):
    assert remit.use(lambda client: client.signal(mission, "answer", payload))


def test_an_approved_command_runs_once_and_the_ledger_says_who_agreed(remit):
    mission = remit.fire([calls(APPEND), LAND], asking(reason="shells need a second look"))
    ask = remit.ask(mission)
    assert (ask["kind"], ask["rule"]) == ("permission", "rules[0]")
    assert "echo ran >> log" in ask["summary"]
    assert "shells need a second look" in remit.ok("approvals", "show", ask["id"][:8]).out
    assert not (remit.cwd / "log").exists()

    assert remit.respond(ask, "--approve", "--by", "first").code == 0

    assert remit.wait(mission)["status"] == "landed"
    assert (remit.cwd / "log").read_text() == "ran\n"
    asked, resolved, started, result, _ = remit.ledger(mission, "ask", "resolved", "call", "result")
    assert asked["id"] == resolved["ask"] == started["ask"] == result["ask"] == ask["id"]
    assert (resolved["outcome"], resolved["by"], resolved["actor"]) == (
        "approved",
        "first",
        "person",
    )
    assert (result["verdict"], result["rule"], result["status"]) == ("approve", "rules[0]", "ok")


def test_a_grant_does_not_cover_the_same_command_a_second_time(remit):
    mission = remit.fire([calls(APPEND), calls(APPEND), LAND], ASK_ALL)
    first = remit.ask(mission)
    remit.respond(first, "--approve")
    second = eventually(lambda: (ask := remit.ask(mission))["id"] != first["id"] and ask)
    assert remit.respond(first, "--approve").code == 1
    remit.respond(second, "--deny")
    remit.wait(mission)
    assert (remit.cwd / "log").read_text() == "ran\n"


def test_the_reason_for_a_denial_reaches_the_model_and_the_mission_goes_on(remit):
    mission = remit.fire([calls(APPEND), LAND], ASK_ALL)
    remit.respond(remit.ask(mission), "--deny", "--reason", "use the logger", "--by", "first")
    assert remit.wait(mission)["status"] == "landed"
    assert remit.told(mission)[0] == "Denied by first: use the logger"
    assert not (remit.cwd / "log").exists()


def test_two_waiting_calls_answered_in_reverse_order_each_get_their_own_answer(remit):
    mission = remit.fire([calls(sh("touch one"), sh("touch two")), LAND], ASK_ALL)
    one, two = remit.asks(mission, 2)
    assert "touch one" in one["summary"]
    assert remit.respond(two, "--approve").code == 0
    assert not (remit.cwd / "two").exists(), "calls run in order"
    assert remit.respond(one, "--deny").code == 0
    remit.wait(mission)
    assert [path.name for path in remit.cwd.iterdir()] == ["two"]


def test_of_many_racing_answers_one_wins_and_the_others_are_told_who(remit):
    mission = remit.fire([calls(APPEND), calls(sh("true")), LAND], ASK_ALL)
    listed = remit.ask(mission)

    async def race(client):
        ask = (await asks.find(client, listed["id"])).ask
        answers = [
            Answer(ask="", verdict=("approve", "deny")[n % 2], by=f"p{n}") for n in range(20)
        ]
        return await asyncio.gather(*(asks.respond(client, ask, answer) for answer in answers))

    receipts = remit.use(race)
    (winner,) = [n for n, receipt in enumerate(receipts) if receipt.won]
    assert {receipt.resolution.by for receipt in receipts} == {f"p{winner}"}
    eventually(lambda: len(remit.ledger(mission, "ignored")) == 19)
    eventually(lambda: remit.ask(mission)["id"] != listed["id"])
    assert (remit.cwd / "log").exists() == (winner % 2 == 0)
    remit.ok("mission", "stop", mission)


def test_an_answer_after_the_mission_ended_learns_who_won_and_is_recorded(remit):
    mission = remit.fire([calls(APPEND), LAND], ASK_ALL)
    ask = remit.ask(mission)
    remit.respond(ask, "--approve", "--by", "first")
    remit.wait(mission)
    late = remit.respond(ask, "--deny", "--by", "second")
    assert late.code == 1
    assert "already approved by first" in late.err
    assert eventually(lambda: remit.ledger(mission, "ignored"))[0]["by"] == "second"


def test_an_ask_that_expires_is_a_denial(remit):
    ended = remit.run([calls(APPEND), LAND], asking(timeout_s=1))
    assert ended["status"] == "landed"
    assert remit.told(ended["id"])[0] == "Nobody answered in time, so the call is denied."
    late = remit("approvals", "respond", ended["answers"][0]["ask"], "--approve")
    assert (late.code, "already expired" in late.err) == (1, True)
    assert not (remit.cwd / "log").exists()


def test_the_hosts_ceiling_bounds_every_ask_but_one_that_never_expires(own):
    own.ok("config", "set", "approval-ceiling", "1s")
    patient = own.fire([calls(APPEND), LAND], asking(timeout_s=-1))
    assert own.ask(patient)["expires_at"] is None
    for policy in (asking(), asking(timeout_s=3600)):
        assert own.run([calls(APPEND), LAND], policy)["answers"][0]["outcome"] == "expired"
    assert own.respond(own.ask(patient), "--approve").code == 0
    assert own.wait(patient)["status"] == "landed"


def test_a_question_waits_for_words(remit):
    question = call("mission_ask_attention", summary="Which port?", detail="80 or 8080")
    mission = remit.fire([calls(question), LAND], "acpx")
    ask = remit.ask(mission)
    assert (ask["kind"], ask["text"]) == ("question", "Which port?\n\n80 or 8080")
    assert remit.respond(ask, "--approve").code == 2
    assert remit.respond(ask, "--answer", "8080").code == 0
    remit.wait(mission)
    assert remit.told(mission)[0] == "8080"


def test_agents_answer_only_as_often_as_attention_allows(remit):
    question = calls(call("mission_ask_attention", summary="Go on?"))
    policy = {"attention": {"allowAgentAnswers": True, "maxAgentAnswers": 1}}
    mission = remit.fire([question, question, calls(APPEND), LAND], policy)
    answered = []
    for how, agents_may in (("--answer=yes", True), ("--answer=yes", False), ("--approve", False)):
        ask = eventually(lambda: (ask := remit.ask(mission))["id"] not in answered and ask)
        answered.append(ask["id"])
        assert remit.respond(ask, how, "--as-agent").code == (0 if agents_may else 1)
        assert remit.respond(ask, how).code == (1 if agents_may else 0)
    assert [a["actor"] for a in remit.wait(mission)["answers"]] == ["agent", "person", "person"]


def test_a_malformed_signal_is_recorded_and_ignored(remit):
    mission = remit.fire([calls(APPEND), LAND], ASK_ALL)
    ask = remit.ask(mission)["id"]
    malformed = [
        None,
        "approve",
        {"ask": ask},
        {"ask": ask, "verdict": "yes"},
        {"ask": ask, "answer": "yes"},
        {"ask": ask, "verdict": "approve", "answer": "yes"},
        {"ask": ask, "verdict": "approve", "argumnets": {}},
        {"ask": ask, "verdict": "approve", "reason": "x" * 70_000},
        {"ask": ask, "verdict": "approve", "arguments": {"a": json.loads("[" * 195 + "]" * 195)}},
        {"ask": ask[:8], "verdict": "approve"},
    ]
    for payload in malformed:
        signal(remit, mission, payload)
    eventually(lambda: len(remit.ledger(mission, "ignored")) == len(malformed))
    assert not (remit.cwd / "log").exists()
    signal(remit, mission, {"ask": ask, "verdict": "approve"})
    assert remit.wait(mission)["answers"][0]["by"] == "an unnamed client"


def test_an_ask_shows_the_diff_and_the_grant_dies_if_the_target_changes(remit):
    (remit.cwd / "link").symlink_to("harmless")
    mission = remit.fire([calls(call("write_file", path="link", content="new\n")), LAND])
    first = remit.ask(mission)
    assert "+new" in first["text"]
    (remit.cwd / "link").unlink()
    (remit.cwd / "link").symlink_to("important")
    remit.respond(first, "--approve")
    second = eventually(lambda: (ask := remit.ask(mission))["id"] != first["id"] and ask)
    assert "important" in second["text"]
    assert not (remit.cwd / "important").exists()
    remit.ok("mission", "stop", mission)


@pytest.mark.parametrize("hidden", ["x" * 9000, "sk-ant-api03-" + "Qm7" * 30])
def test_a_cut_or_redacted_ask_says_so_and_show_has_all_of_it(remit, hidden):
    mission = remit.fire([calls(sh(f"echo {hidden}; rm -r src")), LAND], ASK_ALL)
    ask = remit.ask(mission)
    assert ask["partial"]
    assert hidden not in json.dumps([ask, remit.ledger(mission)])
    assert f"echo {hidden}; rm -r src" in remit.ok("approvals", "show", ask["id"]).out
    remit.ok("mission", "stop", mission)


def test_time_spent_waiting_for_a_person_does_not_count_against_a_task(remit):
    mission = remit.fire([calls(APPEND), LAND], ASK_ALL, loop(timeout="3s"))
    ask = remit.ask(mission)
    assert remit("mission", "wait", mission, "--timeout", "3.2s").code == 5
    remit.respond(ask, "--approve")
    assert remit.wait(mission)["status"] == "landed"
    assert (remit.cwd / "log").read_text() == "ran\n"


def test_a_remembered_approval_shows_its_scope_and_covers_the_next_call_like_it(remit):
    def write(path):
        return call("write_file", path=path, content="x")

    turns = [
        calls(write("a"), write("b")),
        calls(write("c"), write(".bashrc")),
        calls(APPEND),
        LAND,
    ]
    mission = remit.fire(turns)
    first, _ = remit.asks(mission, 2)
    assert first["scope"]["text"] in remit.ok("approvals", "show", first["id"]).out
    assert remit.respond(first, "--approve", "--remember").code == 0
    shell = eventually(lambda: (a := remit.ask(mission))["tool"].endswith("shell") and a)
    assert remit.respond(shell, "--approve", "--remember").code == 2, "a redirect has no scope"
    remit.respond(shell, "--deny")
    assert remit.wait(mission)["answers"][0]["scope"] == first["scope"]
    assert sorted(path.name for path in remit.cwd.iterdir()) == ["a", "b", "c"]
    assert remit.ledger(mission, "result")[2]["ask"] == first["id"]


def test_edited_arguments_are_judged_afresh_and_the_model_is_told(remit):
    write = calls(call("write_file", path="theirs", content="x"))
    mission = remit.fire([write, write, LAND])
    first = remit.ask(mission)
    assert remit.respond(first, "--approve", "--args", '{"path": "mine"}').code == 2
    remit.respond(first, "--approve", "--args", '{"path": "mine", "content": "y"}', "--by", "first")
    second = eventually(lambda: (ask := remit.ask(mission))["id"] != first["id"] and ask)
    remit.respond(second, "--approve", "--args", '{"path": ".bashrc", "content": "y"}')
    remit.wait(mission)
    assert {path.name: path.read_text() for path in remit.cwd.iterdir()} == {"mine": "y"}
    allowed, denied, _ = remit.told(mission)
    assert allowed.startswith('[first replaced this call\'s arguments with {"path": "mine"')
    assert 'Denied: Envelope "default"' in denied


def test_a_denial_follows_its_call_into_the_task_that_recovers(remit):
    def write(path):
        return call("write_file", path=path, content="x")

    broken = {"name": "read_file", "arguments": "{"}
    turns = [{"text": "change"}, calls(write("a"), broken, write("b")), LAND]
    mission = remit.fire(turns, chain="default")
    first, second = remit.asks(mission, 2)
    remit.respond(second, "--deny")
    remit.respond(first, "--approve", "--remember")
    assert len(remit.wait(mission)["answers"]) == 2
    assert [path.name for path in remit.cwd.iterdir()] == ["a"]


def test_an_agents_approval_can_neither_change_a_command_nor_unmask_for_it(remit):
    (remit.cwd / ".env").write_text("the-secret")
    secret = {"action": "approve", "when": [{"key": "path", "op": "glob", "value": ".env"}]}
    policy = {"rules": [secret], "attention": {"allowAgentApprovals": True}}
    mission = remit.fire([calls(sh("cat .env")), LAND], policy)
    ask = remit.ask(mission)
    assert remit.respond(ask, "--approve", "--as-agent", "--args", '{"command": "id"}').code == 2
    assert remit.respond(ask, "--approve", "--as-agent").code == 0
    remit.wait(mission)
    assert "Permission denied" in remit.told(mission)[0]
