import asyncio
import shutil
import uuid
from pathlib import Path

import pytest

import remit.store
from remit.store.database import Database, NewerSchema
from remit.store.ledger import Entry
from tests.harness import ALLOW_ALL, LAND, call, calls

MIGRATIONS = Path(remit.store.__file__).with_name("migrations")


def test_migrations_apply_once_in_order_all_or_nothing_and_never_backwards(remit, tmp_path):
    later = Path(shutil.copytree(MIGRATIONS, tmp_path / "later"))
    (later / "9001_add.sql").write_text("CREATE TABLE added (n int); INSERT INTO added VALUES (1)")
    (later / "9002_fail.sql").write_text("SELECT nonesuch FROM added")

    async def work(client):
        name = f"d{uuid.uuid4().hex}"
        await client.database.fetch(f"CREATE DATABASE {name}")
        database = await Database.open(
            client.stack.home.database_url.replace("/postgres?", f"/{name}?")
        )
        await database.migrate()
        with pytest.raises(Exception, match="nonesuch"):
            await database.migrate(later)
        await database.migrate()
        (later / "9002_fail.sql").write_text("UPDATE added SET n = n + 1")
        await asyncio.gather(database.migrate(later), database.migrate(later))
        assert [row[0] for row in await database.fetch("SELECT n FROM added")] == [2]
        with pytest.raises(NewerSchema, match="Upgrade remit"):
            await database.migrate()
        await database.close()

    remit.use(work)


def test_a_reader_skips_no_entry_of_writers_that_race(remit):
    mission = remit.run_chain([{"id": "a", "handler": "noop"}])["id"]

    async def work(client):
        entries = [Entry(key=f"n{n % 150}", kind="notice", data={"text": "\0"}) for n in range(200)]
        writing = asyncio.gather(*(client.ledger.append(mission, [entry]) for entry in entries))
        read, finished = await client.ledger.after(mission, 0), False
        while not finished:
            finished = writing.done()
            read += await client.ledger.after(mission, read[-1].seq)
        return [entry.key for entry in read if entry.kind == "notice"]

    assert sorted(remit.use(work)) == sorted(f"n{n}" for n in range(150))


@pytest.mark.long
def test_what_is_stored_grows_in_step_with_the_transcript(remit):
    (remit.cwd / "notes").write_text("x" * 2000)
    query = "SELECT sum(length(body)) FROM items WHERE mission = $1"

    def stored(steps):
        mission = remit.run([calls(call("read_file", path="notes"))] * steps + [LAND], ALLOW_ALL)[
            "id"
        ]
        return remit.use(lambda client: client.database.fetch(query, mission))[0][0]

    assert 2000 * 80 < stored(80) < stored(20) * 4.1


def test_the_record_outlives_the_workflow(remit):
    from temporalio.api.common.v1 import WorkflowExecution
    from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest

    mission = remit.fire([calls(call("write_file", path="a", content="x")), LAND])
    ask = remit.ask(mission)
    remit.respond(ask, "--approve", "--by", "first")
    before = remit.wait(mission), remit("mission", "watch", mission).out
    audited = [remit.ok("audit", verb, mission).out for verb in ("show", "export")]

    async def delete(client):
        execution = WorkflowExecution(workflow_id=mission)
        request = DeleteWorkflowExecutionRequest(namespace="default", workflow_execution=execution)
        await (await client.temporal()).workflow_service.delete_workflow_execution(request)
        while await client.describe(mission):
            await asyncio.sleep(0.1)

    remit.use(delete)
    assert remit.show(mission) == before[0]
    assert "approved by first" in remit("mission", "watch", mission).out
    assert [remit.ok("audit", verb, mission).out for verb in ("show", "export")] == audited
    remit.ok("audit", "verify", "-", stdin=audited[1].encode())
    assert "already approved by first" in remit.respond(ask, "--deny").err
