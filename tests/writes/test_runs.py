"""What an agent may do in a write run, and each way in which one ends."""

import asyncio
import json
import signal
import socket
import sys
from pathlib import Path

import pytest

from remit.cli import running
from tests.acp.scripted import Scripted, envelope
from tests.harness import ALLOW_ALL, ASK_ALL, LAND, call, calls, eventually, loop, sh
from tests.writes.projects import arguments, git, in_commit, land, on_disk, project, put, write_run

EDIT = calls(call("write_file", path="new.txt", content="new\n"))
DECLARED = "---\nname: fixer\ndescription: Fixes things.\n{}---\nFix what you are asked to.\n"


def started(remit, turns, *more, **options):
    """The command's process, and the run's id."""
    process = remit.spawn(*arguments(remit, turns, *more, **options))
    line = next(line for line in process.stderr if line.startswith("mission "))
    return process, line.split()[1].rstrip(":")


def at_work(remit):
    project(remit.cwd)
    process, run = started(remit, [calls(sh("echo x > new.txt; sleep 600")), LAND])
    eventually((remit.home / "checkouts" / run / "new.txt").exists)
    return process, run


def captured(remit, run):
    review = remit.ok("write", "review", run, "--json").json
    eventually(lambda: not list((remit.home / "checkouts").glob(f"{run}*")))
    return review["state"], review["files"]


def terminate(remit, run):
    async def work(client):
        await (await client.temporal()).get_workflow_handle(run).terminate()

    remit.use(work)


def test_only_a_repository_with_a_commit_will_do(remit):
    for wanted in ("starts in a git checkout", "has no commit"):
        result = remit("write", "run", "default", "--task", "x")
        assert (result.code, wanted in result.err) == (2, True)
        git(remit.cwd, "init", "-q")
    assert "--task is empty" in remit("write", "run", "default", "--task", " ").err


@pytest.mark.parametrize("agent", ["default", "fixer"])
def test_edits_are_allowed_by_default_and_the_checkout_is_not_touched(remit, agent):
    project(remit.cwd, {".remit/agents/fixer.md": DECLARED.format(""), "sub/a": "a\n"})
    top, before = remit.cwd, on_disk(remit.cwd, with_git=True)
    remit.cwd = top / "sub"
    remit.write = lambda name, data, write=remit.write: write(f"../{name}", data).resolve()
    turns = [EDIT, LAND] if agent == "fixer" else [{"text": "code"}, EDIT, LAND]
    result = remit(*arguments(remit, turns, "--timeout", "60s", policy=None, agent=agent))
    assert result.code == 0, result.err
    assert result.err.splitlines()[-1].startswith("finished")
    assert all(text in result.out for text in ("sha256:", "added   new.txt", "remit write review"))
    assert on_disk(top, with_git=True) == before


@pytest.mark.parametrize(("policy", "posture"), [("read_only", ""), (None, "posture: read_only\n")])
def test_a_chosen_envelope_or_posture_still_holds(remit, policy, posture):
    project(remit.cwd, {".remit/agents/fixer.md": DECLARED.format(posture)})
    result = write_run(remit, [EDIT, LAND], policy=policy, agent="fixer")
    assert (result.code, result.json["state"], result.json["hash"]) == (0, "empty", None)
    assert "no change, so no patch is stored" in result.err
    assert remit.ledger(result.json["id"], "result")[0]["status"] == "denied"


def test_no_host_and_none_of_gits_files_is_in_reach_even_when_approved(remit):
    project(remit.cwd, {"a.txt": "one\n", "private/key": "withheld\n"})
    with socket.create_server(("127.0.0.1", 0)) as server:
        host = f"127.0.0.1:{server.getsockname()[1]}"
        private = {"key": "path", "op": "glob", "value": f"{remit.cwd}/private/**"}
        rules = [
            {"tools": "local_shell", "action": "approve"},
            {"tools": "local_fs", "action": "deny", "when": [private]},
        ]
        policy = ALLOW_ALL | {"rules": rules, "network": {"hosts": [host]}}
        line = (
            f"env | grep -i proxy; echo > /dev/tcp/{host.replace(':', '/')}; touch .git/x;"
            f"cat private/key {remit.cwd}/a.txt; echo two > a.txt"
        )
        others = [call("web_get", url=f"http://{host}/"), call("git_add", paths=["a.txt"])]
        others += [
            call("write_file", path=".git/y", content=""),
            call("read_file", path="private/key"),
        ]
        process, run = started(remit, [calls(sh(line), *others), LAND], policy=policy)
        ask = remit.ask(run)
        assert "Network: none." in ask["text"]
        remit.respond(ask, "--approve")
        process.communicate()
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    shell, *told = remit.told(run)[:5]
    assert all(text in shell for text in ("refused", "Read-only", "No such file"))
    assert not any(text in shell for text in ("_proxy=", "withheld\\n"))
    assert all(text.startswith("Denied") for text in told)
    assert captured(remit, run) == ("pending", ["a.txt"])


@pytest.mark.long
def test_a_registered_mcp_server_is_kept_from_a_write_run(remit):
    project(remit.cwd)
    server = (Path(__file__).parents[1] / "activities/mcp_server.py").read_text()
    remit.ok("mcp", "add", "withheld", "--", sys.executable, remit.write("server.py", server))
    turns = [calls(call("withheld.echo", text="hi")), LAND]
    try:
        usual, run = remit.run(turns, ALLOW_ALL), write_run(remit, turns).json
    finally:
        remit.ok("mcp", "remove", "withheld")
    assert remit.told(usual["id"])[0] == "hi"
    assert "unknown tool" in remit.told(run["id"])[0]


def test_git_reads_work_in_the_worktree(remit):
    project(remit.cwd)
    reads = calls(sh("echo two > a.txt; git status --short"), call("git_diff"), call("git_log"))
    status, diff, log = remit.told(write_run(remit, [reads, LAND]).json["id"])[:3]
    assert (" M a.txt" in status, "+two" in diff, "A commit" in log) == (True, True, True)


def test_set_up_has_the_network_and_is_in_the_ledger_but_not_in_the_patch(remit):
    project(remit.cwd)
    setup = 'mkdir deps; echo lib > deps/x; echo "installed through ${https_proxy:?}"'
    run = write_run(remit, "cp deps/x used", "--setup", setup).json
    assert run["files"] == ["used"]
    assert remit.ledger(run["id"], "print")[0]["text"].startswith("installed through http")
    result = write_run(
        remit, [EDIT, LAND], "--setup", "touch a; echo no luck >&2; echo bye; exit 7"
    )
    assert (result.code, result.json["status"]) == (1, "derailed")
    assert "set-up failed (exit code 7: no luck | bye)" in result.json["reason"]
    assert remit.ledger(result.json["id"], "model") == []
    assert captured(remit, result.json["id"]) == ("empty", [])


def test_an_acp_agents_edit_needs_no_ask_and_lands(remit):
    project(remit.cwd)
    story = """
assert write(**{"new.txt": "new\\n"}) and not write(**{".git/x": ""})
assert not os.access(".git", os.W_OK) and [s["name"] for s in servers] == ["mission"]
land()
"""
    result = write_run(remit, None, policy=None, agent=Scripted(remit, story).name)
    assert result.code == 0, result.err
    assert sorted(on_disk(remit.cwd)) == ["a.txt"]
    land(remit, result.json)
    assert in_commit(remit.cwd, f"external/{result.json['id']}")["new.txt"][1] == b"new\n"


def test_what_a_child_mission_writes_is_in_the_patch(remit):
    project(remit.cwd)
    child = remit.backend("--type", "scripted", "--script", remit.write("child.json", [EDIT, LAND]))
    chain = json.dumps(loop(provider=child) | {"id": "junior"})
    put(remit.cwd, {".remit/chain-agent-junior.json": chain})
    run = write_run(
        remit, [calls(call("mission_start", intent="write", agent="junior")), LAND]
    ).json
    assert run["files"] == ["new.txt"]
    assert not (remit.cwd / "new.txt").exists()


def test_work_that_is_too_large_for_a_patch_is_kept_until_it_is_discarded(remit):
    project(remit.cwd)
    run = write_run(remit, "truncate -s 65M huge").json
    worktree = remit.home / "checkouts" / run["id"]
    assert (run["refusal"].split(":")[0], str(worktree) in run["refusal"]) == ("too-large", True)
    assert (worktree / "huge").exists()
    remit.ok("write", "discard", run["id"])
    assert captured(remit, run["id"]) == ("discarded", [])


@pytest.mark.long
def test_work_that_capture_cannot_read_is_kept_until_it_is_discarded(remit):
    process, run = at_work(remit)
    (remit.home / "checkouts" / f"{run}.git/baseline.json").write_text("")
    process.send_signal(signal.SIGINT)
    assert "No patch is stored. unreadable: " in process.communicate()[0]
    assert (remit.home / "checkouts" / run / "new.txt").exists()
    remit.ok("write", "discard", run)
    assert captured(remit, run) == ("discarded", [])


@pytest.mark.long
def test_the_worktree_and_its_set_up_last_through_continue_as_new(remit):
    project(remit.cwd)
    policy = ASK_ALL | {"rules": [{"tools": "local_fs", "action": "allow"}]}
    turns = [EDIT, calls(sh("cp ready later")), LAND]
    process, run = started(remit, turns, "--setup", "echo set > ready", policy=policy)
    ask = remit.ask(run)

    async def flood(client):
        while (now := await client.describe(run)).run_id == now.raw_info.first_run_id:
            await asyncio.gather(*(client.signal(run, "noise", None) for _ in range(50)))

    remit.use(flood)
    remit.respond(ask, "--approve")
    process.communicate()
    assert (process.returncode, captured(remit, run)) == (0, ("pending", ["later", "new.txt"]))
    assert sum("running set-up" in e["text"] for e in remit.ledger(run, "workspace")) == 1


def test_a_run_that_crashes_is_captured(remit):
    project(remit.cwd)
    result = write_run(remit, [EDIT], agent=loop())
    assert (result.code, result.json["status"]) == (1, "derailed")
    assert captured(remit, result.json["id"]) == ("pending", ["new.txt"])


def test_a_run_that_is_stopped_is_captured(remit):
    process, run = at_work(remit)
    process.send_signal(signal.SIGINT)
    assert f"remit write review {run}" in process.communicate()[0]
    assert (process.returncode, captured(remit, run)) == (4, ("pending", ["new.txt"]))


def test_a_run_that_times_out_is_captured(remit, monkeypatch):
    async def once_it_has_written(client, mission, timeout, after, attend=running.attend):
        while not (remit.home / "checkouts" / mission.id / "new.txt").exists():
            await attend(client, mission, timeout, after)
        return await attend(client, mission, timeout, after)

    # So that a slow machine cannot run out of time before there is anything to capture.
    monkeypatch.setattr(running, "attend", once_it_has_written)
    project(remit.cwd)
    result = write_run(remit, "echo x > new.txt; sleep 600", "--timeout", "200ms")
    assert (result.code, "timed out" in result.json["reason"]) == (4, True)
    assert captured(remit, result.json["id"]) == ("pending", ["new.txt"])


def test_a_run_is_captured_when_its_command_died_and_its_workflow_was_terminated(remit):
    process, run = at_work(remit)
    process.kill()
    process.communicate()

    assert "has no patch yet" in remit("write", "review", run).err
    terminate(remit, run)
    assert run in remit.ok("write", "list").out
    assert captured(remit, run) == ("pending", ["new.txt"])


def test_an_agent_that_waits_on_an_ask_is_ended_before_a_terminated_run_is_captured(remit):
    project(remit.cwd)
    # A call in progress keeps it alive, however long the ask waits.
    story = """
write(**{"new.txt": "x"}); request, call = shell("touch a"); reply_to(request)
update("tool_call_update", **call, status="in_progress"); shell("mkdir asked"); hang()
"""
    agent = Scripted(remit, story)
    process, run = started(remit, None, policy=envelope(), agent=agent.name)
    remit.ask(run)
    process.kill()
    process.communicate()
    assert agent.alive
    terminate(remit, run)
    assert "new.txt" in captured(remit, run)[1]
    assert not agent.alive


def test_a_run_whose_worker_is_killed_is_captured(own):
    process, run = at_work(own)
    own.kill("worker")
    own.respond(own.ask(run), "--deny")
    process.communicate()
    assert (process.returncode, captured(own, run)) == (0, ("pending", ["new.txt"]))
