import asyncio
import json
import time
import uuid
from datetime import UTC, datetime

import pytest
from temporalio.client import Client

from remit.worker.codec import data_converter
from tests.harness import ALLOW_ALL, ASK_ALL, LAND, call, calls, eventually, processes_with, sh
from tests.mock_models import KEY, MockModels, Turn


async def answer_with_no_worker(terminal, ask, verdict, by):
    home = terminal.stack.home
    client = await Client.connect(
        home.temporal_address, data_converter=data_converter(home.codec_key)
    )
    answer = {"ask": ask["id"], "verdict": verdict, "by": by}
    await client.get_workflow_handle(ask["mission"]).signal("answer", answer)


def test_an_ask_survives_the_death_of_every_process_and_each_call_runs_once(own):
    policy = {
        "default_action": "allow",
        "rules": [{"action": "approve", "when": [{"key": "cwd", "op": "eq", "value": "."}]}],
    }
    report = call("mission_report", summary="so far so good")
    turn = calls(
        report, sh("echo before >> log"), sh("echo gated >> log", cwd="."), sh("echo after >> log")
    )
    mission = own.fire([turn, LAND], policy)
    ask = own.ask(mission)
    own.kill()

    listing = own.spawn("approvals", "list", "--json")
    assert json.loads(listing.communicate(timeout=90)[0]) == [ask | {"progress": ""}]
    assert own.spawn("approvals", "respond", ask["id"], "--approve", "--by", "first").wait(90) == 0
    own.kill()

    second = own.respond(ask, "--deny", "--by", "second")
    assert (second.code, "already approved by first" in second.err) == (1, True)

    def settled():
        # The second kill may have caught a command between its start and its result.
        shown = own.show(mission)
        for unknown in shown["asks"]:
            assert unknown["kind"] == "outcome_unknown"
            done = unknown["text"].split("echo ")[1].split()[0] in (own.cwd / "log").read_text()
            own.respond(unknown, "--deny" if done else "--approve")
        return shown["status"] != "open" and shown

    ended = eventually(settled)
    assert (ended["status"], len(ended["reports"])) == ("landed", 1)
    assert (own.cwd / "log").read_text() == "before\ngated\nafter\n"


def test_an_effect_that_left_no_result_is_asked_about_and_never_silently_repeated(own):
    word = f"600.{uuid.uuid4().int % 10**9}"
    missions = {}
    for name, policy in (("again", ALLOW_ALL), ("once", "--auto")):
        command = sh(f"echo ran >> {name}; test -e go || {{ setsid sleep {word} & sleep {word}; }}")
        missions[name] = own.fire([calls(command), LAND], policy)
        eventually((own.cwd / name).exists)
    line = {"command": f"echo ran >> retried; test -e go || sleep {word}", "shell": "true"}
    task = {"id": "a", "handler": "tools", "tools": {"name": "local_shell", "args": line}}
    retrying = own.fire(None, ALLOW_ALL, {"tasks": [task | {"retry_on_failure": 2}]})
    eventually((own.cwd / "retried").exists)
    own.kill("worker")
    eventually(lambda: not processes_with(word))
    (own.cwd / "go").touch()

    own.respond(own.ask(retrying), "--deny")
    assert (own.wait(retrying)["status"], (own.cwd / "retried").read_text()) == (
        "derailed",
        "ran\n",
    )

    for name, verdict in (("again", "--approve"), ("once", "--deny")):
        ask = own.ask(missions[name])
        assert (ask["kind"], (own.cwd / name).read_text()) == ("outcome_unknown", "ran\n")
        own.respond(ask, verdict)
        assert own.wait(missions[name])["status"] == "landed"
    assert [(own.cwd / name).read_text() for name in missions] == ["ran\nran\n", "ran\n"]
    assert "may have taken effect" in own.told(missions["once"])[0]


@pytest.mark.long
def test_a_model_call_and_reads_just_go_on_after_a_crash_and_watch_misses_nothing(own):
    turns = [Turn(calls=[("stat_file", {"path": "."})])] * 3 + [Turn(fault="hang")]
    with MockModels([*turns, Turn(calls=[("mission_finish", {"status": "landed"})])]) as server:
        own.env["MOCK_KEY"] = KEY
        own.backend("--type=openai", "--url", server.url_for("openai"), "--api-key-env=MOCK_KEY")
        mission = own.fire(None)
        watching = own.spawn("mission", "watch", mission, "--json")
        first = watching.stdout.readline()
        assert server.hanging.wait(60)
        own.kill()
        # Nothing but the watching command is left to revive the stack.
        lines = [first, *watching.stdout]
    assert (watching.wait(60), len(server.requests)) == (0, 5)
    assert server.requests[3].body == server.requests[4].body
    seen = [entry["kind"] for entry in map(json.loads, lines) if entry["kind"] != "delta"]
    assert seen == [entry["entry"] for entry in own.ledger(mission)]
    assert not [
        path for path in own.home.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()
    ]


def test_with_no_worker_an_answer_in_time_counts_and_a_late_one_never_approves(own):
    policy = {"rules": [{"action": "approve", "timeout_s": 12}]}
    missions = [own.fire([calls(sh(f"touch {name}")), LAND], policy) for name in ("early", "late")]
    early, late = map(own.ask, missions)
    own.kill("worker")

    asyncio.run(answer_with_no_worker(own, early, "approve", "first"))
    asyncio.run(answer_with_no_worker(own, early, "deny", "second"))
    deadline = max(datetime.fromisoformat(ask["expires_at"]) for ask in (early, late))
    time.sleep((deadline - datetime.now(UTC)).total_seconds() + 0.5)
    asyncio.run(answer_with_no_worker(own, late, "approve", "third"))
    own.kill("temporal")

    answers = [own.wait(mission)["answers"][0] for mission in missions]
    assert [(a["outcome"], a["by"]) for a in answers] == [("approved", "first"), ("expired", "")]
    assert [path.name for path in own.cwd.iterdir()] == ["early"]


@pytest.mark.parametrize("server", ["postgres", "temporal"])
@pytest.mark.long
def test_the_worker_revives_a_server_and_the_running_command_keeps_its_result(own, server):
    command = sh("echo ran >> log; until test -e go; do sleep 0.05; done")
    mission = own.fire([calls(command), calls(sh("touch next")), LAND], ALLOW_ALL)
    eventually((own.cwd / "log").exists)
    own.kill(server)
    (own.cwd / "go").touch()
    eventually((own.cwd / "next").exists)
    ended = own.wait(mission)
    assert (ended["status"], ended["answers"], (own.cwd / "log").read_text()) == (
        "landed",
        [],
        "ran\n",
    )


def test_a_pinned_envelope_that_was_altered_lets_nothing_run(own):
    mission = own.fire([calls(sh("true")), calls(sh("touch a")), LAND], ASK_ALL)
    ask = own.ask(mission)
    pin = own.show(mission)["envelope"]["sha256"]
    update = "UPDATE pins SET body = $2 WHERE sha256 = $1"
    own.use(lambda client: client.database.fetch(update, pin, json.dumps(ALLOW_ALL).encode()))
    own.kill("worker")
    own.respond(ask, "--approve")
    ended = own.wait(mission)
    assert (ended["status"], "was altered" in ended["reason"]) == ("derailed", True)
    assert own.ledger(mission, "call") == []
