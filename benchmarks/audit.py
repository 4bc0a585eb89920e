"""Lists and the audit with 100 missions, and with 100,000 missions and a million ledger rows.

Each store has one real mission, which waits on an ask, and copies of one that ended. Times are of
the whole command, and of its work alone on an open connection.
"""

import asyncio
import os
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.scratch import FINISH, Scratch, scratch
from remit.cli import asks
from remit.cli.audit.account import account_of
from remit.cli.audit.record import read_record
from remit.cli.client import Remit, connect
from remit.cli.firing import fire
from remit.cli.orders import Options, read_order
from remit.definitions.answers import Board
from remit.definitions.servers import Backend
from remit.store.audit import Audit, Filter
from remit.worker.stack.programs import cache_directory
from remit.workflows.names import BOARD_MEMO, MISSION_WORKFLOW

_REMIT = str(Path(sys.executable).with_name("remit"))
_ROUNDS = 9
_WRITE = {"tool_calls": [{"name": "write_file", "arguments": {"path": "a", "content": ""}}]}
# Ten entries a mission, a minute apart, among 50 agents and 50 people. One call in 1,000 is denied.
_MISSIONS = """
INSERT INTO missions (id, fired_at, charter, card, status, ended_at, ending, last_seq)
SELECT left(md5(n::text), 12), now() - n * interval '1 minute', charter, card, 'landed',
    now() - n * interval '1 minute', '{}', 10
FROM missions, generate_series(1, $2) n WHERE id = $1
"""
_ENTRIES = """
INSERT INTO ledger (mission, seq, key, kind, at, data, agent, person, verdict)
SELECT left(md5(n::text), 12), place, CASE place WHEN 10 THEN 'ended' ELSE place::text END,
    model.kind, now() - n * interval '1 minute', model.data, 'agent' || n % 50,
    CASE WHEN model.person IS NOT NULL THEN 'person' || n % 50 || '@host' END,
    CASE WHEN place = 8 AND n % 250 = 1 THEN 'deny' ELSE model.verdict END
FROM generate_series(1, $2) n,
    unnest('{fired,model,result,model,ask,resolved,result,result,result,ended}'::text[])
        WITH ORDINALITY wanted (kind, place)
    JOIN (SELECT DISTINCT ON (kind) * FROM ledger WHERE mission = $1) model USING (kind)
"""

Work = Callable[[Remit, str], Awaitable[object]]


def _search(**wanted: object) -> Work:
    return lambda remit, _: Audit(remit.database).search(Filter.model_validate(wanted), 2)


async def _show(remit: Remit, mission: str) -> object:
    return await account_of(await read_record(remit, mission))


# Searches ask for as many rows as the small store has, so that both do the same work.
_SEARCH = "audit show --limit 1"
CASES: dict[str, Work] = {
    "mission list": lambda remit, _: remit.missions.latest(50),
    "approvals list": lambda remit, _: asks.pending(remit),
    "audit show ID": _show,
    _SEARCH: _search(),
    f"{_SEARCH} --until 1h": _search(until=datetime.now(UTC) - timedelta(hours=1)),
    f"{_SEARCH} --agent agent7": _search(agent="agent7"),
    f"{_SEARCH} --person person7": _search(person="person7"),
    f"{_SEARCH} --verdict deny": _search(verdicts=["deny"]),
}


async def _fire(remit: Remit, made: Scratch, policy: str) -> str:
    options = Options(made.chain, "write", policy, workspace=made.workspace)
    order = read_order(made.stack.home, options)
    return (await fire(remit, order, {"PATH": "/usr/bin"})).mission.id


async def fill(remit: Remit, made: Scratch, missions: int) -> str:
    """Returns the real mission that ended."""
    script = made.write("script.json", [_WRITE, FINISH])
    await remit.backends.add(Backend(name="script", type="scripted", script=script))
    hasty = made.write("hasty.json", {"rules": [{"action": "approve", "timeout_s": 1}]})
    ended = await _fire(remit, made, hasty)
    await _fire(remit, made, "default")
    await (await remit.temporal()).get_workflow_handle(ended).result()
    async with remit.database.connection() as connection:
        async with connection.transaction():
            # Copies need neither hashes nor events.
            await connection.execute("SET LOCAL session_replication_role = replica")
            await connection.execute(_MISSIONS, ended, missions)
            await connection.execute(_ENTRIES, ended, missions)
            named = (
                "UPDATE ledger SET person = 'person' || substr(agent, 6) WHERE kind = 'resolved'"
            )
            await connection.execute(named)
        await connection.execute("VACUUM ANALYZE")
    return ended


async def _command(made: Scratch, mission: str, case: str) -> None:
    argv = [_REMIT, *case.replace("ID", mission).split()]
    env = {"PATH": os.environ["PATH"], "REMIT_HOME": str(made.stack.home.path)}
    env["XDG_CACHE_HOME"] = str(cache_directory().parent)
    subprocess.run(argv, env=env, capture_output=True, check=True)


async def _compare(
    small: Callable[[], Awaitable[object]], large: Callable[[], Awaitable[object]]
) -> str:
    async def timed(work: Callable[[], Awaitable[object]]) -> float:
        began = time.perf_counter()
        await work()
        return (time.perf_counter() - began) * 1000

    pairs = [(await timed(small), await timed(large)) for _ in range(_ROUNDS)]
    few, many = map(median, zip(*pairs, strict=True))
    return f"{few:7.1f} {many:7.1f} {many / few:5.2f}"


async def _waiting(remit: Remit, missions: int) -> str:
    """Listing the asks of many missions, beside Temporal's own listing of them."""
    temporal, (ask,) = await remit.temporal(), await asks.pending(remit)
    for start in range(0, missions, 50):
        copies = (ask.model_copy(update={"id": f"{n}"}) for n in range(start, start + 50))
        await asyncio.gather(
            *(
                temporal.start_workflow(
                    MISSION_WORKFLOW,
                    id=c.id,
                    task_queue="idle",
                    memo={BOARD_MEMO: Board(asks=(c,))},
                )
                for c in copies
            )
        )
    while len(await asks.pending(remit)) <= missions:
        await asyncio.sleep(0.5)

    async def bare() -> object:
        return [run async for run in temporal.list_workflows("ExecutionStatus = 'Running'")]

    return await _compare(bare, partial(asks.pending, remit))


async def _measure(missions: int, waiting: int) -> None:
    async with AsyncExitStack() as closing:
        stores = []
        for size in (100, missions):
            made = closing.enter_context(scratch())
            remit = await closing.enter_async_context(connect(made.stack))
            stores.append((made, remit, await fill(remit, made, size)))
        sizes = f"{100:7} {missions:7} ratio"
        print(f"{'':38}  {'command, ms':21}  work alone, ms\n{'missions':38}  {sizes}  {sizes}")
        for case, work in CASES.items():
            whole = await _compare(*(partial(_command, m, one, case) for m, _, one in stores))
            alone = await _compare(*(partial(work, remit, one) for _, remit, one in stores))
            print(f"{case:38}  {whole}  {alone}", flush=True)
        print(f"\n{waiting} waiting missions: Temporal's list and remit's in ms, and the ratio")
        print(await _waiting(stores[0][1], waiting))


def main(missions: int = 100_000, waiting: int = 2000) -> None:
    asyncio.run(_measure(missions, waiting))
