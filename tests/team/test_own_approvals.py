"""Whoever fires a mission writes its envelope, and can answer what that asks."""

import json
from contextlib import closing

import pytest

from tests.harness import ALLOW_ALL, ASK_ALL, LAND, call, calls, eventually, sh
from tests.team.rig import Rig
from tests.workflows.test_delegation import ASKS
from tests.writes.projects import git, project, write_run


def on(tool, glob, action):
    when = [{"key": "path", "op": "glob", "value": glob}]
    return {"tools": "local_fs", "tool": tool, "when": when, "action": action}


CEILING = ALLOW_ALL | {
    "rules": [
        on("write_file", "**/.git/**", "deny"),
        on("read_file", "**/denied.txt", "deny"),
        on("read_file", "**/asked.txt", "approve"),
    ]
}


@pytest.fixture(scope="module")
def capped(servers, tmp_path_factory):
    with closing(Rig(servers, tmp_path_factory.mktemp("capped"))) as team:
        (team.workspace / "top.json").write_text(json.dumps(CEILING))
        team.worker("--ceiling", "top.json")
        yield team


@pytest.fixture
def me(capped, tmp_path):
    member = capped.member()
    member.cwd = capped.workspace / tmp_path.name / "project"
    member.cwd.mkdir(parents=True)
    return member


def approved(me, line, policy=ASK_ALL):
    """What the ask said, and what the command did."""
    mission = me.fire([calls(sh(line)), LAND], policy)
    me.respond(ask := me.ask(mission), "--approve")
    me.wait(mission)
    return ask["text"], me.told(mission)[0]


def test_it_opens_no_wall_and_no_network_but_what_only_the_mission_withholds(me):
    project(me.cwd, {"mine.txt": "only the mission minds"})
    policy = ASK_ALL | {"rules": [on("read_file", "**/mine.txt", "approve")]}
    line = "echo x > .git/planted; git show HEAD:mine.txt; echo proxy=${HTTPS_PROXY:-none}"
    asked, told = approved(me, line, policy)
    assert not (me.cwd / ".git" / "planted").exists()
    assert "only the mission minds" in told
    assert "proxy=none" in told
    assert "Network: none" in asked


def test_a_command_that_the_ceiling_cannot_check_for_secrets_opens_nothing_either(me):
    wander = "".join(f"cd d{number}; " for number in range(200))
    asked, _ = approved(me, f"{wander}true", "--auto")
    assert "Network: none" in asked


def test_it_opens_no_history_that_holds_what_the_ceiling_withholds(me):
    project(me.cwd, {"denied.txt": "kept from all", "a.txt": "a"})
    asked, told = approved(me, "git log -p")
    assert "ceiling hides this repository's history" in asked
    assert "kept from all" not in told
    assert "hidden" in told

    listing = approved(me, "git log --oneline")[1]
    assert git(me.cwd, "rev-parse", "--short", "HEAD") in listing
    unasked = me.run([calls(sh("git log -p")), LAND], "--auto")
    assert (unasked["answers"], "kept from all" in me.told(unasked["id"])[0]) == ([], False)


def test_it_stages_no_withheld_file_and_runs_no_hook_beside_such_a_history(me):
    project(me.cwd, {"denied.txt": "kept from all"})
    for name in ("asked.txt", "a.txt"):
        (me.cwd / name).write_text("new")
    git(me.cwd, "add", "a.txt")
    git(me.cwd, "config", "user.name", "Tester")
    git(me.cwd, "config", "user.email", "tester@example.com")
    (hook := me.cwd / ".git" / "hooks" / "pre-commit").write_text("#!/bin/sh\ngit log -p > out\n")
    hook.chmod(0o755)
    turns = [calls(call("git_add", paths=["asked.txt"])), calls(call("git_commit", message="m"))]
    added, committed = me.told(me.run([*turns, LAND], ASK_ALL)["id"])[:2]
    assert "ceiling withholds asked.txt" in added
    assert "ceiling does not allow this, since its hooks" in committed
    assert not (me.cwd / "out").exists()


def test_a_write_runs_set_up_has_only_the_ceilings_network(me):
    project(me.cwd)
    ended = write_run(me, [LAND], "--setup", "echo proxy=${HTTPS_PROXY:-none}").json
    assert "proxy=none" in str(me.ledger(ended["id"], "print"))


def test_no_mission_rewrites_a_ceiling_that_lies_in_its_workspace(capped):
    me, write = capped.member(), call("write_file", path="top.json", content="{}")
    turns = [calls(call("read_file", path="top.json")), calls(write)]
    me.run([*turns, calls(sh("echo > top.json; rm top.json; touch ran")), LAND], "--auto")
    assert (capped.workspace / "ran").exists()
    assert json.loads((capped.workspace / "top.json").read_text()) == CEILING


@pytest.mark.long
def test_a_new_ceilings_attention_and_turns_reach_a_mission_that_is_open(team):
    me, worker = team.member(), team.worker()
    lenient = ALLOW_ALL | {"attention": {"allowAgentAnswers": True}}
    mission = me.fire([ASKS, {"text": "hm"}, LAND], lenient)
    ask = me.ask(mission)
    assert worker.stop() == 0
    team.worker("--ceiling", me.write("top.json", ALLOW_ALL | {"compute": {"maxTurns": 1}}))
    me.respond(ask, "--answer", "blue", "--as-agent")
    assert "attention" in eventually(lambda: me.ledger(mission, "ignored", "resolved"))[0]["why"]
    me.respond(ask, "--answer", "blue")
    assert 'maxTurns 1 in envelope "top (ceiling)"' in me.wait(mission)["reason"]
