import json
import subprocess
from unittest.mock import patch

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest

from remit.cli.idempotency import repository
from tests.harness import ALLOW_ALL, ASK_ALL, LAND, LOOP, Terminal, calls, eventually, sh

ONCE = [calls(sh("echo ran >> log")), LAND]


def job(remit, policy=ALLOW_ALL):
    return [*remit.options(LOOP, ONCE, policy), "do it", "--json", "--idempotency-key", "build-7"]


@pytest.mark.long
def test_racing_jobs_share_one_mission_whose_end_is_reported_without_temporal(remit):
    order = job(remit)
    racers = [remit.spawn("run", *order) for _ in range(3)]
    ended = [json.loads(racer.communicate()[0]) for racer in racers]
    mission = ended[0]["id"]
    assert [(end["id"], end["status"]) for end in ended] == [(mission, "landed")] * 3
    with patch("remit.cli.client.Remit.temporal", side_effect=AssertionError):
        assert remit.ok("run", *order).json["id"] == mission
    assert (remit.cwd / "log").read_text() == "ran\n"


@pytest.mark.long
def test_an_ended_mission_is_reported_after_temporal_has_forgotten_it(remit):
    order = job(remit)
    mission = remit.ok("run", *order).json["id"]

    async def forget(client):
        execution = WorkflowExecution(workflow_id=mission)
        request = DeleteWorkflowExecutionRequest(namespace="default", workflow_execution=execution)
        await (await client.temporal()).workflow_service.delete_workflow_execution(request)

    async def forgotten(client):
        return await client.describe(mission) is None

    remit.use(forget)
    eventually(lambda: remit.use(forgotten))
    again = remit.ok("run", *order)
    assert (again.json["id"], "this is how it ended" in again.err) == (mission, True)
    assert (remit.cwd / "log").read_text() == "ran\n"


def test_the_same_key_with_another_order_is_refused_and_an_empty_one_too(remit):
    order = job(remit)
    mission = remit.ok("run", *order).json["id"]
    changes = {
        "input": [word if word != "do it" else "do more" for word in order],
        "--var": [*order, "--var", "a=b"],
        "envelope": [*order, "--policy", "default"],
    }
    for part, changed in changes.items():
        refused = remit("run", *changed)
        assert refused.code == 2
        assert f"mission {mission}, which has another {part}." in refused.err
    assert "is empty" in remit("run", *order[:-1], " ").err


def test_a_key_belongs_to_a_repository_wherever_that_is_checked_out(remit, tmp_path):
    order, own = job(remit), f"team/{tmp_path.name}"
    origins = (
        f"https://job:token-1@git.example.com/{own}.git",
        f"git@git.example.com:{own}",
        f"https://git.example.com/{own}-fork.git",
    )
    missions = []
    for number, origin in enumerate(origins):
        checkout = tmp_path / f"checkout-{number}"
        subprocess.run(["git", "init", "-q", checkout], check=True)
        subprocess.run(["git", "-C", checkout, "remote", "add", "origin", origin], check=True)
        missions.append(Terminal(remit.home, checkout).ok("run", *order).json["id"])
    assert missions[0] == missions[1] != missions[2]


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("ssh://git@Git.Example.com:2222/a/b.git/", "git.example.com/a/b"),
        ("https://user:p@ss@git.example.com/a/b@c", "git.example.com/a/b@c"),
        ("git.example.com:7/b", "git.example.com/7/b"),
        ("file:///srv/a.git", "/srv/a"),
        ("/srv/a", "/srv/a"),
    ],
)
def test_a_repository_has_one_name(url, name):
    assert repository(url) == name


@pytest.mark.parametrize(
    "step", ["remit.cli.firing.draw_up", "temporalio.client.Client.start_workflow"]
)
def test_a_firing_that_died_half_way_leaves_the_key_usable(remit, step):
    order = job(remit)
    # With no last word to the store, as after `kill -9`.
    with (
        patch(step, side_effect=OSError("gone")),
        patch("remit.store.missions.Missions.end", side_effect=OSError("gone")),
    ):
        assert remit("run", *order).code == 1
    assert remit.ok("run", *order).json["status"] == "landed"
    assert (remit.cwd / "log").read_text() == "ran\n"


def test_a_rerun_attaches_to_a_waiting_mission_and_starts_no_second_after_a_cancel(remit):
    order = job(remit, ASK_ALL)
    ask = remit.ask(first := remit.ok("mission", "fire", *order).json["id"])
    waiting = remit("run", *order, "--timeout", "100ms")
    assert (waiting.code, waiting.json["id"], waiting.json["asks"]) == (5, first, [ask])

    remit.ok("mission", "stop", first)
    rerun = remit("run", *order)
    assert (rerun.code, rerun.json["id"], "pass a new key" in rerun.err) == (4, first, True)
