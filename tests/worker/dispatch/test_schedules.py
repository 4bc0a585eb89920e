import asyncio
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from temporalio.api.workflowservice.v1 import ListScheduleMatchingTimesRequest
from temporalio.client import Client

from remit.activities.schedules import temporal_id
from remit.store.standing import Schedules
from remit.workflows.schedule import TICK_WORKFLOW
from tests.harness import ASK_ALL, eventually
from tests.worker.dispatch.causes import ECHO, calling, firings, settled


@pytest.fixture
def name(remit):
    yield (name := f"s{uuid.uuid4().hex[:8]}")
    remit("schedule", "remove", name)


def listed(terminal, name):
    return next(s for s in terminal.ok("schedule", "list", "--json").json if s["name"] == name)


def test_a_schedule_fires_and_again_after_the_stack_is_killed_and_revived(own):
    chain = own.write("chain.json", ECHO)
    own.ok("schedule", "add", "often", chain, "hello", "--every", "1s")
    first = eventually(lambda: listed(own, "often")["last_ended"])
    assert (first["status"], own.show(first["mission"])["output"]) == ("ok", "hello")
    chain.unlink()
    own.kill()
    killed = datetime.now(UTC)
    own.ok("up")

    def landed_since():
        found = firings(own, "--status", "ok")
        return [firing for firing in found if datetime.fromisoformat(firing["at"]) > killed]

    eventually(lambda: len(landed_since()) >= 2)
    assert "landed" in own.ok("schedule", "list").out


@pytest.mark.long
def test_a_run_is_skipped_while_the_last_mission_is_open_unless_overlap_is_allowed(remit, name):
    options = remit.options(calling("write_file", path="a", content="x"), None, ASK_ALL, False)
    remit.ok("schedule", "add", name, *options, "--every", "1s")
    assert "is taken" in remit("schedule", "add", name, *options, "--every", "1s").err
    eventually(lambda: listed(remit, name)["skipped"] >= 2)
    [first] = eventually(lambda: [f for f in firings(remit) if f["mission"]])
    remit.respond(remit.ask(first["mission"]), "--deny")
    eventually(lambda: len(firings(remit)) == 2)
    assert listed(remit, name)["last_ended"]["mission_status"] == "derailed"
    remit.ok("schedule", "remove", name)

    remit.ok("schedule", "add", name, *options, "--every", "1s", "--overlap", "allow")
    eventually(lambda: len(firings(remit, "--status", "running")) >= 3)
    paused = remit.ok("schedule", "pause", name, "--json").json
    assert (paused["state"], paused["next_run"]) == ("paused", None)
    for mission in eventually(
        lambda: all(ids := [f["mission"] for f in firings(remit, "--status", "running")]) and ids
    ):
        remit.ok("mission", "stop", mission)


def test_a_tick_fires_only_what_is_due_and_missed_runs_make_one(remit, name):
    chain = remit.write("chain.json", ECHO)
    key = remit.ok("schedule", "add", name, chain, "--every", "30d", "--json").json["id"]

    async def tick(client):
        """As anyone can, who has the server's port and no key."""
        keyless = await Client.connect(client.stack.home.temporal_address)
        queue = client.queue(None)
        handles = [
            await keyless.start_workflow(
                TICK_WORKFLOW, id=f"{temporal_id(key)}-{uuid.uuid4()}", task_queue=queue
            )
            for _ in range(3)
        ]
        while any([not (await handle.describe()).close_time for handle in handles]):
            await asyncio.sleep(0.05)
        assert {(await handle.describe()).status.name for handle in handles} == {"COMPLETED"}

    async def miss_three(client):
        schedules = Schedules(client.database)
        await schedules.set_next(await schedules.get(key), datetime.now(UTC) - timedelta(days=90))

    remit.use(tick)
    assert firings(remit) == []
    remit.use(miss_three)
    remit.use(tick)
    assert settled(remit, 1)[0]["status"] == "ok"
    assert datetime.fromisoformat(listed(remit, name)["next_run"]) > datetime.now(UTC)

    async def lose(client):
        await (await client.temporal()).get_schedule_handle(temporal_id(key)).delete()

    remit.use(lose)
    eventually(lambda: listed(remit, name)["state"] == "stalled")
    remit.ok("schedule", "resume", name)
    assert listed(remit, name)["state"] == "active"


@pytest.mark.parametrize(
    ("cron", "zone"),
    [
        ("30 2 * * *", "America/New_York"),  # skipped in spring
        ("30 2 * * sun", "Europe/Berlin"),  # and repeated in autumn
        ("*/30 1-3,23 * mar,oct sun", "Europe/Berlin"),  # in both passes
        ("15 1,2 * * sun", "Australia/Lord_Howe"),  # by half an hour
        ("0 9 1,15 * 7", "Asia/Kolkata"),  # either day will do
        ("0 0 L * *", "America/Santiago"),
        ("15 8 * jan-jun 5#2", "UTC"),
    ],
)
def test_temporal_ticks_whenever_a_cron_line_is_due(remit, name, cron, zone):
    chain = remit.write("chain.json", ECHO)
    added = remit.ok(
        "schedule", "add", name, chain, "--cron", cron, "--json", env={"TZ": zone}
    ).json
    assert added["timezone"] == zone
    first = datetime.fromisoformat(added["next_run"])

    async def compare(client):
        timetable = (await Schedules(client.database).get(added["id"])).timetable
        due = [first]
        while due[-1] < first + timedelta(days=370):
            due.append(timetable.after(due[-1]))
        service = (await client.temporal()).workflow_service
        ticks = [first - timedelta(seconds=1)]
        while ticks[-1] < due[-1]:  # it lists a thousand at a time
            request = ListScheduleMatchingTimesRequest(
                namespace="default",
                schedule_id=temporal_id(added["id"]),
                start_time=ticks[-1],
                end_time=due[-1] + timedelta(days=32),
            )
            listed = (await service.list_schedule_matching_times(request)).start_time
            assert listed
            ticks += [tick.ToDatetime(UTC) for tick in listed]
        assert set(due) - set(ticks) == set()

    remit.use(compare)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ([], "either --cron"),
        (["--cron", "* * * * *", "--every", "1h"], "either --cron"),
        (["--cron", "61 * * * *"], "bad minute"),
        (["--cron", "0 9 * *"], "not five fields"),
        (["--cron", "0 0 30 2 *"], "bad day-of-month"),
        (["--cron", "@daily", "--timezone", "Berlin"], '"Europe/Berlin"'),
        (["--every", "500ms"], "whole seconds"),
        (["--every", "often"], "not a duration"),
        (["--every", "1h", "--policy", "nonesuch"], "unknown envelope"),
    ],
)
def test_a_bad_schedule_is_refused_in_one_line(remit, options, said):
    result = remit("schedule", "add", "bad", remit.write("chain.json", ECHO), *options)
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert said in result.err
