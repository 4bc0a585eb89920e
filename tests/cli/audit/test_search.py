import uuid
from datetime import UTC, datetime, timedelta

import pytest

from remit.store.audit import Filter, search_query
from tests.harness import LAND, LOOP, call, calls


def test_filters_find_calls_and_answers_across_missions(remit):
    agent, person = f"a{uuid.uuid4().hex}", f"p{uuid.uuid4().hex}"
    chain = remit.write(f"chain-agent-{agent}.json", {**LOOP, "id": agent})
    policy = {"rules": [{"tool": "read_file", "action": "deny"}]}
    turns = [calls(call("read_file", path="\0")), calls(call("write_file", path="a", content="\0"))]
    began, missions = datetime.now(UTC), []
    for host, how in (("desk", "--deny"), ("phone", "--approve")):
        missions.append(remit.fire([*turns, LAND], policy, str(chain)))
        remit.respond(remit.ask(missions[-1]), how, "--by", f"{person}@{host}")
        remit.wait(missions[-1])
    first, second = missions

    def found(*options):
        rows = remit.ok("audit", "show", *options, "--json").json
        return [(row["mission"], row["verdict"]) for row in rows]

    assert found("--person", person) == [(second, "approved"), (first, "denied")]
    assert found("--person", f"{person}@desk") == [(first, "denied")]
    assert found("--person", person[:-1]) == found("--person", "%") == []
    ours = ("--agent", agent)
    assert found(*ours, "--verdict", "deny") == [(second, "deny"), (first, "deny")]
    assert found(first[:8], "--verdict", "deny", "--verdict", "fired") == [
        (first, "deny"),
        (first, "fired"),
    ]
    between = remit.show(second)["fired_at"]
    assert {mission for mission, _ in found(*ours, "--since", between)} == {second}
    assert {mission for mission, _ in found(*ours, "--until", between)} == {first}
    today, yesterday = (f"{began.astimezone() - timedelta(days=n):%Y-%m-%d}" for n in (0, 1))
    assert found(*ours, "--since", "1h") == found(*ours, "--since", today) == found(*ours)
    assert found(*ours, "--until", yesterday) == found(*ours, "--until", "1h") == []
    one = remit.ok("audit", "show", *ours, "--limit", 1)
    assert (len(one.out.splitlines()), "latest 1" in one.err) == (2, True)


@pytest.mark.parametrize(
    ("wanted", "index"),
    [
        (Filter(since=datetime(2020, 1, 1, tzinfo=UTC)), "ledger_by_verdict"),
        (Filter(agent="nobody"), "ledger_by_agent"),
        (Filter(person="nobody@desk", verdicts=["denied"]), "ledger_by_person"),
        (Filter(person="nobody", verdicts=["approved"]), "cosigners_by_person"),
    ],
)
def test_a_search_reads_an_index_and_not_the_ledger(remit, wanted, index):
    async def plan(client):
        async with client.database.connection() as connection, connection.transaction():
            await connection.execute(
                "CREATE TEMP TABLE ledger (LIKE public.ledger) ON COMMIT DROP;"
                "INSERT INTO ledger SELECT n, 1, '', '', now(), '{}', '', n % 50, n % 50, 'denied'"
                " FROM generate_series(1, 5000) n;"
                "ALTER TABLE ledger ADD PRIMARY KEY (mission, seq);"
                "CREATE TEMP TABLE cosigners ON COMMIT DROP AS"
                " SELECT mission, seq, at, agent, person FROM ledger"
            )
            made = "SELECT indexdef FROM pg_indexes WHERE indexname ~ '^(ledger|cosigners)_by_'"
            for (definition,) in await connection.fetch(f"{made} AND schemaname = 'public'"):
                await connection.execute(definition.replace("public.", "pg_temp."))
            await connection.execute("ANALYZE ledger, cosigners")
            query, *arguments = search_query(wanted, 5)
            return str([*map(tuple, await connection.fetch(f"EXPLAIN {query}", *arguments))])

    assert index in (planned := remit.use(plan))
    assert "Seq Scan" not in planned


@pytest.mark.parametrize(
    ("options", "told"),
    [
        (("show", "--since", "last week"), "is no time"),
        (("show", "--until", "2025-13-01"), "is no time"),
        (("show", "--since", "99999999d"), "--since"),
        (("show", "--verdict", "denyed"), "Did you mean"),
        (("show", "zz"), "no mission has an id"),
        (("prune", "--older-than", "soon"), "--older-than"),
        (("verify", "-", "--head", "abc"), "64 hex digits"),
    ],
)
def test_bad_input_gets_one_line(remit, options, told):
    refused = remit("audit", *options)
    assert (refused.code, told in refused.err, refused.err.count("\n")) == (2, True, 1)
