import socket
from datetime import UTC, datetime

from remit.definitions.events import PREFIX
from remit.store.conversations import Conversations
from remit.store.firings import AT_ONCE
from remit.store.ledger import Entry
from remit.store.standing import standing_variables
from tests.harness import ALLOW_ALL, ASK_ALL, LAND, LOOP, Terminal, call, calls, eventually
from tests.worker.dispatch.causes import (
    NOOP,
    bystander,
    calling,
    firings,
    put,
    report,
    settled,
    trigger,
)
from tests.writes.projects import git, project

WRITE = calling("write_file", path="made", content="x")
FAR = datetime(3000, 1, 1, tzinfo=UTC)
SECRET = "sk-ant-" + "a1B2" * 8


def changes(terminal):
    return {t["name"]: t["change"] for t in terminal.ok("trigger", "sync", "--json").json}


def cause(terminal, count=1):
    """That many reports, of a mission that no worker runs."""
    like = terminal.run_chain(NOOP)["id"]

    async def work(client):
        mission = await bystander(client, like)
        await client.ledger.append(mission, [report(n) for n in range(count)])
        await client.missions.end(mission, "landed", "")
        return mission

    return terminal.use(work)


def test_a_chain_gets_each_new_event_of_its_own_workspace_with_no_secret_in_it(remit, tmp_path):
    reporting = [calls(call("mission_report", summary="found \0 it", kind="finding")), LAND]
    options = remit.options(LOOP, reporting, "default")
    remit.ok("run", *options, "before the trigger")
    trigger(remit, "echo", "report_added")
    remit.ok("run", *options, "before the sync")
    assert changes(remit) == {"echo": "added"}
    (tmp_path / "other").mkdir()
    Terminal(remit.home, tmp_path / "other").ok("run", *options, "elsewhere")
    source = remit.ok("run", *options, f"use {SECRET}", "--json").json["id"]

    [firing] = settled(remit, 1)
    assert (firing["trigger"], firing["status"], firing["subject"]) == ("echo", "ok", source)
    fired = remit.show(firing["mission"])
    assert (fired["hop"], fired["envelope"]["name"]) == (1, "default")
    assert fired["fired_by"].endswith("(trigger echo)")
    event = fired["output"]
    [listed] = remit.ok(
        "events", "list", "--mission", source, "--type", "report_added", "--json"
    ).json
    assert event["data"].pop("intent") == "use [redacted]"
    assert event == listed
    assert event["data"]["report"]["summary"] == "found \0 it"
    expected = {
        "nid": firing["nid"],
        "workspace_id": str(remit.cwd),
        "type": f"{PREFIX}report_added",
        "source": "missionservice",
        "subject": source,
        "hop": 0,
    }
    assert event.items() >= expected.items()
    assert firing["mission"] in remit.ok("events", "firings", "--trigger", "echo").out


def test_a_trigger_that_feeds_itself_stops_at_the_hop_limit(remit):
    trigger(remit, "loop", "status_changed")
    remit.ok("trigger", "sync")
    remit.run_chain(NOOP)
    found = settled(remit, 6)
    assert [firing["status"] for firing in found] == ["ok"] * 5 + ["refused"]
    assert [remit.show(firing["mission"])["hop"] for firing in found[:5]] == [1, 2, 3, 4, 5]
    assert (found[5]["mission"], found[5]["subject"]) == (None, found[4]["mission"])
    assert "hop limit" in found[5]["reason"]


def test_neither_a_conversation_nor_a_mission_on_a_clone_fires_a_directorys_trigger(remit):
    def types(mission):
        logged = remit.ok("events", "list", "--mission", mission, "--json").json
        return [(event["type"].removeprefix(PREFIX), event["workspace_id"]) for event in logged]

    async def converse(client):
        mission = await bystander(client, like)
        await Conversations(client.database).add(mission, str(remit.cwd))
        await client.ledger.append(mission, [report(1)])
        await client.missions.end(mission, "abandoned", "closed")
        return mission

    like = remit.run_chain(NOOP)["id"]
    trigger(remit, "any", "*")
    remit.ok("trigger", "sync")
    assert types(remit.use(converse)) == [("report_added", str(remit.cwd))]
    project(remit.cwd)
    cloned, url = remit.run_chain(NOOP, "--repo", ".")["id"], remit.cwd.as_uri()
    assert types(cloned) == [("status_changed", url)]
    assert firings(remit) == []


def test_a_repository_has_triggers_and_schedules_whose_missions_work_in_clones(remit, tmp_path):
    def fired():
        found = remit.ok("events", "firings", "--status", "ok", "--json", "--limit", 1000).json
        return {f["kind"]: f["mission"] for f in found if f["workspace"] == app.as_uri()}

    project(app := tmp_path / "app", {"a": "a"})
    file, sha = trigger(remit, "any", "report_added"), git(app, "rev-parse", "HEAD")
    remit.ok("trigger", "sync", "--repo", app)
    assert remit.ok("trigger", "list", "--json").json == []
    chain, name = remit.write("read.json", calling("read_file", path="a")), f"s{sha[:8]}"
    remit.ok("schedule", "add", name, chain, "hi", "--every", "1s", "--repo", app, "--ref", sha)
    try:
        scheduled = eventually(lambda: fired().get("schedule"))
    finally:
        remit.ok("schedule", "remove", name)
    assert remit.ledger(scheduled, "workspace")[0]["text"].count(sha) == 1
    remit.use(lambda client: client.ledger.append(scheduled, [report(1)]))
    mission = remit.show(eventually(lambda: fired().get("trigger")))
    assert (mission["workspace"], mission["ref"]) == (app.as_uri(), "HEAD")
    assert mission["output"]["data"]["ref"] == sha
    file.unlink()
    assert "retired" in remit.ok("trigger", "sync", "--repo", app).out


def test_a_mission_that_an_outage_kept_from_starting_is_not_given_up(remit):
    like = remit.run_chain(NOOP)["id"]

    async def work(client):
        mission, sql = await bystander(client, like), client.database.fetch
        # Its lease keeps the worker off it.
        await sql(
            "INSERT INTO firings (standing, mission, due_at) VALUES ('', $1, $2)", mission, FAR
        )
        long_ago = (await client.find(mission)).model_copy(update={"fired_at": FAR.replace(2020)})
        await client.reconcile(long_ago)
        waited = (await client.find(mission)).status
        await sql("DELETE FROM firings WHERE mission = $1", mission)
        await client.reconcile(long_ago)
        return waited, (await client.find(mission)).status

    assert remit.use(work) == ("open", "abandoned")


def test_only_a_sync_changes_what_fires_and_never_for_the_past(remit):
    put(remit, "hitl-policy-own.json", {"default_action": "deny"})
    file = trigger(remit, "write", "report_added", WRITE, policy="hitl-policy-own.json")
    assert changes(remit) == {"write": "added"}
    assert changes(remit) == {"write": "unchanged"}
    put(remit, "hitl-policy-own.json", ALLOW_ALL)
    cause(remit)  # by a mission that may do anything, which lends the trigger nothing
    assert settled(remit, 1)[0]["status"] == "error"
    assert not (remit.cwd / "made").exists()

    broken = put(remit, "trigger-broken.json", {"name": "broken"})
    assert remit("trigger", "sync").code == 2
    broken.unlink()
    assert changes(remit) == {"write": "changed"}
    cause(remit)
    assert [firing["status"] for firing in settled(remit, 2)] == ["error", "ok"]
    assert (remit.cwd / "made").exists()

    assert "write" in remit.ok("trigger", "list").out
    file.unlink()
    assert changes(remit) == {"write": "retired"}
    assert remit.ok("trigger", "list", "--json").json == []
    cause(remit)
    trigger(remit, "write", "report_added")
    assert changes(remit) == {"write": "added"}
    assert len(firings(remit)) == 2


def test_a_burst_waits_its_turn_and_what_waits_is_refused_once_its_trigger_is_gone(remit):
    # Its missions wait for a key that never comes, and call nothing.
    with socket.create_server(("127.0.0.1", 0)) as unused:
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
    backend = remit.backend(
        "--type", "vllm", "--url", url, "--api-key-env", "NO_KEY", "--model", "m"
    )
    thinking = {"id": "think", "tasks": [{"id": "a", "handler": "chat_completion"}]}
    file = trigger(remit, "burst", "report_added", thinking)
    remit.ok("trigger", "sync", "--backend", backend)
    assert "NO_KEY" in remit.use(lambda client: standing_variables(client.database))
    cause(remit, AT_ONCE + 3)

    def launched(count):
        found = eventually(
            lambda: (
                len(ids := [f["mission"] for f in firings(remit) if f["mission"]]) >= count and ids
            )
        )
        assert len(found) == count
        return found

    remit.ok("mission", "stop", launched(AT_ONCE)[0])
    missions = launched(AT_ONCE + 1)
    file.unlink()
    remit.ok("trigger", "sync")

    async def stop(client):
        for mission in missions:
            await client.stop(await client.find(mission), "enough")

    remit.use(stop)
    found = settled(remit, AT_ONCE + 3)
    assert [f["status"] for f in found] == ["error"] * (AT_ONCE + 1) + ["refused"] * 2


def test_missions_that_wait_on_asks_hold_no_place_and_none_is_launched_twice(remit):
    put(remit, "hitl-policy-asking.json", ASK_ALL)
    trigger(remit, "ask", "report_added", WRITE, policy="asking")
    remit.ok("trigger", "sync")
    cause(remit, AT_ONCE + 1)
    missions = eventually(lambda: all(ids := [f["mission"] for f in firings(remit)]) and ids)

    for mission in missions:
        eventually(lambda mission=mission: remit.ledger(mission, "ask"))

    async def forget_and_reclaim(client):
        """As if each launch had been cut short, and Temporal had forgotten one since."""
        sql, forgotten = client.database.fetch, await bystander(client, missions[0])
        await client.ledger.append(forgotten, [Entry(key="t", kind="notice", data={"text": "ran"})])
        await sql("UPDATE firings SET mission = $2 WHERE mission = $1", missions[0], forgotten)
        await client.terminate(await client.find(missions[0]), "stood in for")
        for mission in missions[1:]:
            await (await client.temporal()).get_workflow_handle(mission).terminate()
        await sql(
            "UPDATE firings SET launched = false, due_at = now() WHERE mission = ANY($1)",
            [forgotten, *missions],
        )
        return forgotten

    forgotten = remit.use(forget_and_reclaim)
    assert {f["reason"] for f in settled(remit, AT_ONCE + 1)} == {
        "abandoned: its workflow ended without a verdict"
    }
    assert remit.use(lambda client: client.describe(forgotten)) is None


def test_a_firing_whose_charter_was_altered_is_an_error(remit):
    trigger(remit, "altered", "report_added")
    remit.ok("trigger", "sync")
    query = (
        "UPDATE pins SET body = '{}' FROM standing_orders WHERE sha256 = charter AND workspace = $1"
    )
    remit.use(lambda client: client.database.fetch(query, str(remit.cwd)))
    cause(remit)
    [firing] = settled(remit, 1)
    assert (firing["status"], firing["mission"]) == ("error", None)
    assert "was altered" in firing["reason"]
