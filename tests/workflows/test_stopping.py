import signal
import uuid

import pytest

from tests.harness import (
    ALLOW_ALL,
    ASK_ALL,
    LAND,
    LOOP,
    call,
    calls,
    eventually,
    processes_with,
    sh,
)
from tests.mock_models import KEY, MockModels, Turn


@pytest.fixture
def nap():
    """A command that leaves a grandchild behind, and the word by which both are found."""
    seconds = f"600.{uuid.uuid4().int % 10**9}"
    return sh(f"setsid sleep {seconds} & touch started; sleep {seconds}"), seconds


def test_a_stop_during_a_tool_is_recorded_and_leaves_nothing_running(remit, nap):
    command, word = nap
    mission = remit.fire([calls(command), LAND], ALLOW_ALL)
    eventually((remit.cwd / "started").exists)
    assert processes_with(word)
    stopped = remit.ok("mission", "stop", mission, "--reason", "enough", "--json").json
    assert (stopped["status"], stopped["reason"][:6]) == ("abandoned", "enough")
    assert processes_with(word) == []
    assert remit.ledger(mission, "result")[0]["status"] == "stopped"


def test_a_stop_during_a_model_call_hangs_up_on_the_provider(remit):
    with MockModels([Turn("thinking", fault="hang")]) as server:
        remit.env["MOCK_KEY"] = KEY
        url = server.url_for("openai")
        backend = remit.backend("--type=openai", "--url", url, "--api-key-env=MOCK_KEY")
        mission = remit.fire(None, more=["--backend", backend])
        assert server.hanging.wait(60)
        assert remit.ok("mission", "stop", mission, "--json").json["status"] == "abandoned"
        assert server.requests[0].hung_up.wait(10)
    assert remit.ledger(mission, "model")[0]["error"] == "it was stopped"


def test_a_stop_during_an_ask_withdraws_it(remit):
    mission = remit.fire([calls(sh("touch a")), LAND], ASK_ALL)
    ask = remit.ask(mission)
    assert (
        remit.ok("mission", "stop", mission, "--json").json["answers"][0]["outcome"] == "withdrawn"
    )
    assert remit.respond(ask, "--approve").code == 1
    assert remit("mission", "wait", mission).code == 4
    assert not (remit.cwd / "a").exists()


@pytest.mark.long
def test_a_stop_at_any_moment_is_recorded(remit):
    options = remit.options(LOOP, [calls(call("stat_file", path="."))] * 2000, ALLOW_ALL)
    for entries in range(1, 13):
        mission = remit.ok("mission", "fire", *options, "do it").out.strip()
        eventually(lambda: len(remit.ledger(mission)) >= entries)  # noqa: B023
        assert remit.ok("mission", "stop", mission, "--json").json["status"] == "abandoned"
        assert remit.ledger(mission)[-1]["entry"] == "ended"
        ran = [entry for entry in remit.ledger(mission, "result") if entry["status"] == "ok"]
        assert remit.show(mission)["spend"]["tool_calls"] >= len(ran)


@pytest.mark.parametrize("how", ["cancel", "terminate"])
def test_ending_the_workflow_through_temporal_ends_the_mission(remit, nap, how):
    command, word = nap
    mission = remit.fire([calls(command), LAND], ALLOW_ALL)
    eventually((remit.cwd / "started").exists)

    async def end(client):
        await getattr((await client.temporal()).get_workflow_handle(mission), how)()

    remit.use(end)
    ended = remit.wait(mission)
    assert (ended["status"], "Temporal" in ended["reason"]) == ("abandoned", True)
    eventually(lambda: not processes_with(word))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_run(remit, nap, number):
    command, word = nap
    process = remit.spawn("run", *remit.options(LOOP, [calls(command)], ALLOW_ALL), "do it")
    eventually((remit.cwd / "started").exists)
    process.send_signal(number)
    _, err = process.communicate(timeout=60)
    assert (process.returncode, f"abandoned: stopped by {number.name}" in err) == (4, True)
    assert processes_with(word) == []


def test_the_timeout_stops_run_unless_an_ask_is_open(remit, nap):
    options = remit.options(LOOP, [calls(nap[0])], ALLOW_ALL)
    assert remit("run", *options, "do it", "--timeout", "300ms").code == 4
    options = remit.options(LOOP, [calls(sh("true")), LAND], ASK_ALL)
    waiting = remit("run", *options, "do it", "--timeout", "4s", "--json")
    assert (waiting.code, waiting.json["status"]) == (5, "open")
    remit.respond(remit.ask(waiting.json["id"]), "--approve")
    assert remit.wait(waiting.json["id"])["status"] == "landed"


def test_ctrl_c_only_stops_watching_a_fired_mission(remit):
    options = remit.options(LOOP, [calls(sh("true")), LAND], ASK_ALL)
    process = remit.spawn("mission", "fire", *options, "do it", "--wait")
    mission = process.stderr.readline().split()[1].rstrip(":")
    next(line for line in process.stderr if "answer with" in line)
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=60)
    assert (process.returncode, remit.show(mission)["status"]) == (5, "open")
    remit.ok("mission", "stop", mission)
