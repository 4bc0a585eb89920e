import asyncio
import json
import os
from datetime import UTC, datetime

import pytest

from remit.cli import asks
from remit.cli.signing import Signer
from remit.definitions.answers import Answer
from remit.definitions.quorum import grants_call, vote_of
from remit.policies.problems import Invalid
from remit.store.ledger import Entry
from remit.worker.codec import data_converter
from remit.workflows.state import GateState
from tests.approving import Key, agent_holding, approve, guarded, keys, next_ask, signed, ssh
from tests.harness import LAND, LOOP, call, calls, eventually, sh

APPEND = sh("echo ran >> log")


def send(remit, mission, *payloads):
    async def work(client):
        for payload in payloads:
            assert await client.signal(mission, "answer", payload)

    remit.use(work)


def write(path, content="x"):
    return call("write_file", path=path, content=content)


def edit(path):
    return "--args", json.dumps({"path": path, "content": "edited"})


def verifies(remit, mission):
    export = remit.ok("audit", "export", mission).out
    return remit.ok("audit", "verify", "-", "--json", stdin=export.encode()).json


def test_a_quorum_takes_distinct_members_and_nothing_else_counts(remit, tmp_path):
    one, spare, two, outsider = keys(tmp_path, "one", "spare", "two", "outsider")
    policy = guarded({"name": "first", "keys": [one.line, spare.line]}, two, quorum=2)
    policy["attention"] = {"allowAgentApprovals": True}
    mission = remit.fire([calls(APPEND), calls(APPEND), LAND], policy)
    ask = remit.ask(mission)

    unsigned = remit.respond(ask, "--approve", "--by", "first")
    assert (unsigned.code, "not signed" in unsigned.err, "--key" in unsigned.err) == (1, True, True)
    assert "signing for" not in unsigned.err
    assert remit.respond(ask, "--deny").code == 1
    assert outsider.fingerprint in approve(remit, ask, outsider).err
    assert approve(remit, ask, one, "--as-agent").code == 2
    counted = approve(remit, ask, one)
    assert (counted.code, "echo ran >> log" in counted.err) == (0, True)
    assert "needs 1 more of ops (so far: first)" in counted.out
    assert "first has approved it already" in approve(remit, ask, spare).err
    assert eventually(lambda: "1 more of ops" in remit.ok("approvals", "list").out)
    assert eventually(lambda: "so far: first" in remit.ok("approvals", "show", ask["id"]).out)

    denial, approval = signed(remit, ask, two, verdict="deny"), signed(remit, ask, two)
    altered = [
        denial | {"verdict": "approve"},
        approval | {"verdict": "deny"},
        approval | {"arguments": {"command": "id"}},
        approval | {"reason": "put in their mouth"},
        approval | {"actor": "agent"},
        approval | {"signature": "nonsense"},
    ]
    send(remit, mission, *altered)
    eventually(lambda: len(remit.ledger(mission, "ignored")) == 4 + len(altered))
    assert not (remit.cwd / "log").exists()

    send(remit, mission, approval | {"by": "somebody else"})
    again = next_ask(remit, ask)
    assert (remit.cwd / "log").read_text() == "ran\n"
    send(remit, mission, approval | {"ask": again["id"]})
    assert approve(remit, again, one).code == 0
    assert remit.respond(again, "--deny", "--key", two.path, "--reason", "once will do").code == 0

    approved, denied = remit.wait(mission)["answers"]
    assert (approved["by"], approved["verified"]) == ("first and two", True)
    assert [vote["key"] for vote in approved["votes"]] == [one.fingerprint, two.fingerprint]
    assert (denied["outcome"], denied["by"], denied["verified"]) == ("denied", "two", True)
    assert remit.told(mission)[1] == "Denied by two: once will do"
    assert (remit.cwd / "log").read_text() == "ran\n"
    assert {entry["verified"] for entry in remit.ledger(mission, "ignored")} == {False}
    assert verifies(remit, mission)["signatures"] == 4
    for person, verdicts in (("first", ["approved"]), ("two", ["denied", "approved"])):
        wanted = ("--person", person, "--verdict", "approved", "--verdict", "denied", "--json")
        assert [r["verdict"] for r in remit.ok("audit", "show", mission, *wanted).json] == verdicts
    assert "ignored an answer" not in (told := remit.ok("audit", "show", mission).out)
    assert "an answer by first: it is not signed" in told

    vote = approved["votes"][1]
    (tmp_path / "signers").write_text(f"two {two.line}")
    (tmp_path / "sig").write_text(vote["signature"])
    check = ("-f", tmp_path / "signers", "-I", "two", "-n", "answer@remit", "-s", tmp_path / "sig")
    assert "Good" in ssh("ssh-keygen", "-Y", "verify", *check, stdin=vote["statement"].encode())


def test_the_key_is_found_in_the_agent_or_the_home_and_a_passphrase_is_asked_for(remit, tmp_path):
    (tmp_path / ".ssh").mkdir()
    held, other, by_hand = keys(tmp_path, "held", "other", "by_hand")
    locked = Key.make(tmp_path / ".ssh", "id_ecdsa", "-t", "ecdsa", passphrase="open sesame")
    mission = remit.fire([calls(APPEND), LAND], guarded(held, locked, by_hand, quorum=3))
    ask = remit.ask(mission)
    respond = ("approvals", "respond", ask["id"], "--approve")

    with agent_holding(other, held) as socket:
        held.path.unlink()
        assert "so far: held" in remit.ok(*respond, env={"SSH_AUTH_SOCK": socket}).out
    askpass = remit.write("askpass", '#!/bin/sh\necho "$TYPED"\n')
    askpass.chmod(0o755)
    env = {"HOME": str(tmp_path), "SSH_ASKPASS": str(askpass), "SSH_ASKPASS_REQUIRE": "force"}
    wrong = remit(*respond, env=env | {"TYPED": "wrong"})
    assert (wrong.code, "could not sign" in wrong.err) == (2, True)
    assert "held, id_ecdsa" in remit.ok(*respond, env=env | {"TYPED": "open sesame"}).out
    assert remit(*respond, "--key", "nowhere").code == 2

    signature = by_hand.sign(remit.ok("approvals", "statement", ask["id"]).out)
    send(remit, mission, {"ask": ask["id"], "verdict": "approve", "signature": signature})
    assert remit.wait(mission)["answers"][0]["by"] == "held and id_ecdsa and by_hand"


def test_of_twenty_approvers_who_race_one_decides_and_nineteen_are_told(remit, tmp_path):
    people = keys(tmp_path, *(f"p{n}" for n in range(20)))
    mission = remit.fire([calls(APPEND), LAND], guarded(*people))
    listed = remit.ask(mission)

    async def race(client):
        ask = (await asks.find(client, listed["id"])).ask
        racing = (
            asks.respond(
                client,
                ask,
                Answer(ask="", verdict=("approve", "deny")[n % 2]),
                Signer({"PATH": os.defpath}, str(key.path)),
            )
            for n, key in enumerate(people)
        )
        return await asyncio.gather(*racing)

    receipts = remit.use(race)
    (winner,) = [n for n, receipt in enumerate(receipts) if receipt.won]
    told = [receipt.told("a") for receipt in receipts if not receipt.won]
    assert [f"by p{winner} (verified)" in line for line in told] == [True] * 19
    assert len(remit.wait(mission)["answers"]) == 1
    assert (remit.cwd / "log").exists() == (winner % 2 == 0)


def test_edited_arguments_need_a_whole_quorum_of_fresh_signatures(remit, tmp_path):
    one, two = keys(tmp_path, "one", "two")
    mission = remit.fire([calls(write("theirs")), LAND], guarded(one, two, tools="", quorum=2))
    first = remit.ask(mission)
    approve(remit, first, one)
    assert "judged afresh" in approve(remit, first, two, *edit("mine")).out
    second = next_ask(remit, first)
    assert ("+edited" in second["text"], second["votes"]) == (True, [])
    approve(remit, second, one, *edit("mine"))
    third = next_ask(remit, first, second)
    approve(remit, third, one)
    assert not list(remit.cwd.iterdir())
    approve(remit, third, two)
    assert [a["outcome"] for a in remit.wait(mission)["answers"]] == [
        "edited",
        "edited",
        "approved",
    ]
    assert [path.name for path in remit.cwd.iterdir()] == ["mine"]
    assert verifies(remit, mission)["ok"]


def test_an_edit_or_a_standing_grant_does_not_pass_another_envelopes_approvers(remit, tmp_path):
    one, two = keys(tmp_path, "one", "two")
    in_prod = [{"key": "path", "op": "glob", "value": "prod*"}]
    own = guarded(two, tools="local_fs", tool="write_file", when=in_prod, timeout_s=-1)
    (agents := remit.cwd / ".remit" / "agents").mkdir(parents=True)
    (agents / "scribe.md").write_text("---\nname: scribe\ndescription: d\n---\nWrite.\n")
    own["default_action"] = "allow"
    (agents.parent / "hitl-policy-scribe.json").write_text(json.dumps(own))
    turns = [calls(write(path)) for path in ("a", "b", "c", "d", "prod2")]
    mission = remit.fire([*turns, LAND], guarded(one, tools="local_fs"), chain="scribe")

    first = remit.ask(mission)
    approve(remit, first, one, *edit("alone"))
    second = next_ask(remit, first)
    approve(remit, second, one, *edit("prod1"))
    third = next_ask(remit, first, second)
    assert [need["envelope"] for need in third["needs"]] == ["test", "scribe"]
    assert "stays open" in approve(remit, third, two).out
    approve(remit, third, one)
    fourth = next_ask(remit, third)
    approve(remit, fourth, one, "--remember")
    last = next_ask(remit, fourth)
    assert "prod2" in last["summary"]
    remit.respond(last, "--deny", "--key", two.path)
    remit.wait(mission)
    assert sorted(path.name for path in remit.cwd.glob("[a-z]*")) == ["alone", "c", "d", "prod1"]
    assert verifies(remit, mission)["ok"]


def test_an_approval_stands_only_if_the_whole_quorum_signed_for_that(remit, tmp_path):
    one, two = keys(tmp_path, "one", "two")
    turns = [calls(write("a")), calls(write("b"), write("c")), calls(write("d")), LAND]
    mission = remit.fire(turns, guarded(one, two, tools="", quorum=2))
    first = remit.ask(mission)
    approve(remit, first, one)
    assert "rest of the mission" not in approve(remit, first, two, "--remember").out
    second, _ = remit.asks(mission, 2)
    approve(remit, second, one, "--remember")
    assert "rest of the mission" in approve(remit, second, two, "--remember").out
    assert len(remit.wait(mission)["answers"]) == 3
    assert sorted(path.name for path in remit.cwd.iterdir()) == ["a", "b", "c", "d"]
    assert verifies(remit, mission)["signatures"] == 4


def test_whoever_signed_the_firing_cannot_approve_and_an_unsigned_one_is_refused(remit, tmp_path):
    firer, spare, two, stranger = keys(tmp_path, "firer", "spare", "two", "stranger")
    policy = guarded({"name": "firer", "keys": [firer.line, spare.line]}, two, exclude_firer=True)
    fire = ("mission", "fire", *remit.options(LOOP, [calls(APPEND), LAND], policy), "go", "--json")
    for env, why in (
        ({}, "not signed"),
        ({"REMIT_SIGNING_KEY": str(stranger.path)}, "none of its"),
    ):
        refused = remit(*fire, env=env)
        assert (refused.code, why in refused.err) == (2, True)

    mission = remit.ok(*fire, env={"REMIT_SIGNING_KEY": str(firer.path)}).json["id"]
    ask = remit.ask(mission)
    for options in ((), ("--args", '{"command": "id"}')):
        assert "firer fired this mission" in approve(remit, ask, spare, *options).err
    assert approve(remit, ask, two).code == 0
    remit.wait(mission)
    assert (remit.cwd / "log").read_text() == "ran\n"
    assert verifies(remit, mission)["fired_by_key"] == firer.fingerprint


def test_a_child_bars_whoever_signed_its_parent_and_denies_if_nobody_did(remit, tmp_path):
    firer, two = keys(tmp_path, "firer", "two")
    (remit.cwd / ".remit").mkdir()
    careful = json.dumps(guarded(firer, two, exclude_firer=True) | {"compute": {"maxTurns": 1}})
    (remit.cwd / ".remit" / "hitl-policy-careful.json").write_text(careful)
    run = {"name": "local_shell", "args": {"command": "touch made"}}
    chain = {"id": "job", "tasks": [{"id": "a", "handler": "tools", "tools": run}]}
    (remit.cwd / ".remit" / "chain-agent-job.json").write_text(json.dumps(chain))
    start = call("mission_start", agent="job", intent="go", policy="careful")
    options = remit.options(LOOP, [calls(start), LAND], {"default_action": "allow"})
    fire = ("mission", "fire", *options, "go", "--json")

    (child,) = remit.wait(remit.ok(*fire).json["id"])["children"]
    assert "the firing is not signed" in remit.ledger(child, "result")[0]["error"]

    parent = remit.ok(*fire, env={"REMIT_SIGNING_KEY": str(firer.path)}).json["id"]
    (child,) = eventually(lambda: remit.show(parent)["children"])
    ask = remit.ask(child)
    assert (approve(remit, ask, firer).code, approve(remit, ask, two).code) == (1, 0)
    remit.wait(parent)
    assert (remit.cwd / "made").exists()
    assert f"started mission {child}" in remit.ok("audit", "show", parent).out
    assert verifies(remit, child)["signatures"] == 1


def test_a_signature_does_not_serve_for_the_same_ask_opened_again(remit, tmp_path):
    (one,) = keys(tmp_path, "one")
    (link := remit.cwd / "link").symlink_to("a")
    mission = remit.fire([calls(write("link")), LAND], guarded(one, tools=""))
    listed = remit.ask(mission)
    ask = remit.use(lambda client: asks.find(client, listed["id"])).ask
    earlier = ask.model_copy(update={"opened_at": datetime(2020, 1, 1, tzinfo=UTC)})
    answer, signer = Answer(ask="", verdict="approve"), Signer(remit.env, str(one.path))
    receipt = remit.use(lambda client: asks.respond(client, earlier, answer, signer))
    assert "for something else" in receipt.refusal
    assert not link.exists()
    remit.ok("mission", "stop", mission)


def test_an_ask_whose_stored_text_is_not_the_calls_cannot_be_signed(remit, tmp_path):
    (one,) = keys(tmp_path, "one")
    mission = remit.fire([calls(sh("rm -r src")), LAND], guarded(one))
    ask = remit.ask(mission)
    alter = "UPDATE ledger SET data = replace(data::text, 'rm -r', 'ls')::json WHERE mission = $1"
    remit.use(lambda client: client.database.fetch(alter, mission))
    for refused in (remit("approvals", "show", ask["id"]), approve(remit, ask, one)):
        assert (refused.code, "was altered" in refused.err) == (2, True)
    listed = next(each for each in remit.use(asks.pending) if each.id == ask["id"])
    misread, answer = listed.model_copy(update={"text": "ls"}), Answer(ask="", verdict="approve")
    with pytest.raises(Invalid, match="was altered"):
        remit.use(lambda c: asks.respond(c, misread, answer, Signer(remit.env, str(one.path))))
    shown = remit("audit", "show", mission)
    assert (shown.code, "BROKEN" in shown.out) == (1, True)
    remit.ok("mission", "stop", mission)


def test_an_unknown_outcome_takes_the_approvers_of_its_call(remit, tmp_path):
    (one,) = keys(tmp_path, "one")
    mission = remit.fire([calls(APPEND), LAND], guarded(one))
    first = remit.ask(mission)
    lost = Entry(key=f"{first['call']}/start/0", kind="call", data={"tool": first["tool"]})
    remit.use(lambda client: client.ledger.append(mission, [lost]))
    approve(remit, first, one)
    unknown = next_ask(remit, first)
    assert (unknown["kind"], unknown["needs"]) == ("outcome_unknown", first["needs"])
    assert remit.respond(unknown, "--approve").code == 1
    assert not (remit.cwd / "log").exists()
    approve(remit, unknown, one)
    remit.wait(mission)
    assert (remit.cwd / "log").read_text() == "ran\n"
    assert remit.ok("audit", "show", mission).out.count("left no result") == 1


@pytest.mark.long
def test_a_crash_loses_no_signature_and_repeats_no_call_without_new_ones(own, tmp_path):
    one, two = keys(tmp_path, "one", "two")
    slow = sh("echo ran >> log; [ $(wc -l < log) = 2 ] || sleep 600")
    mission = own.fire([calls(slow), LAND], guarded(one, two, quorum=2))
    first = own.ask(mission)
    approve(own, first, one), approve(own, first, two)
    eventually((own.cwd / "log").exists)
    own.kill("worker")
    unknown = next_ask(own, first)
    assert (unknown["kind"], unknown["needs"]) == ("outcome_unknown", first["needs"])
    assert own.respond(unknown, "--approve").code == 1
    approve(own, unknown, one)
    own.kill("worker")
    approve(own, unknown, two)
    own.wait(mission)
    assert (own.cwd / "log").read_text() == "ran\nran\n"
    assert own.ok("audit", "show", mission).out.count("left no result") == 1


def test_a_quorums_progress_is_part_of_what_a_workflow_carries_over(remit, tmp_path):
    one, two = keys(tmp_path, "one", "two")
    listed = remit.ask(remit.fire([calls(APPEND), LAND], guarded(one, two, quorum=2)))
    approve(remit, listed, one)
    (ask,) = eventually(
        lambda: [a for a in remit.use(asks.pending) if a.id == listed["id"] and a.votes]
    )
    converter = data_converter(None).payload_converter
    state = converter.to_payloads([GateState(open={ask.id: ask})])
    carried = converter.from_payloads(state, [GateState])[0].open[ask.id]
    last = vote_of(carried, Answer(**signed(remit, listed, two)))
    assert not grants_call(carried, [last])
    assert grants_call(carried, [*carried.votes, last])
    remit.ok("mission", "stop", ask.mission)


@pytest.mark.long
def test_a_quorum_is_carried_over_when_the_workflow_continues_as_new(remit, tmp_path):
    one, two = keys(tmp_path, "one", "two")
    mission = remit.fire([calls(APPEND), LAND], guarded(one, two, quorum=2))
    ask = remit.ask(mission)
    approve(remit, ask, one)

    async def lengthen(client):
        first = (await client.describe(mission)).run_id
        for _ in range(42):
            await asyncio.gather(*(client.signal(mission, "noise", None) for _ in range(50)))
        return first

    first = remit.use(lengthen)
    eventually(lambda: remit.use(lambda client: client.describe(mission)).run_id != first)
    assert "has approved it already" in approve(remit, ask, one).err
    assert "approved by one and two" in approve(remit, ask, two).out
    assert remit.wait(mission)["status"] == "landed"
