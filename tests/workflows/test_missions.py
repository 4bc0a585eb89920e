import hashlib
import json

import pytest

from tests.harness import ALLOW_ALL, ASK_ALL, LAND, call, calls, eventually, loop, sh

LOOK = calls(call("stat_file", path="."))


def bounded(**compute):
    return {"default_action": "allow", "compute": compute}


@pytest.mark.parametrize(
    ("status", "code"), [("landed", 0), ("derailed", 1), ("stuck", 3), ("abandoned", 4)]
)
def test_the_agents_verdict_is_the_state_and_the_exit_code(remit, status, code):
    finish = calls(call("mission_finish", status=status, reason="so it goes"), sh("touch after"))
    result = remit("run", *remit.options(loop(), [finish], ALLOW_ALL), "do it", "--json")
    assert (result.code, result.json["status"], result.json["reason"]) == (
        code,
        status,
        "so it goes",
    )
    assert not (remit.cwd / "after").exists()


def test_reports_and_the_latest_plan_are_kept_and_the_result_is_the_output(remit):
    turns = [
        calls(call("mission_plan", entries=[{"content": "look"}])),
        calls(call("mission_report", summary="saw it", kind="finding", refs=["a.py"])),
        calls(call("mission_plan", entries=[{"content": "look", "status": "completed"}])),
        calls(call("mission_report", summary="fixed", kind="result", detail="in a.py")),
        LAND,
    ]
    ended = remit.run(turns, "acpx")
    assert ended["output"] == "fixed\n\nin a.py"
    reports = remit.ok("mission", "reports", ended["id"][:8], "--json").json
    assert [(r["kind"], r["summary"]) for r in reports] == [
        ("finding", "saw it"),
        ("result", "fixed"),
    ]
    assert "[x] look" in remit.ok("mission", "plan", ended["id"]).out
    assert ended["plan"]["revision"] == 2
    listed = remit.ok("mission", "list", "--status", "landed", "--json").json
    assert (listed[0]["id"], listed[0]["reason"]) == (ended["id"], "done")


def test_an_agent_that_gives_no_verdict_gets_one_reminder(remit):
    assert remit.run([{"text": "all done"}, LAND])["status"] == "landed"
    silent = remit.run([{"text": "all done"}, {"text": "really"}, LAND])
    assert (silent["status"], silent["spend"]["turns"]) == ("stuck", 2)
    assert [(r["kind"], r["summary"]) for r in silent["reports"]] == [("blocker", "really")]


@pytest.mark.parametrize(("turns", "status"), [(1, "stuck"), (3, "stuck"), (4, "landed")])
def test_max_turns_counts_the_intent_and_each_reminder(remit, turns, status):
    ended = remit.run([{"text": "hm"}] * 3 + [LAND], bounded(maxTurns=turns))
    assert (ended["status"], ended["spend"]["turns"]) == (status, turns)


def test_the_default_agent_routes_works_and_lands(remit):
    ended = remit.run([{"text": "investigate"}, LOOK, LAND], chain="default")
    tasks = [entry["task"] for entry in remit.ledger(ended["id"], "model")]
    assert (ended["status"], tasks) == ("landed", ["route", "investigate", "investigate"])


def test_the_default_agent_recovers_and_at_last_explains_what_went_wrong(remit):
    broken = calls({"name": "read_file", "arguments": "{"})
    turns = [{"text": "change"}, broken, *[LOOK] * 11, {"text": "I kept looking."}]
    ended = remit.run(turns, chain="default")
    assert (ended["status"], ended["spend"]["turns"]) == ("stuck", 1)
    assert [(r["kind"], r["summary"]) for r in ended["reports"]] == [("blocker", "I kept looking.")]


def test_max_tool_calls_stops_the_call_that_would_cross_it(remit):
    turns = [calls(sh("echo x >> log"), call("nonesuch"), sh("echo x >> log")), LAND]
    assert remit.run(turns, bounded(maxToolCalls=3))["status"] == "landed"
    (remit.cwd / "log").unlink()
    ended = remit.run(turns, bounded(maxToolCalls=2))
    assert (ended["status"], "maxToolCalls 2" in ended["reason"]) == ("stuck", True)
    assert (remit.cwd / "log").read_text() == "x\n"


def test_nothing_runs_after_the_reply_that_crosses_max_tokens(remit):
    usage = {"prompt_tokens": 90, "completion_tokens": 20}
    ended = remit.run([calls(sh("touch a"), usage=usage), LAND], bounded(maxTokens=100))
    assert (ended["status"], ended["spend"]["tokens"]) == ("stuck", 110)
    assert not (remit.cwd / "a").exists()
    tasks, turns = [{"id": "a", "handler": "chat_completion"}], [{"text": "x", "usage": usage}]
    assert (
        remit.run_chain(tasks, "x", turns=turns, policy=bounded(maxTokens=100))["status"] == "stuck"
    )


def test_a_person_may_grant_an_exhausted_budget_once_more(remit):
    mission = remit.fire([LOOK] * 5 + [LAND], bounded(maxToolCalls=2, onExhausted="pause_ask"))
    first = remit.ask(mission)
    assert (first["kind"], remit.show(mission)["spend"]["tool_calls"]) == ("budget", 2)
    remit.respond(first, "--approve")
    remit.respond(
        eventually(lambda: (a := remit.ask(mission))["id"] != first["id"] and a), "--deny"
    )
    ended = remit.wait(mission)
    assert (ended["status"], ended["spend"]["tool_calls"]) == ("stuck", 4)


@pytest.mark.parametrize("allowlist", ["modelAllowlist", "backendAllowlist"])
def test_a_model_outside_the_allowlist_is_never_called(remit, allowlist):
    ended = remit.run([LAND], bounded(**{allowlist: ["other"]}))
    assert (ended["status"], ended["spend"]["model_calls"]) == ("stuck", 0)
    assert allowlist in ended["reason"]


def test_later_edits_do_not_reach_a_running_mission(remit):
    policy = remit.write("mine.json", {})
    policy.write_bytes(b'\xef\xbb\xbf{\r\n"default_action": "approve"\r\n}\r\n')
    pinned = hashlib.sha256(policy.read_bytes()).hexdigest()
    mission = remit.fire([calls(sh("true")), calls(sh("touch a")), LAND], policy)
    first = remit.ask(mission)
    for path in remit.cwd.parent.glob("*.json"):
        path.write_text(json.dumps(ALLOW_ALL))
    remit.respond(first, "--approve")
    remit.respond(
        eventually(lambda: (a := remit.ask(mission))["id"] != first["id"] and a), "--deny"
    )
    ended = remit.wait(mission)
    assert (ended["status"], ended["envelope"]) == ("landed", {"name": "mine", "sha256": pinned})


def test_auto_skips_the_envelope_but_not_the_sandbox_or_the_ledger(remit):
    outside = remit.write("outside", "private")
    ended = remit.run([calls(sh(f"touch made; cat {outside}")), LAND], "--auto")
    assert (remit.cwd / "made").exists()
    assert "private" not in remit.told(ended["id"])[0]
    assert (ended["auto"], ended["envelope"]) == (True, None)
    assert remit.ledger(ended["id"], "result")[0]["rule"] == "auto"
    assert "--auto" in remit.ok("mission", "show", ended["id"]).out


@pytest.mark.long
def test_a_long_run_continues_as_new_with_its_budget_and_edge_counts(remit):
    chain = loop()
    enough = {
        "operator": "edge_traversed_at_least",
        "edge": "chat->tools",
        "when": "450",
        "goto": "sum",
    }
    chain["tasks"][0]["transition"]["branches"].insert(0, enough)
    chain["tasks"].append({"id": "sum", "handler": "noop", "prompt_template": "{{.input}}"})
    ended = remit.run_chain(chain["tasks"], "given", turns=[LOOK] * 500)
    assert (ended["output"], ended["spend"]["tool_calls"]) == ("given", 450)
    run = remit.use(lambda client: client.describe(ended["id"]))
    assert run.run_id != run.raw_info.first_run_id
    assert len(remit.told(ended["id"])) == 450


def test_an_open_ask_keeps_its_deadline_across_continue_as_new(remit):
    mission = remit.fire([calls(sh("echo x >> log"), sh("echo y >> log")), LAND], ASK_ALL)
    first, second = remit.asks(mission, 2)
    remit.respond(second, "--approve")

    async def flood(client):
        while (run := await client.describe(mission)).run_id == run.raw_info.first_run_id:
            for _ in range(100):
                await client.signal(mission, "noise", None)

    remit.use(flood)
    assert remit.ask(mission) == first
    assert remit.respond(first, "--approve").code == 0
    assert remit.wait(mission)["status"] == "landed"
    assert (remit.cwd / "log").read_text() == "x\ny\n"


def test_a_5_mb_result_and_a_2_mb_conversation_complete_and_stay_out_of_temporal(remit):
    (remit.cwd / "big").write_text(("x" * 99 + "\n") * 50_000)
    chain = loop()
    unlimited = {"local_fs": {"_max_read_bytes": "0", "_max_output_bytes": "0"}}
    chain["tasks"][1]["execute_config"] = {"tools_policies": unlimited}
    talk = [calls(call("stat_file", path="big"), text="word " * 8000)] * 53
    ended = remit.run([calls(call("read_file", path="big")), *talk, LAND], ALLOW_ALL, chain)
    assert (ended["status"], len(remit.told(ended["id"])[0])) == ("landed", 5_000_000)
    assert (
        remit.use(lambda client: client.describe(ended["id"])).raw_info.history_size_bytes < 500_000
    )


def test_a_leaf_of_an_agent_tree_is_held_to_its_own_caps(own):
    own.ok("init")
    (own.home / "agents.toml").write_text("[envelopes.auto_edit.compute]\nmax_tool_calls = 1\n")
    leaf = own.home / "agents/tree/edit"
    leaf.mkdir(parents=True)
    (leaf.parent / "agent.md").write_text("---\nname: tree\ndescription: d\n---\nChoose.")
    (leaf / "agent.md").write_text("---\nname: edit\ndescription: d\nposture: auto_edit\n---\nGo.")
    ended = own.run([{"text": "edit"}, LOOK, LOOK, LAND], ALLOW_ALL, "tree")
    assert (ended["status"], ended["spend"]["tool_calls"]) == ("stuck", 1)
