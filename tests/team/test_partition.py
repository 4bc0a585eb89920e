import pytest

from tests.harness import ALLOW_ALL, LAND, calls, eventually, sh

WAITS = "echo x >> began; until [ -e go ]; do sleep 0.05; done; echo first >> effects"


@pytest.mark.long
def test_a_partition_between_worker_and_servers_loses_nothing_and_repeats_no_effect(
    spread, network
):
    far, files = network.machine(), spread.workspace
    worker = spread.start(spread.member(far), "worker")
    me = spread.member(network.machine())
    turns = [calls(sh(WAITS)), calls(sh("echo second >> effects")), LAND]
    mission = me.fire(turns, ALLOW_ALL)
    eventually((files / "began").exists)

    network.cut(far)
    (files / "go").touch()
    # By then Temporal has given the call up for lost, and its result is on the worker alone.
    worker.said("server out of reach")
    describe = ("workflow", "describe", "--workflow-id", mission, "--output", "json")
    eventually(lambda: "TIMEOUT_TYPE_HEARTBEAT" in spread.servers.cli(*describe))
    assert not me.ledger(mission, "result")
    network.heal(far)

    assert me.wait(mission)["status"] == "landed"
    assert (files / "began").read_text() == "x\n"
    assert (files / "effects").read_text() == "first\nsecond\n"
    assert [result["status"] for result in me.ledger(mission, "result")] == ["ok"] * 3
    assert not me.ledger(mission, "ask")
