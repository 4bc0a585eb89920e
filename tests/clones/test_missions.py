import json
import os
import shutil
import uuid

import pytest

from remit.activities.clones.checkout import MAX_BYTES
from remit.activities.clones.fence import HOLD, FencedLedger, Hold
from remit.activities.limits import Unserved
from remit.store.clones import Clones
from remit.store.ledger import Entry
from tests.acp.scripted import Scripted, envelope
from tests.harness import ALLOW_ALL, LAND, call, calls, eventually, processes_with, sh
from tests.team.test_pools import EDITS, FILES, LOOKS
from tests.workflows.test_delegation import ASKS, child, start
from tests.writes.projects import git, project


@pytest.fixture
def app(tmp_path):
    project(tmp_path / "app", FILES)
    return tmp_path / "app"


def left_of(remit, mission):
    return list(remit.home.glob(f"clones/*/{mission}*"))


def notes(remit, mission):
    return "\n".join(note["text"] for note in remit.ledger(mission, "workspace"))


def sql(remit, query, *args):
    return remit.use(lambda client: client.database.fetch(query, *args))


def test_a_family_shares_one_clone_whose_changes_outlive_it(remit, app):
    child(remit, "scout", [calls(sh("cat link > copy; printf '\\0\\377' > blob")), LAND])
    forces = "echo x > build/forced; git add -f build/forced; git init -q nested"
    forces += "; echo x > .git/CONFIG; echo x > .git/note"
    turns = [calls(sh(EDITS)), start("scout"), calls(sh(forces)), LAND]
    ended = remit.run(turns, ALLOW_ALL, more=("--repo", "../app"))
    mission = ended["id"]
    assert (ended["status"], ended["workspace"], ended["ref"]) == ("landed", app.as_uri(), "HEAD")
    assert not left_of(remit, mission)
    assert git(app, "status", "--short") == ""

    assert "in back" in remit.ok("mission", "checkout", mission, "back").out
    back = remit.cwd / "back"
    assert git(back, "log", "--format=%s") == "Mine\nA commit"
    assert (back / "build/out").read_text() == "built\n"
    there = [(back / path).exists() for path in ("nested/.git", ".git/CONFIG", ".git/note")]
    assert there == [False, False, True]
    assert "exists" in remit("mission", "checkout", mission, "back").err

    patch = remit.ok("mission", "diff", ended["children"][0], "--json").json["patch"]
    git(app, "apply", stdin=patch.encode())
    assert ((app / "copy").read_text(), (app / "blob").read_bytes()) == ("one\ntwo\n", b"\0\xff")
    assert os.listdir(app / "build") == ["forced"]


def test_a_clone_that_fails_ends_the_mission_with_the_cause(remit, app):
    ended = remit.run([LAND], ALLOW_ALL, more=("--repo", app, "--ref", "mian"))
    assert ended["status"] == "derailed"
    assert 'no branch or tag "mian"' in ended["reason"]
    assert "made no clone" in remit("mission", "diff", ended["id"]).err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--repo", "https://me:hunter2@example.com/app"), "would be stored"),
        (("--repo", "ext::sh -c true"), "is not like"),
        (("--repo", ""), "is not like"),
        (("--repo", "/app", "--ref=--upload-pack=true"), "no branch, tag"),
        (("--ref", "main"), "Add --repo"),
        (("--pool", "ci"), "Add --repo"),
    ],
)
def test_bad_options_are_refused_in_one_line(remit, options, cause):
    refused = remit("run", "do it", *options)
    assert (refused.code, refused.err.count("\n")) == (2, 1)
    assert cause in refused.err
    assert "hunter2" not in refused.err


def test_past_the_limit_results_are_still_stored_and_snapshots_resume_below_it(remit, app):
    grow = sh(f"mkdir build; truncate -s {MAX_BYTES + 1} build/big; echo two > b.txt")
    mission = remit.fire(
        [calls(grow), ASKS, calls(sh("rm build/big")), LAND], ALLOW_ALL, None, ("--repo", app)
    )
    ask = remit.ask(mission)
    assert "no other worker can take over for now: its changes are over" in notes(remit, mission)
    assert "has not ended" in remit("mission", "diff", mission).err
    assert "is behind" in remit.ok("mission", "checkout", mission, "early").err
    remit.respond(ask, "--answer", "blue")
    assert remit.wait(mission)["status"] == "landed"
    assert "up to date again" in notes(remit, mission)
    assert "+two" in remit.ok("mission", "diff", mission).out


@pytest.mark.long
def test_a_clone_that_fits_neither_snapshot_nor_patch_stays_until_it_is_pruned(remit, app):
    ended = remit.run(
        [calls(sh(f"truncate -s {MAX_BYTES + 1} big")), LAND], ALLOW_ALL, more=("--repo", app)
    )
    mission = ended["id"]
    [big] = remit.home.glob(f"clones/*/{mission}/big")
    assert f"the only copy stays in {big.parent}" in notes(remit, mission)
    assert "has no patch" in remit("mission", "diff", mission).err
    seen = "SELECT seen_at FROM seats JOIN clones ON seat = name WHERE mission = $1"
    then = sql(remit, seen, mission)
    eventually(lambda: sql(remit, seen, mission) != then)  # the worker has done its rounds
    assert big.exists()
    sql(remit, "DELETE FROM clones WHERE mission = $1", mission)
    eventually(lambda: not left_of(remit, mission))


@pytest.mark.long
def test_after_a_reboot_the_clone_is_rebuilt_from_the_snapshot_alone(own, app):
    turns = [calls(sh(EDITS)), ASKS, calls(sh(LOOKS)), LAND]
    ask = own.ask(mission := own.fire(turns, ALLOW_ALL, more=("--repo", app)))
    own.ok("down")
    [mark] = own.home.glob(f"clones/*/{mission}.git/mark.json")
    epoch, _, base = json.loads(mark.read_text())
    mark.write_text(json.dumps([epoch, "an earlier boot", base]))
    (mark.parents[1] / mission / "a.txt").write_text("")  # it had not reached the disk
    shutil.rmtree(app)
    own.respond(ask, "--answer", "blue")
    assert own.wait(mission)["status"] == "landed"
    assert "one\ntwo\nbuilt\nMine\nA commit" in own.told(mission)[2].replace("\\n", "\n")


@pytest.mark.long
def test_a_lost_clone_whose_snapshot_is_behind_is_not_taken_over(remit, app):
    grow = sh(f"truncate -s {MAX_BYTES + 1} big")
    mission = remit.fire([calls(grow), ASKS, LAND], ALLOW_ALL, more=("--repo", app))
    ask = remit.ask(mission)
    remit.use(lambda client: Clones(client.database).claim(mission, "hasty", 1))
    assert sql(remit, "SELECT epoch FROM clones WHERE mission = $1", mission)[0][0] == 1
    sql(remit, "UPDATE clones SET seat = 'long-gone', epoch = 2 WHERE mission = $1", mission)
    eventually(lambda: not left_of(remit, mission))
    remit.respond(ask, "--answer", "blue")
    ended = remit.wait(mission)
    assert ended["status"] == "derailed"
    assert "its worker is lost, and left no snapshot: its changes are over" in ended["reason"]


def test_a_superseded_holder_stores_nothing_and_ends_what_it_runs(remit, app):
    word = uuid.uuid4().hex
    mission = remit.fire([calls(sh(f"sleep 600; : {word}"))], ALLOW_ALL, more=("--repo", app))
    eventually(lambda: processes_with(word))

    async def supersede(client):
        await Clones(client.database).claim(mission, "elsewhere", 1)
        HOLD.set(Hold(mission, 1, None))
        late = Entry(key="late/start/0", kind="call", data={})
        with pytest.raises(Unserved, match="taken over"):
            await FencedLedger(client.database).append(mission, [late])

    remit.use(supersede)
    eventually(lambda: not processes_with(word))
    assert (len(remit.ledger(mission, "call")), remit.ledger(mission, "result")) == (1, [])
    # The other holder is not heard of again, so this one takes the clone back.
    sql(remit, "DELETE FROM seats WHERE name = 'elsewhere'")
    assert remit.ask(mission)["kind"] == "outcome_unknown"
    assert remit.ledger(mission, "workspace")[-1]["epoch"] == 3
    remit.ok("mission", "stop", mission)


def test_a_stopped_and_a_terminated_mission_leave_their_patch_and_no_clone(remit, app):
    write = calls(call("write_file", path="b.txt", content="two\n"))
    stopped, terminated = (
        remit.fire([write, ASKS], ALLOW_ALL, None, ("--repo", app)) for _ in "12"
    )
    remit.ask(stopped), remit.ask(terminated)
    remit.ok("mission", "stop", stopped)

    async def terminate(client):
        await client.terminate(await client.find(terminated), "enough")

    remit.use(terminate)
    for mission in (stopped, terminated):
        eventually(lambda mission=mission: not left_of(remit, mission))
        assert "+two" in remit.ok("mission", "diff", mission).out


def test_an_external_agent_goes_on_with_a_recap_in_a_clone_that_is_made_anew(remit, app):
    script = 'Path("first").exists() or sh("touch first"); sh("cat first > second"); land()'
    agent = Scripted(remit, script, start='GREETING["agentCapabilities"]["loadSession"] = False')
    options = remit.options(agent.name, None, envelope())
    mission = remit.ok("mission", "fire", *options, "do it", "--repo", app).out.strip()
    ask = remit.ask(mission)
    next(remit.home.glob(f"clones/*/{mission}")).rename(remit.cwd / "lost")
    shutil.rmtree(app)
    remit.respond(ask, "--approve")
    assert remit.wait(mission)["status"] == "landed"
    patch = remit.ok("mission", "diff", mission).out
    for word in ("b/first", "b/second", "could not be reopened", "touch first"):
        assert word in patch
    assert [result["status"] for result in remit.ledger(mission, "result")] == ["ok"] * 3
    assert not agent.alive
