import json

import pytest

from tests.harness import ALLOW_ALL, LAND, call, calls, eventually, loop, processes_with, sh

ASKS = calls(call("mission_ask_attention", summary="Which colour?"))
REPORT = calls(call("mission_report", summary="It is blue", kind="result"))
LOOK = calls(call("stat_file", path="."))


def child(remit, name, turns):
    """An agent of the workspace, with a dialog of its own."""
    backend = remit.backend("--type", "scripted", "--script", remit.write(f"{name}.json", turns))
    (remit.cwd / ".remit").mkdir(exist_ok=True)
    chain = loop(provider=backend) | {"id": name}
    (remit.cwd / ".remit" / f"chain-agent-{name}.json").write_text(json.dumps(chain))


def start(agent, **more):
    return calls(call("mission_start", intent="go", agent=agent, **more))


def child_of(remit, parent, number=0):
    return eventually(lambda: remit.show(parent)["children"][number:])[0]


def test_a_parent_gets_its_childs_outcome_and_reports(remit):
    child(remit, "scout", [REPORT, LAND])
    parent = remit.run([start("scout"), calls(call("mission_list")), LAND])
    outcome, listed = map(json.loads, remit.told(parent["id"])[:2])
    assert (outcome["status"], outcome["reports"]) == (
        "landed",
        [{"summary": "It is blue", "kind": "result"}],
    )
    assert [(m["missionId"], m["agent"]) for m in listed] == [(outcome["missionId"], "scout")]
    assert parent["children"] == [outcome["missionId"]]
    assert remit.show(outcome["missionId"])["parent"] == parent["id"]


def test_a_child_cannot_be_given_more_than_its_parent_has(remit):
    child(remit, "scout", [calls(call("write_file", path="a", content="")), LAND])
    policy = ALLOW_ALL | {"rules": [{"tool": "write_file", "action": "deny"}]}
    parent = remit.run([start("scout", policy="auto_edit"), LAND], policy)
    refused = remit.ledger(parent["children"][0], "result")[0]
    assert (refused["status"], refused["envelope"]) == ("denied", "test")
    assert not (remit.cwd / "a").exists()


@pytest.mark.parametrize(
    ("named", "cause"),
    [
        ({"agent": "../chain-agent-test.json"}, "unknown agent"),
        ({"agent": "default", "policy": "../hitl-policy-test.json"}, "unknown envelope"),
    ],
)
def test_only_pinned_names_are_taken(remit, named, cause):
    parent = remit.run([start(**named), LAND])
    assert cause in remit.told(parent["id"])[0]
    assert parent["children"] == []


def test_starting_a_child_is_gated_and_later_edits_do_not_reach_it(remit):
    child(remit, "scout", [REPORT, LAND])
    parent = remit.fire([start("scout"), LAND], "ask_always")
    ask = remit.ask(parent)
    assert "start a mission for agent scout" in ask["text"]
    assert remit.show(parent)["children"] == []
    (remit.cwd / ".remit" / "chain-agent-scout.json").write_text("broken")
    remit.respond(ask, "--approve")
    assert remit.show(remit.wait(parent)["children"][0])["status"] == "landed"


def test_children_spend_from_their_parents_budget(remit):
    child(remit, "scout", [LOOK] * 10 + [LAND])
    policy = ALLOW_ALL | {"compute": {"maxToolCalls": 6}}
    parent = remit.run([LOOK, LOOK, start("scout"), LOOK, LAND], policy)
    scout = remit.show(parent["children"][0])
    assert (scout["status"], parent["status"]) == ("stuck", "stuck")
    assert parent["id"] in scout["reason"]
    assert (parent["spend"]["tool_calls"], scout["spend"]["tool_calls"]) == (3, 3)


def test_depth_is_bounded(remit):
    child(remit, "again", [start("again"), LAND])
    mission, depth = remit.run([start("again"), LAND]), 0
    while mission["children"]:
        mission, depth = remit.show(mission["children"][0]), depth + 1
    assert depth == 3
    assert "cannot start others" in remit.told(mission["id"])[0]


@pytest.mark.long
def test_width_is_bounded_and_a_parents_end_stops_its_children(remit):
    child(remit, "scout", [ASKS, LAND])
    parent = remit.run([start("scout")] * 9 + [LAND])
    assert "8 children are open" in remit.told(parent["id"])[8]
    assert [remit.show(one)["status"] for one in parent["children"]] == ["abandoned"] * 8


@pytest.mark.parametrize("how", ["stop", "terminate"])
def test_stopping_a_parent_stops_what_its_child_runs(remit, how):
    word = f"86{len(how)}.25"
    child(remit, "scout", [calls(sh(f"sleep {word}")), LAND])
    parent = remit.fire([start("scout"), LAND], ALLOW_ALL)
    eventually(lambda: processes_with(word))

    async def end(client):
        await getattr(client, how)(await client.find(parent), "enough")

    remit.use(end)
    assert remit.wait(child_of(remit, parent))["status"] == "abandoned"
    assert processes_with(word) == []
    assert remit.wait(parent)["status"] == "abandoned"


def test_a_parent_learns_of_a_child_that_was_terminated(remit):
    child(remit, "scout", [ASKS, LAND])
    parent = remit.fire([start("scout"), LAND], ALLOW_ALL)
    scout = child_of(remit, parent)
    waits = f"remit approvals respond {remit.ask(scout)['id']}"
    eventually(lambda: any(waits in entry["text"] for entry in remit.ledger(parent, "child")))
    assert "child's ask:" in remit.ok("mission", "show", parent).out

    async def terminate(client):
        await (await client.temporal()).get_workflow_handle(scout).terminate()

    remit.use(terminate)
    assert remit.wait(parent)["status"] == "landed"
    assert json.loads(remit.told(parent)[0])["status"] == "abandoned"
