import json

from tests.approving import approve, guarded, keys, next_ask
from tests.harness import ASK_ALL, LAND, call, calls, eventually, sh


def laptop_of(team):
    laptop = team.member()
    del laptop.env["REMIT_DATABASE_URL"]
    return laptop


def test_temporals_own_command_answers_an_ask_unless_it_names_approvers(team):
    team.worker()
    member, (one,) = team.member(), keys(team.directory, "one")
    turns = [calls(call("write_file", path="a", content="x")), calls(sh("touch b")), LAND]
    mission = member.fire(turns, guarded(one))

    def signal(ask, **more):
        payload = json.dumps({"ask": ask["id"], "verdict": "approve", **more})
        team.servers.cli("workflow", "signal", "-w", mission, "--name", "answer", "-i", payload)

    signal(plain := member.ask(mission))
    signal(named := next_ask(member, plain), by="one")
    assert "not signed" in eventually(lambda: member.ledger(mission, "ignored"))[0]["why"]
    assert [path.name for path in team.workspace.iterdir()] == ["a"]
    signal(named, signature=one.sign(member.ok("approvals", "statement", named["id"]).out))
    answers = member.wait(mission)["answers"]
    assert [(a["by"], a["verified"]) for a in answers] == [
        ("an unnamed client", False),
        ("one", True),
    ]
    assert (team.workspace / "b").exists()


def test_a_laptop_with_temporal_alone_lists_reads_and_answers_what_it_can_read(team):
    one, two = keys(team.directory, "one", "two")
    ceiling = team.directory / "hitl-policy-roof.json"
    ceiling.write_text(json.dumps(guarded(one, two, quorum=2) | {"default_action": "allow"}))
    team.worker("--ceiling", ceiling)
    member, laptop = team.member(), laptop_of(team)
    asks = call("mission_ask_attention", summary="Well?", detail="x " * 2500)
    turns = [calls(sh("touch a")), calls(sh(f"touch b # {'x' * 5000}")), calls(asks), LAND]
    mission = member.fire(turns, ASK_ALL)
    ask = member.ask(mission)

    assert ask["id"] in laptop.ok("approvals", "list").out
    with_a_key = laptop.ok("approvals", "list", env={"REMIT_CODEC_KEY": "00" * 32})
    assert "cannot be read" in with_a_key.err
    for env, state in (({}, "ok"), ({"REMIT_CODEC_KEY": "00" * 32}, "warn")):
        found = {f["check"]: f["state"] for f in laptop.ok("doctor", "--json", env=env).json}
        assert found == {"temporal": "ok", "asks": state, "postgres": "warn"}
    assert "touch a" in laptop.ok("approvals", "show", ask["id"][:8]).out
    assert laptop.respond(ask, "--approve").code == 1
    assert "so far: one" in approve(laptop, ask, one).out
    assert "so far: one" in laptop.ok("approvals", "show", ask["id"]).out
    assert approve(laptop, ask, two).code == 0

    cut = next_ask(member, ask)
    shown = laptop.ok("approvals", "show", cut["id"])
    assert "cannot be approved" in shown.err
    assert ("in the inbox" in shown.out, "approvals show" in shown.out) == (True, False)
    refused = approve(laptop, cut, one)
    assert (refused.code, "REMIT_DATABASE_URL" in refused.err) == (2, True)
    assert laptop.respond(cut, "--deny", "--key", one.path).code == 0
    question = next_ask(member, cut)
    shown = laptop.ok("approvals", "show", question["id"])
    assert ("in the inbox" in shown.out, shown.err) == (True, "")
    assert laptop.respond(question, "--answer", "yes").code == 0
    member.wait(mission)
    late = approve(laptop, cut, two)
    assert (late.code, "already denied by one" in late.err) == (1, True)
    assert [path.name for path in team.workspace.iterdir()] == ["a"]
    assert not laptop.home.exists()

    assert "roof (ceiling)" in member.ok("audit", "show", mission).out
    export = member.ok("audit", "export", mission).out.encode()
    assert laptop.ok("audit", "verify", "-", "--json", stdin=export).json["signatures"] == 3
