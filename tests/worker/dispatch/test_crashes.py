import random
import time
from collections import Counter

import pytest

from remit.definitions.events import PREFIX
from remit.store.ledger import Entry
from remit.workflows.names import MISSION_WORKFLOW
from tests.harness import eventually
from tests.team.conftest import servers, team  # noqa: F401
from tests.worker.dispatch.causes import ECHO, NOOP, bystander, firings, report, trigger

TRIGGERS = {"one": "report_added", "two": "plan_revised", "three": "plan_revised"}


def entry(number):
    """One event in ten has two triggers."""
    plan = Entry(key=f"p{number}", kind="plan", data={"entries": [], "explanation": ""})
    return report(number) if number % 10 else plan


@pytest.mark.parametrize("events", [20, pytest.param(1000, marks=pytest.mark.long)])
def test_every_pair_fires_once_among_three_workers_that_are_killed_at_random(team, events):  # noqa: F811
    chance, me = random.Random(events), team.member()
    workers = [team.start(team.member(), "worker") for _ in range(3)]
    for worker in workers:
        worker.said("worker started")
    for name, listens in TRIGGERS.items():
        trigger(me, name, listens)
    me.ok("trigger", "sync")
    like = me.run_chain(NOOP)["id"]
    source = me.use(lambda client: bystander(client, like))

    def cause(numbers):
        async def work(client):
            for number in numbers:
                await client.ledger.append(source, [entry(number)])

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
        work_down_to(burst)
        victim = chance.randrange(3)
        workers[victim].said("worker started")
        cause(range(first, first + burst))
        time.sleep(chance.uniform(0, 0.2))
        workers[victim].kill()
        workers[victim] = team.start(team.member(), "worker")

    work_down_to(0)

    logged = me.ok("events", "list", "--mission", source, "--limit", 10_000, "--json").json
    assert len(logged) == events
    pairs = sorted(
        (name, event["nid"])
        for name, listens in TRIGGERS.items()
        for event in logged
        if event["type"] == PREFIX + listens
    )
    assert len(pairs) == events + events // 10
    found = firings(me)
    assert sorted((firing["trigger"], firing["nid"]) for firing in found) == pairs
    assert {firing["status"] for firing in found} == {"ok"}

    async def fired(client):
        """By the missions' own account, and not by the firings'."""
        cards = await client.missions.latest(100_000)
        await client.missions.end(source, "landed", "")
        return [
            await client.missions.get(m.id) for m in cards if m.hop and m.workspace == str(me.cwd)
        ]

    missions = me.use(fired)
    assert sorted((m.fired_by.split()[-1].strip(")"), m.output["nid"]) for m in missions) == pairs

    async def runs(client):
        """By Temporal's. The store would hide a second run of the same id."""
        query = f"WorkflowType = '{MISSION_WORKFLOW}' AND TaskQueue = '{client.queue(None)}'"
        return Counter([run.id async for run in (await client.temporal()).list_workflows(query)])

    once = Counter([like, *(mission.id for mission in missions)])
    eventually(lambda: me.use(runs) >= once)
    assert me.use(runs) == once

    me.ok("schedule", "add", team.host, me.write("chain.json", ECHO), "--every", "1s")
    eventually(lambda: firings(me, "--schedule", team.host, "--status", "ok"))
    me.ok("schedule", "remove", team.host)
