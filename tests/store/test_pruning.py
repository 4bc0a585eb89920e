import json
import uuid
from unittest.mock import patch

from remit.store import pruning
from tests.harness import ALLOW_ALL, ASK_ALL, LAND, call, calls, sh

NOTHING = {"id": "job", "tasks": [{"id": "a", "handler": "noop"}]}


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

    prune = ("audit", "prune", "--older-than", "3650d")
    foretold = remit.ok(*prune)
    assert (sorted(foretold.out.split()), "would delete 5 missions" in foretold.err) == (gone, True)
    assert remit.show(alone["id"])["status"] == "landed"
    with patch.object(pruning, "_FAMILIES_AT_ONCE", 2):
        done = remit.ok(*prune, "--yes", "--json").json
    assert sorted(done["missions"]) == gone
    assert f"{done['entries']} ledger entries" in foretold.err

    assert remit("mission", "show", alone["id"]).code == 2
    for table in ("ledger", "items", "seen_files", "events"):
        assert sql(f"SELECT mission FROM {table} WHERE mission = ANY ($1)", gone) == []
    assert set(sql("SELECT sha256 FROM pins WHERE sha256 = ANY ($1)", pins)) == set(pins[1:])
    for kept in (recent["id"], reviewed["id"], *mixed_family):
        remit.ok("audit", "verify", "-", stdin=remit.ok("audit", "export", kept).out.encode())
    assert remit.ok(*prune, "--yes", "--json").json["missions"] == []

    sql("UPDATE missions SET status = 'landed' WHERE id = $1", mixed_family[1])
    sql("DELETE FROM reviews WHERE mission = $1", reviewed["id"])
    remit.respond(ask, "--approve")
    assert remit.wait(waiting)["status"] == "landed"
