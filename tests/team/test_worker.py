import json
import os
import urllib.error
import urllib.request

import pytest

from tests.harness import ALLOW_ALL, ASK_ALL, LAND, PATIENCE_S, call, calls, eventually, sh
from tests.team.rig import PASSWORD


def get(port, path):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"http://127.0.0.1:{port}{path}") as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def test_a_mission_waits_for_a_worker_which_serves_it_reports_and_drains(team):
    me = team.member()
    write = calls(call("write_file", path="a.txt", content="hello"))
    mission = me.fire([write, LAND], ASK_ALL)
    assert f'no worker serves the host "{team.host}"' in me.show(mission)["unserved"]
    assert "no worker serves" in me.ok("mission", "show", mission).out
    aged = "UPDATE missions SET fired_at = fired_at - interval '1 hour' WHERE id = $1"
    me.use(lambda client: client.database.fetch(aged, mission))
    astray = me.ok("mission", "show", mission, "--json", env={"TEMPORAL_NAMESPACE": "x"}).json
    assert astray["status"] == "open"

    worker = team.worker("--listen", "127.0.0.1:0", "--pool", team.host)
    started = worker.said("worker started")
    assert started["queues"] == [f"remit-host-{team.host}", f"remit-pool-{team.host}"]
    ask, [port] = me.ask(mission), started["ports"]
    assert me.show(mission)["unserved"] is None
    assert me.ok("status", "--json").json["worker"]["running"]
    astray = me.ok("mission", "show", mission, "--json", env={"TEMPORAL_NAMESPACE": "x"}).json
    assert (astray["status"], "TEMPORAL_NAMESPACE" in astray["unserved"]) == ("open", True)

    laptop = team.member()
    del laptop.env["REMIT_DATABASE_URL"]
    assert ask["id"] in laptop.ok("approvals", "list").out
    refused = laptop("mission", "list")
    assert (refused.code, refused.err.count("\n")) == (2, 1)
    assert "REMIT_DATABASE_URL" in refused.err
    laptop.ok("approvals", "respond", ask["id"], "--approve")
    assert me.wait(mission)["status"] == "landed"
    assert (team.workspace / "a.txt").read_text() == "hello"
    assert not laptop.home.exists()
    assert not (me.home / "state").exists()

    assert worker.said("mission ended")["mission"] == mission
    assert get(port, "/healthz")[0] == get(port, "/readyz")[0] == 200
    lines = get(port, "/metrics")[1].splitlines()
    counted = [line for line in lines if line.startswith("remit_missions_ended_total")]
    assert ['status="landed"' in line and line.endswith(" 1") for line in counted] == [True]
    eventually(lambda: "temporal_workflow_completed" in get(port, "/metrics")[1])

    line = "touch began; until [ -e go ]; do sleep 0.05; done; echo done > end"
    slow = me.fire([calls(sh(line)), LAND], ALLOW_ALL)
    eventually((team.workspace / "began").exists)
    worker.process.terminate()
    worker.said("worker draining")
    assert get(port, "/readyz") == (503, "not ready: worker\n")
    (team.workspace / "go").touch()
    assert worker.process.wait(60) == 0
    assert me.ledger(slow, "result")[0]["status"] == "ok"
    assert not me.ok("status", "--json").json["worker"]["running"]
    log = worker.log.read_text()
    assert all("event" in json.loads(line) for line in log.splitlines())
    assert PASSWORD not in log


def test_a_worker_keeps_to_its_roots_its_path_and_its_keys(team):
    me, outside = team.member(), team.directory / "outside"
    (outside / "bin").mkdir(parents=True)
    (outside / "bin" / "note").write_text("private")
    passwords = team.workspace / "passwords"
    passwords.write_text("in a file")
    team.worker(env={"PGPASSFILE": str(passwords), "OPENAI_API_KEY": "not-for-just-any-address"})

    refused = me.run([LAND], more=("--workspace", outside))
    assert refused["status"] == "derailed"
    assert "outside its roots" in refused["reason"]

    me.env["PATH"] += f":{outside}/bin"
    port = team.servers.postgres_port
    looks = [
        sh(f"cat {outside}/bin/note passwords; env"),
        call("read_file", path="passwords"),
        call("web_get", url=f"http://127.0.0.1:{port}/"),
    ]
    envelope = {**ALLOW_ALL, "network": {"hosts": [f"127.0.0.1:{port}"]}}
    shell, read, fetched = me.told(me.run([calls(*looks), LAND], envelope)["id"])[:3]
    assert "HOME=" in shell
    assert not any(word in shell for word in ("private", "in a file", "REMIT_", "OPENAI"))
    assert "remit's own state" in read
    assert "remit's own" in fetched

    for options, fix in (
        (("--api-key-env", "REMIT_DATABASE_URL"), "$REMIT_DATABASE_URL, which it lends only"),
        ((), f"--endpoint http://127.0.0.1:{port}"),
    ):
        url = f"http://127.0.0.1:{port}/v1"
        backend = me.backend("--type", "openai", "--url", url, "--model", "m", *options)
        assert fix in me.run(None, more=("--backend", backend))["reason"]
        me.ok("backend", "remove", backend)

    (inner := team.workspace / "inner").mkdir()
    write = calls(call("write_file", path="x", content="x"))
    mission = me.fire([write, LAND], ASK_ALL, more=("--workspace", inner))
    ask = me.ask(mission)
    inner.rmdir()
    os.symlink(outside, inner)
    me.respond(ask, "--approve")
    assert "leads through a link" in me.wait(mission)["reason"]
    assert not (outside / "x").exists()


@pytest.mark.long
def test_a_second_worker_with_other_roots_does_not_take_the_hosts_missions(team):
    team.worker()
    other = team.member()
    other.cwd = team.directory / "other"
    other.cwd.mkdir()
    plain, pooled = team.start(other, "worker"), team.start(other, "worker", "--pool", team.host)
    assert plain.process.wait(PATIENCE_S) == 2
    assert f"with other roots ({team.workspace})" in plain.log.read_text()
    assert pooled.said("worker started")["queues"] == [f"remit-pool-{team.host}"]
