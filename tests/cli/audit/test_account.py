import json
import uuid

from remit.activities.enlisting import enlist
from remit.store.ledger import Entry
from remit.store.missions import Origin
from tests.acp.scripted import Scripted
from tests.approving import approve, guarded, keys
from tests.harness import LAND, LOOP, call, calls, sh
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


def test_show_takes_no_stored_word_for_a_signature(remit, tmp_path):
    (one,) = keys(tmp_path, "one")
    turns = [calls(call("local_shell", command="true > a")), calls(sh("true")), LAND]
    fire = ("mission", "fire", *remit.options(LOOP, turns, guarded(one)), "go")
    mission = remit.ok(*fire, env={"REMIT_SIGNING_KEY": str(one.path)}).out.strip()
    ask, copy = remit.ask(mission), uuid.uuid4().hex[:12]
    assert remit.ok("audit", "show", mission, "--json").json["fired_by_key"] == one.fingerprint
    told, (refused,) = remit.ok("audit", "show", mission).out, remit.ledger(mission, "result")
    assert f"(not run, test rules[0]): {refused['error'][:40]}" in told
    assert "2 model calls, 1 tool call," in told
    vote = {"statement": "", "signature": "", "key": one.fingerprint, "name": "one"}
    answer = {"ask": ask["id"], "outcome": "approved", "at": ask["opened_at"], "votes": [vote]}

    async def make_up(client):
        await client.ledger.append(mission, [Entry(key="made", kind="resolved", data=answer)])
        charter = await client.missions.charter(mission)
        await enlist(client.missions, copy, charter, Origin(fired_by="one"), "")
        await client.missions.end(copy, "landed", "")

    remit.use(make_up)
    shown = remit("audit", "show", mission)
    assert (shown.code, "the signature of one does not verify" in shown.out) == (1, True)
    remit.ok("mission", "stop", mission)
    assert remit.ok("audit", "show", copy, "--json").json["fired_by_key"] is None
    refused = remit("audit", "verify", "-", stdin=remit.ok("audit", "export", copy).out.encode())
    assert (refused.code, "another mission's" in refused.err) == (1, True)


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
