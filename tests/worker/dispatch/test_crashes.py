import asyncio
import random
import time

import pytest

from tests.harness import eventually
from tests.team.conftest import servers, team  # noqa: F401
from tests.worker.dispatch.causes import ECHO, NOOP, bystander, firings, report, trigger

TRIGGERS = ("one", "two")


@pytest.mark.parametrize("events", [20, pytest.param(1000, marks=pytest.mark.long)])
def test_every_pair_fires_once_among_three_workers_that_are_killed_at_random(team, events):  # noqa: F811
    chance, me = random.Random(events), team.member()
    workers = [team.start(team.member(), "worker") for _ in range(3)]
    for worker in workers:
        worker.said("worker started")
    for name in TRIGGERS:
        trigger(me, name, "report_added")
    me.ok("trigger", "sync")
    like = me.run_chain(NOOP)["id"]
    source = me.use(lambda client: bystander(client, like))

    def cause(numbers):
        async def work(client):
            for number in numbers:
                await client.ledger.append(source, [report(number)])

        me.use(work)

    def unfinished():
        query = (
            "SELECT count(*) FROM firings JOIN events e USING (nid)"
            " WHERE e.mission = $1 AND status = 'running'"
        )
        time.sleep(0.2)
        return me.use(lambda client: client.database.fetch(query, source))[0][0]

    def work_down_to(most):
        """For however long it takes, so long as it does not stand still."""
        left = unfinished()
        while left > most:
            eventually(lambda before=left: unfinished() < before)
            left = unfinished()

    # Each kill comes just as a burst is being launched.
    burst = max(events // 20, 10)
    for first in range(0, events, burst):
        work_down_to(burst * len(TRIGGERS))
        victim = chance.randrange(3)
        workers[victim].said("worker started")
        cause(range(first, first + burst))
        time.sleep(chance.uniform(0, 0.2))
        workers[victim].kill()
        workers[victim] = team.start(team.member(), "worker")

    work_down_to(0)

    logged = me.ok("events", "list", "--mission", source, "--limit", 10_000, "--json").json
    assert len(logged) == events
    pairs = sorted((name, event["nid"]) for name in TRIGGERS for event in logged)
    found = firings(me)
    assert sorted((firing["trigger"], firing["nid"]) for firing in found) == pairs
    assert {firing["status"] for firing in found} == {"ok"}

    async def fired(client):
        """By the missions' own account and by Temporal's, and not by the firings'."""
        cards = await client.missions.latest(100_000)
        ids = [m.id for m in cards if m.hop == 1 and m.workspace == str(me.cwd)]
        missions = [await client.missions.get(each) for each in ids]
        for each in ids:
            while not (workflow := await client.describe(each)).close_time:
                await asyncio.sleep(0.05)
            assert workflow.run_id == workflow.raw_info.first_run_id
        await client.missions.end(source, "landed", "")
        return [(m.fired_by.split()[-1].strip(")"), m.output["nid"]) for m in missions]

    assert sorted(me.use(fired)) == pairs

    me.ok("schedule", "add", team.host, me.write("chain.json", ECHO), "--every", "1s")
    eventually(lambda: firings(me, "--schedule", team.host, "--status", "ok"))
    me.ok("schedule", "remove", team.host)
