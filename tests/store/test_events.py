import asyncio

from remit.definitions.events import PREFIX
from remit.store.events import Events
from remit.store.ledger import Entry, append_arguments
from tests.harness import LAND, call, calls
from tests.worker.dispatch.causes import NOOP, bystander, report


def test_each_fact_of_a_mission_is_an_event(remit):
    first = [{"content": "a", "status": "in_progress"}, {"content": "b"}]
    second = [{"content": "a", "status": "completed"}, {"content": "c"}, {"content": "d"}]
    mission = remit.fire(
        [
            calls(call("mission_plan", entries=first)),
            calls(call("mission_plan", entries=second, explanation="b is moot")),
            calls(call("mission_ask_attention", summary="Which?", detail="a or b")),
            calls(call("mission_report", summary="a \x1b[2J", kind="result", refs=["x"])),
            LAND,
        ]
    )
    ask = remit.ask(mission)
    remit.respond(ask, "--answer", "a", "--by", "me")
    remit.wait(mission)
    events = remit.ok("events", "list", "--mission", mission[:8], "--json").json
    assert [event["type"].removeprefix(PREFIX) for event in events] == [
        "plan_revised",
        "plan_revised",
        "attention_asked",
        "ask_resolved",
        "report_added",
        "status_changed",
    ]
    about = {"missionId": mission, "agentName": "test"}
    _, plan, asked, resolved, reported, ended = (event["data"] for event in events)
    counts = {"entryCount": 3, "added": 2, "removed": 1, "pending": 2, "inProgress": 0}
    assert plan == about | counts | {"completed": 1, "revision": 2, "explanation": "b is moot"}
    assert asked.items() >= {"askId": ask["id"], "summary": "Which?", "detail": "a or b"}.items()
    assert resolved.items() >= {"askId": ask["id"], "outcome": "answered", "by": "me"}.items()
    assert reported["report"].keys() == {"id", "missionId", "kind", "summary", "refs", "createdAt"}
    assert ended == about | {"oldStatus": "open", "newStatus": "landed", "reason": "done"}

    page = remit.ok(
        "events", "list", "--after", events[0]["nid"], "--limit", 2, "--mission", mission, "--json"
    )
    assert page.json == events[1:3]
    assert "\x1b" not in remit.ok("events", "list", "--mission", mission).out
    assert "report_added" in remit("events", "list", "--type", "report_addd").err


def test_an_event_commits_with_its_fact_and_no_reader_skips_or_waits_for_a_slow_writer(remit):
    like = remit.run_chain(NOOP)["id"]

    async def work(client):
        events = Events(client.database)
        slow, quick, undone = [await bystander(client, like) for _ in range(3)]
        start = (await events.page(1))[0].nid

        async def ours(after):
            return [f for f in await events.page(100, after) if f.mission in (slow, quick, undone)]

        async with client.database.connection() as one, client.database.connection() as other:
            await one.execute("BEGIN")
            await one.execute(*append_arguments(slow, [report(1)]))
            await other.execute("BEGIN")
            await other.execute(*append_arguments(undone, [report(2)]))
            await client.ledger.append(quick, [report(3), report(3)])
            read = await ours(start)
            assert [fact.mission for fact in read] == [quick]
            await other.execute("ROLLBACK")
            await one.execute("COMMIT")
        assert [fact.mission for fact in await ours(read[-1].nid)] == [slow]

        racers = [await bystander(client, like) for _ in range(3)]
        writing = asyncio.gather(
            *(client.ledger.append(m, [report(n)]) for n in range(60) for m in racers)
        )
        last, seen, finished = start, [], False
        while not finished:
            finished = writing.done()
            for fact in await events.page(1000, last):
                last = fact.nid
                seen += [(fact.mission, fact.data["summary"])] * (fact.mission in racers)
        assert sorted(seen) == sorted((m, str(n)) for n in range(60) for m in racers)
        for mission in (slow, quick, undone, *racers):
            await client.missions.end(mission, "landed", "")

    remit.use(work)


def test_only_a_pending_review_is_an_event_whatever_its_text(remit):
    like = remit.run_chain(NOOP)["id"]
    text = "\0 \\u0000 \\\0 \ud800 \U0001f600"

    async def work(client):
        mission = await bystander(client, like)
        for state in ("pending", "applied"):
            data = {"text": text, "state": state, "hash": "sha256:0"}
            await client.ledger.append(mission, [Entry(key=state, kind="review", data=data)])
        found = await Events(client.database).page(10, mission=mission)
        await client.missions.end(mission, "landed", "\0")
        await client.database.fetch("DELETE FROM missions WHERE id = $1", mission)
        await client.database.fetch("DELETE FROM ledger WHERE mission = $1", mission)
        assert not await client.database.fetch("SELECT FROM events WHERE mission = $1", mission)
        return [fact.event() for fact in found]

    [event] = remit.use(work)
    assert (event.type, event.data["summary"]) == (f"{PREFIX}review_pending", text)
