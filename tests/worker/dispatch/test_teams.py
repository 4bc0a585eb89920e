import pytest

from remit.store.firings import Firings
from tests.harness import LAND, eventually
from tests.team.conftest import servers, team  # noqa: F401
from tests.worker.dispatch.causes import ECHO, NOOP, firings, report, trigger
from tests.worker.dispatch.test_notifications import SECRET, add, log, receiver  # noqa: F401


def test_the_same_path_on_another_host_is_another_workspace(team):  # noqa: F811
    here, there = team.member(), team.member(host=f"{team.host}-b")

    def names(member, *command):
        return [each["name"] for each in member.ok("trigger", *command, "--json").json]

    def cause(member):
        """No worker runs, so the mission does nothing else."""
        mission = member.fire([LAND])
        member.use(lambda client: client.ledger.append(mission, [report(1)]))
        member.use(lambda client: client.missions.end(mission, "landed", ""))
        return mission

    trigger(here, "both", "report_added")
    file = trigger(here, "mine", "report_added")
    assert names(here, "sync") == ["both", "mine"]
    file.unlink()
    assert names(there, "sync") == ["both"]
    assert (names(here, "list"), names(there, "list")) == (["both", "mine"], ["both"])
    assert f"remit-host-{team.host}-b" in here.ok("trigger", "list", "--all").out

    first, second = cause(here), cause(there)
    fired = sorted((f["subject"], f["trigger"]) for f in firings(here))
    assert fired == sorted([(first, "both"), (first, "mine"), (second, "both")])
    claims = there.use(lambda client: Firings(client.database).claim([client.queue(None)], 9))
    assert [claim.id for claim in claims] == [
        f["id"] for f in firings(here) if f["subject"] == second
    ]

    unserved = f'no worker serves the host "{team.host}"'
    assert f"both: {unserved}" in here.ok("trigger", "sync").err
    schedule = (team.host, here.write("echo.json", ECHO), "hi", "--every", "1d")
    assert unserved in here.ok("schedule", "add", *schedule).err
    listed = here.ok("schedule", "list")
    assert (unserved in listed.err, "waits for a worker" in listed.out) == (True, True)
    here.ok("schedule", "remove", team.host)
    (here.cwd / ".remit" / "trigger-both.json").unlink()
    here.ok("trigger", "sync")
    assert names(there, "list") == ["both"]
    there.ok("trigger", "sync")


@pytest.mark.long
def test_a_worker_signs_with_a_secret_that_it_lends_to_no_mission(team, receiver):  # noqa: F811
    me, url = team.member(), f"{receiver.url}/v1"
    team.worker("--hook-key", "HOOK_SECRET", "--endpoint", url, env={"HOOK_SECRET": SECRET})
    add(me, team.host, receiver, "--on", "mission.ended")
    try:
        receiver.bodies(me.run_chain(NOOP)["id"], 1)
        options = ("--url", url, "--model", "m", "--api-key-env", "HOOK_SECRET")
        ended = me.run(None, more=("--backend", me.backend("--type", "openai", *options)))
        assert "$HOOK_SECRET, which it lends only" in ended["reason"]
        receiver.bodies(ended["id"], 1)
        assert {path for path, *_ in receiver.requests} == {"/in"}
        me.ok("notify", "remove", team.host)
        add(me, team.host, receiver, "--on", "mission.ended", "--secret-env", "UNHELD")
        me.run_chain(NOOP)
        eventually(lambda: "with a --hook-key" in log(me, team.host)[0]["error"])
    finally:
        me.ok("notify", "remove", team.host)
