"""A write run on a worker that does not trust whoever fires it."""

import pytest

from tests.harness import ALLOW_ALL, LAND, call, calls
from tests.writes.projects import git, project, write_run

EDIT = [calls(call("write_file", path="new.txt", content="new\n")), LAND]


@pytest.mark.long
def test_neither_set_up_nor_borrowed_objects_get_round_the_workers_limits(team, tmp_path_factory):
    me = team.member()
    no_shell = ALLOW_ALL | {"rules": [{"tools": "local_shell", "action": "deny"}]}
    team.worker("--ceiling", me.write("hitl-policy-top.json", no_shell))
    project(outside := tmp_path_factory.mktemp("outside"))
    git(outside, "clone", "-q", "--shared", ".", me.cwd)
    assert "outside the worker's roots" in write_run(me, EDIT).json["reason"]
    git(me.cwd, "repack", "-qa")
    (me.cwd / ".git/objects/info/alternates").unlink()
    assert "ceiling does not allow it" in write_run(me, EDIT, "--setup", "true").json["reason"]
    assert write_run(me, EDIT).json["files"] == ["new.txt"]
