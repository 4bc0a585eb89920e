"""Whole commands on small and large data. `audit` has the lists of missions and asks."""

import asyncio
import json
from statistics import median

from benchmarks.audit import fill
from benchmarks.missions import Missions
from benchmarks.scratch import FINISH, READ, REMIT, Scratch, calling, scratch
from remit.cli.client import Remit, connect

_REPORT = calling("mission_report", kind="progress", summary="Still reading.")
# For each copied mission: its events, a trigger's firing, and a hook's delivery.
_LOGS = """
INSERT INTO events (mission, seq, kind)
SELECT mission, seq, kind FROM ledger WHERE kind IN ('ask', 'resolved', 'ended') ORDER BY at;
INSERT INTO firings (standing, nid, status, launched)
SELECT s.id, nid, 'ok', true FROM events e, standing_orders s WHERE e.kind = 'ended';
INSERT INTO deliveries (hook, nid, topic, status)
SELECT h.id, nid, 'mission.ended', 'delivered' FROM events e, hooks h WHERE e.kind = 'ended';
ANALYZE
"""
_GROUPS = {
    "steps in the mission": (
        *(f"mission {verb} {{id}}" for verb in ("show", "reports", "wait", "watch")),
        "audit export {id}",
        "audit verify {export}",
        "policy replay {id} --policy default",
    ),
    "missions in the store": (
        "status",
        "events list",
        "events firings",
        "notify list",
        "notify log",
        "schedule list",
        "policy replay --policy default",
        "audit prune --older-than 1h",
    ),
    "agents in the workspace": ("vet --all", "agent list", "policy list", "trigger list"),
    "lines in the batch": ("policy check --policy default --batch {batch}",),
}


async def _prepare(remit: Remit, made: Scratch, sizes: tuple[int, ...]) -> dict[str, str]:
    """Returns what the commands name."""
    steps, stored, agents, lines = sizes
    await fill(remit, made, stored)
    missions = Missions(remit, made)
    turns = [READ if n % 10 else _REPORT for n in range(steps - 1)]
    mission = await missions.landed(await missions.fire(await missions.scripted([*turns, FINISH])))
    (export := made.directory / "export.jsonl").write_text(
        made.run(REMIT, "audit", "export", mission)
    )
    # Neither has anything to do while this runs.
    schedule = ("--every", "30d", "--backend", "script")
    made.run(REMIT, "schedule", "add", "monthly", made.chain, "work", *schedule)
    hook = ("--url-env", "NO_URL", "--format", "slack", "--on", "review.pending")
    made.run(REMIT, "notify", "add", "reviews", *hook)
    async with remit.database.connection() as connection:
        await connection.execute(_LOGS)
    (directory := made.workspace / ".remit" / "agents").mkdir(parents=True)
    for n in range(agents):
        head = f"---\nname: agent{n}\ndescription: Reads part {n}.\ntools: Read, Grep\n---\n"
        (directory / f"agent{n}.md").write_text(head + "Read it, and report.\n" * 40)
    rows = (json.dumps({"command": f"cd part{n} && git log -{n} | head"}) for n in range(lines))
    (batch := made.directory / "batch.jsonl").write_text("\n".join(rows))
    return {"id": mission, "export": str(export), "batch": str(batch)}


async def _prepared(made: Scratch, sizes: tuple[int, ...]) -> dict[str, str]:
    async with connect(made.stack) as remit:
        return await _prepare(remit, made, sizes)


def main(
    few: tuple[int, ...] = (10, 100, 2, 10),
    many: tuple[int, ...] = (500, 50_000, 200, 5000),
    rounds: int = 3,
) -> None:
    """The sizes are in the order of the groups."""
    with scratch() as small, scratch() as large:
        sides = [
            (made, asyncio.run(_prepared(made, n))) for made, n in ((small, few), (large, many))
        ]
        for (what, lines), least, most in zip(_GROUPS.items(), few, many, strict=True):
            print(f"\n{f'ms, by {what}':48}  {least:6,}  {most:6,}  ratio")
            for line in lines:
                pairs = [
                    [made.timed(REMIT, *line.format(**names).split()) for made, names in sides]
                    for _ in range(rounds)
                ]
                quick, slow = map(median, zip(*pairs, strict=True))
                print(f"  {line:46}  {quick:6.0f}  {slow:6.0f}  {slow / quick:5.2f}", flush=True)
