import subprocess
from contextlib import contextmanager

import pytest

from tests.approving import approve, guarded, keys
from tests.harness import ALLOW_ALL, LAND, call, calls, eventually, sh
from tests.writes.projects import commit, git, project

GIT = "git -c user.name=Agent -c user.email=agent@example.com"
EDITS = (
    f"echo two >> a.txt; {GIT} commit -qam Mine; rm old.txt; mkdir build; echo built > build/out;"
    " chmod +x run.sh; ln -s a.txt link"
)
LOOKS = "cat link build/out new.txt; ls old.txt; test -x run.sh && git log --format=%s"
FILES = {"a.txt": "one\n", "old.txt": "old\n", "run.sh": "true\n", ".gitignore": "build\n"}
ASKS_FOR_SHELL = ALLOW_ALL | {"rules": [{"tools": "local_shell", "action": "approve"}]}


@contextmanager
def served(servers, top):
    """The repositories under `top`, from the servers' machine. Yields their URL."""
    daemon = git(top, "--exec-path") + "/git-daemon"
    argv = [daemon, "--verbose", "--export-all", f"--base-path={top}"]
    argv += [f"--listen={servers.machine.address}"]
    log = top / "daemon.log"
    with log.open("wb") as said:
        process = subprocess.Popen([*servers.machine.enter, *argv], stderr=said)
    try:
        eventually(lambda: "Ready" in log.read_text())
        yield f"git://{servers.machine.address}"
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def forge(spread, tmp_path):
    (top := tmp_path / "forge").mkdir()
    project(top / "app", FILES)
    with served(spread.servers, top) as url:
        yield url


def pool_of_two(spread, network, forge):
    """By host."""
    members = {host: spread.member(network.machine(), host) for host in ("east", "west")}
    options = ("worker", "--pool", "ci", "--repos", forge)
    workers = {host: (member, spread.start(member, *options)) for host, member in members.items()}
    for _, worker in workers.values():
        worker.said("worker started")
    return workers


def holder_of(me, mission, workers):
    said = eventually(lambda: me.ledger(mission, "workspace"))[0]["text"]
    return workers.pop("east" if "@east" in said else "west")


def clones_of(member):
    return list(member.home.glob("clones/*/[!.]*"))


def test_another_worker_lands_a_mission_whose_holder_is_killed_during_an_ask(
    spread, network, forge, tmp_path
):
    workers, me = pool_of_two(spread, network, forge), spread.member(network.machine())
    one, two = keys(tmp_path, "one", "two")
    policy = guarded(one, two, tools="local_fs", tool="edit_file", quorum=2) | ALLOW_ALL
    turns = [
        calls(sh(EDITS), call("write_file", path="new.txt", content="new\n")),
        calls(call("edit_file", path="new.txt", old_string="new", new_string="approved")),
        calls(sh(LOOKS)),
        LAND,
    ]
    on = ("--repo", f"{forge}/app", "--ref", "main", "--pool", "ci")
    mission = me.fire(turns, policy, more=on)
    ask = me.ask(mission)
    _, holder = holder_of(me, mission, workers)
    holder.kill()
    base = git(tmp_path / "forge/app", "rev-parse", "HEAD")
    commit(tmp_path / "forge/app", {"a.txt": "the branch has moved\n"})
    assert approve(me, ask, one).code == approve(me, ask, two).code == 0

    assert me.wait(mission)["status"] == "landed"
    [(host, (other, _))] = workers.items()
    cloned, taken, *_ = me.ledger(mission, "workspace")
    assert (cloned["commit"], taken["commit"], taken["epoch"]) == (base, base, 2)
    assert f"@{host} has taken over" in taken["text"]
    assert [len(answer["votes"]) for answer in me.ledger(mission, "resolved")] == [2]
    assert len(me.ledger(mission, "ask")) == 1
    seen = me.told(mission)[3].replace("\\n", "\n")
    assert "one\ntwo\nbuilt\napproved\nMine\nA commit" in seen
    assert "No such file" in seen
    assert not clones_of(other)

    git(tmp_path / "forge/app", "reset", "-q", "--hard", base)
    git(tmp_path / "forge/app", "apply", stdin=me.ok("mission", "diff", mission).out.encode())
    changed = git(tmp_path / "forge/app", "status", "--short", "--ignored").split("\n")
    assert changed == [" M a.txt", " D old.txt", " M run.sh", "?? link", "?? new.txt"]


@pytest.mark.long
def test_a_holder_that_comes_back_with_a_result_is_fenced_off(spread, network, forge):
    workers, me = pool_of_two(spread, network, forge), spread.member(network.machine())
    waits = "touch began; until [ -e go ]; do sleep 0.05; done; echo late > late.txt"
    turns = [calls(sh("echo kept > kept.txt")), calls(sh(waits)), calls(sh("ls")), LAND]
    mission = me.fire(turns, ALLOW_ALL, more=("--repo", f"{forge}/app", "--pool", "ci"))
    old, worker = holder_of(me, mission, workers)
    [began] = eventually(lambda: list(old.home.glob(f"clones/*/{mission}/began")))

    network.cut(old.machine)
    began.with_name("go").touch()
    eventually(began.with_name("late.txt").exists)
    ask = me.ask(mission)
    assert ask["kind"] == "outcome_unknown"
    network.heal(old.machine)
    assert worker.said("clone taken over")["mission"] == mission
    assert not clones_of(old)

    assert me.respond(ask, "--deny").code == 0
    assert me.wait(mission)["status"] == "landed"
    statuses = [result["status"] for result in me.ledger(mission, "result")]
    assert statuses == ["ok", "unknown", "ok", "ok"]
    patch = me.ok("mission", "diff", mission).out
    assert [line for line in patch.split("\n") if line[:4] == "diff"] == [
        "diff --git a/kept.txt b/kept.txt"
    ]


@pytest.mark.long
@pytest.mark.parametrize("server", ["postgres", "temporal"])
def test_a_holder_that_loses_one_server_loses_the_clone_and_an_approval_still_holds(
    spread, network, forge, server
):
    workers, me = pool_of_two(spread, network, forge), spread.member(network.machine())
    write = call("write_file", path="new.txt", content="new\n")
    turns = [calls(write), calls(sh("cat a.txt ./new.txt >> both.txt; rm old.txt")), LAND]
    mission = me.fire(turns, ASKS_FOR_SHELL, more=("--repo", f"{forge}/app", "--pool", "ci"))
    ask = me.ask(mission)
    old, worker = holder_of(me, mission, workers)
    rule = f"ipproto tcp dport {getattr(spread.servers, f'{server}_port')} blackhole"
    old.machine.ip(f"rule add {rule}")
    assert me.respond(ask, "--approve").code == 0

    assert me.wait(mission)["status"] == "landed"
    assert [note["epoch"] for note in me.ledger(mission, "workspace") if "epoch" in note] == [1, 2]
    assert len(me.ledger(mission, "ask")) == 1
    assert "@@ -0,0 +1,2 @@\n+one\n+new\n" in me.ok("mission", "diff", mission).out
    old.machine.ip(f"rule delete {rule}")
    assert worker.said("clone taken over")["mission"] == mission
    assert not clones_of(old)


@pytest.mark.long
def test_a_worker_clones_only_from_where_it_may_and_keeps_its_clone_through_a_drain(team, tmp_path):
    project(team.workspace / "app")
    project(tmp_path / "outside")
    me, there = team.member(), team.member()
    worker = team.worker("--pool", team.host, member=there)

    def fire(url, *turns):
        return me.fire([*turns, LAND], ALLOW_ALL, more=("--repo", url, "--pool", team.host))

    store = f"https://127.0.0.1:{team.servers.postgres_port}/app"
    assert "--repos" in me.wait(fire(store))["reason"]
    assert "outside the worker's roots" in me.wait(fire(tmp_path / "outside"))["reason"]

    waits = "touch began; until [ -e go ]; do sleep 0.05; done"
    mission = fire("app", calls(sh(waits)), calls(sh("ls")))
    [began] = eventually(lambda: list(there.home.glob(f"clones/*/{mission}/began")))
    worker.process.terminate()
    worker.said("worker draining")
    began.with_name("go").touch()
    assert worker.process.wait() == 0
    team.worker("--pool", team.host, member=there)
    assert me.wait(mission)["status"] == "landed"
    assert "began" in me.told(mission)[1]
    assert not me.ledger(mission, "ask")
    assert [note["epoch"] for note in me.ledger(mission, "workspace") if "epoch" in note] == [1]
