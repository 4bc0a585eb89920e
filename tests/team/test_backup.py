import shutil
import subprocess
from contextlib import closing

import pytest

from tests.harness import ASK_ALL, LAND, Terminal, call, calls
from tests.team.conftest import started
from tests.team.rig import DEPLOY, Rig
from tests.team.test_deploy import command_of

WRITE = [calls(call("write_file", path="a.txt", content="kept")), LAND]


@pytest.mark.long
def test_a_copy_of_a_stopped_home_goes_on_with_its_open_ask(own):
    own.ok(*command_of("remit.service")[1:])
    mission = own.fire(WRITE, ASK_ALL)
    ask = own.ask(mission)
    own.ok(*command_of("remit.service", "ExecStop")[1:])
    archive, elsewhere = own.cwd.parent / "remit.tar", own.cwd.parent / "other" / "remit"
    subprocess.run(["tar", "-C", own.home, "-cf", archive, "."], check=True)
    shutil.rmtree(own.home)

    elsewhere.mkdir(parents=True)
    subprocess.run(["tar", "-C", elsewhere, "-xpf", archive], check=True)
    restored = Terminal(elsewhere, own.cwd)
    try:
        assert restored.respond(ask, "--approve").code == 0
        assert restored.wait(mission)["status"] == "landed"
    finally:
        restored.stack.down()
    assert (own.cwd / "a.txt").read_text() == "kept"


@pytest.mark.usefixtures("_installed")
@pytest.mark.long
def test_a_teams_backup_goes_on_with_its_open_ask_on_new_servers(tmp_path):
    with started(tmp_path / "old") as old, closing(Rig(old, tmp_path)) as team:
        worker, me = team.worker(), team.member()
        mission = me.fire(WRITE, ASK_ALL)
        ask = me.ask(mission)
        assert worker.stop() == 0
        old.admin(DEPLOY / "backup.sh", tmp_path / "backup", "remit")

    # The development server keeps in a file what a team's keeps in two more databases.
    (tmp_path / "new").mkdir()
    for file in old.directory.glob("temporal.db*"):
        shutil.copy(file, tmp_path / "new")
    with started(tmp_path / "new") as team.servers, closing(team):
        team.servers.admin(DEPLOY / "restore.sh", tmp_path / "backup")
        team.worker()
        me = team.member()
        assert me.respond(ask, "--approve").code == 0
        assert me.wait(mission)["status"] == "landed"
        assert [entry["entry"] for entry in me.ledger(mission, "fired", "ask")] == ["fired", "ask"]
    assert (team.workspace / "a.txt").read_text() == "kept"
