import json
import uuid
from unittest.mock import patch

from remit.store import pruning
from tests.harness import ALLOW_ALL, ASK_ALL, LAND, call, calls, sh

NOTHING = {"id": "job", "tasks": [{"id": "a", "handler": "noop"}]}
TABLES_OF_MISSIONS = (
    "SELECT table_name FROM information_schema.columns"
    " WHERE column_name = 'mission' AND table_schema = 'public'"
)
MEGABYTE, LONG_AGO = "repeat('x', 1000000)::bytea", "now() - interval '4000 days'"
# Each is named for the mission $1.
LATER_ROWS = (
    f"INSERT INTO clones (mission, seat, state, patch) VALUES ($1, '', 'closed', {MEGABYTE})",
    f"INSERT INTO clone_files VALUES ($1, '', '', 0, 0, {MEGABYTE})",
    f"INSERT INTO reviews (mission, state, patch) VALUES ($1, 'landed', {MEGABYTE})",
    "INSERT INTO conversations VALUES ($1, '')",
    "INSERT INTO idempotency_keys VALUES ($1, $1, '{}')",
    "INSERT INTO standing_orders (id, kind, workspace, name, live, charter, variables, spec)"
    " VALUES ($1, 'schedule', '', '', false, '', '{}', '{}')",
    f"INSERT INTO firings (standing, status, at) VALUES ($1, 'error', {LONG_AGO})",
    f"INSERT INTO deliveries (hook, topic, status, at) VALUES (0, $1, 'failed', {LONG_AGO})",
)


def test_pruning_frees_old_missions_whole_and_spares_all_that_is_still_needed(remit):
    def sql(query, *arguments):
        return [
            row[0] for row in remit.use(lambda client: client.database.fetch(query, *arguments))
        ]

    def family():
        parent = remit.run(
            [calls(call("mission_start", agent="job", intent="go")), LAND], ALLOW_ALL
        )
        return parent["id"], parent["children"][0]

    def unique():
        return {**ALLOW_ALL, "//": uuid.uuid4().hex}

    (remit.cwd / ".remit").mkdir()
    (remit.cwd / ".remit" / "chain-agent-job.json").write_text(json.dumps(NOTHING))
    (remit.cwd / "notes").write_text("x")
    shared = unique()
    alone = remit.run([calls(call("read_file", path="notes")), LAND], unique())
    sharing, recent, reviewed, just_pinned = (
        remit.run([LAND], policy) for policy in (shared, shared, ALLOW_ALL, unique())
    )
    old_family, mixed_family = family(), family()
    waiting = remit.fire([calls(sh("true")), LAND], ASK_ALL)
    ask = remit.ask(waiting)

    gone = sorted([alone["id"], sharing["id"], just_pinned["id"], *old_family])
    aged = [*gone, reviewed["id"], *mixed_family, waiting]
    pins = [each["envelope"]["sha256"] for each in (alone, sharing, just_pinned)]
    sql("UPDATE missions SET ended_at = now() - interval '4000 days' WHERE id = ANY ($1)", aged)
    sql("UPDATE missions SET status = 'open' WHERE id = $1", mixed_family[1])
    sql("INSERT INTO reviews (mission, state) VALUES ($1, 'working')", reviewed["id"])
    sql(
        "UPDATE pins SET pinned_at = now() - interval '1 day' WHERE sha256 = ANY ($1)"
        " OR sha256 IN (SELECT charter FROM missions WHERE id = ANY ($2))",
        *(pins[:2], [*aged, recent["id"]]),
    )

    for statement in LATER_ROWS:
        sql(statement, alone["id"])

    prune = ("audit", "prune", "--older-than", "3650d")
    foretold = remit.ok(*prune)
    assert (sorted(foretold.out.split()), "would delete 5 missions" in foretold.err) == (gone, True)
    assert remit.show(alone["id"])["status"] == "landed"
    with patch.object(pruning, "_FAMILIES_AT_ONCE", 2):
        done = remit.ok(*prune, "--yes", "--json").json
    assert sorted(done["missions"]) == gone
    assert f"{done['entries']} ledger entries" in foretold.err

    assert remit("mission", "show", alone["id"]).code == 2
    assert done["bytes"] > 3_000_000
    for table, column in (
        *((table, "mission") for table in sql(TABLES_OF_MISSIONS)),
        *(("conversations", "id"), ("standing_orders", "id"), ("deliveries", "topic")),
    ):
        assert sql(f"SELECT {column} FROM {table} WHERE {column} = ANY ($1)", gone) == [], table
    assert set(sql("SELECT sha256 FROM pins WHERE sha256 = ANY ($1)", pins)) == set(pins[1:])
    for kept in (recent["id"], reviewed["id"], *mixed_family):
        remit.ok("audit", "verify", "-", stdin=remit.ok("audit", "export", kept).out.encode())
    assert remit.ok(*prune, "--yes", "--json").json["missions"] == []

    sql("UPDATE missions SET status = 'landed' WHERE id = $1", mixed_family[1])
    sql("DELETE FROM reviews WHERE mission = $1", reviewed["id"])
    remit.respond(ask, "--approve")
    assert remit.wait(waiting)["status"] == "landed"
