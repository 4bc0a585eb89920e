import json
import uuid

from tests.acp.scripted import Scripted
from tests.approving import approve, guarded, keys
from tests.writes.projects import project, write_run


def test_an_external_agent_is_held_to_approvers_and_its_own_calls_are_on_record(remit, tmp_path):
    one, two = keys(tmp_path, "one", "two")
    policy = guarded(one, two, quorum=2)
    agent = Scripted(remit, 'unasked("README"); sh("touch asked"); land()', linger="50s")
    mission = agent.fire(policy)
    ask = remit.ask(mission)
    assert remit.respond(ask, "--approve").code == 1
    approve(remit, ask, one)
    assert not (remit.cwd / "asked").exists()
    approve(remit, ask, two)
    assert remit.wait(mission)["status"] == "landed"

    told = remit.ok("audit", "show", mission).out
    assert f"(ok, test rules[0], ask {ask['id']})" in told
    (unasked,) = remit.ok("audit", "show", mission, "--verdict", "unasked", "--json").json
    assert "README" in json.dumps(unasked["data"])
    export = remit.ok("audit", "export", mission).out.encode()
    assert remit.ok("audit", "verify", "-", "--json", stdin=export).json["signatures"] == 2

    checked = ("policy", "check", "--policy", remit.write("p.json", policy), "--shell", "make")
    assert "It needs 2 of ops." in remit.ok(*checked).out


def test_a_write_runs_bound_and_review_are_on_record_after_its_end(remit):
    project(remit.cwd)
    run = write_run(remit, f"echo {uuid.uuid4()} > a.txt").json
    remit.ok("write", "discard", run["id"])

    shown = remit.ok("audit", "show", run["id"], "--json").json
    assert "bound" in [file["role"] for file in shown["files"]]
    (decided,) = remit.ok("audit", "show", run["id"], "--verdict", "discarded", "--json").json
    assert decided["person"] == shown["fired_by"]
    assert decided["data"]["text"] in remit.ok("audit", "show", run["id"]).out
    remit.ok("audit", "verify", "-", stdin=remit.ok("audit", "export", run["id"]).out.encode())
