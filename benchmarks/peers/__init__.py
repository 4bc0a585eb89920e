"""remit and four other engines in turn, on the same work and the same servers.

A run of N steps is N instant scripted model calls, with a 2 KB file read after each but the last.
Every side's calls and reads are counted. A peer's client shares its worker's process, while
remit's time includes firing from another one.
"""

import asyncio
import sqlite3
from collections.abc import Sequence
from contextlib import AsyncExitStack, closing
from functools import partial
from statistics import median

from benchmarks.missions import Missions
from benchmarks.peers.peer import PEERS, Unfinished, install, started
from benchmarks.peers.report import OURS, Case, Figure, Figures, print_case, print_targets
from benchmarks.scratch import Scratch, scratch
from benchmarks.sealed import sealed
from remit.cli.client import Remit, connect

# Short, many at once, the one whose bytes count, and long.
CASES = (Case(20, 1, 5), Case(20, 20, 2), Case(200, 1, 1), Case(1000, 1, 1))


def main(cases: Sequence[tuple[int, int, int]] = CASES) -> None:
    install()
    sealed(measure, cases)


def measure(cases: Sequence[tuple[int, int, int]]) -> None:
    with scratch() as made:
        figures = asyncio.run(_measure(made, [Case(*case) for case in cases]))
    print_targets(figures)


async def _measure(made: Scratch, cases: list[Case]) -> list[tuple[Case, Figures]]:
    async with AsyncExitStack() as stack:
        remit = await stack.enter_async_context(connect(made.stack))
        await remit.database.fetch("CREATE DATABASE dbos")
        sides = {OURS: Missions(remit, made).steps}
        for name, peer in PEERS.items():
            sides[name] = await stack.enter_async_context(started(peer, made))
        for run in sides.values():
            await run(2, 1)
            await run(cases[0].steps, 2)
        stored, measured = partial(_stored, remit, made), []
        for case in cases:
            figures: Figures = dict.fromkeys(PEERS.keys() - sides, "did not finish a shorter run")
            taken: dict[str, list[tuple[float, int]]] = {name: [] for name in sides}
            for name in [*sides] * case.rounds:
                if name in figures:
                    continue
                before = await stored()
                try:
                    seconds = await sides[name](case.steps, case.at_once)
                    taken[name].append((seconds, await stored() - before))
                except Unfinished as why:
                    figures[name] = str(why)
                    del sides[name]
            for name in sides:
                seconds, size = map(median, zip(*taken[name], strict=True))
                figures[name] = Figure(seconds * 1000 / case.steps / case.at_once, size)
            print_case(case, figures)
            measured.append((case, figures))
        return measured


async def _stored(remit: Remit, made: Scratch) -> int:
    """Pages in use in Postgres, Temporal and LangGraph's file, indexes included and logs not."""
    ((size,),) = await remit.database.fetch("SELECT sum(pg_database_size(oid)) FROM pg_database")
    for path in (made.stack.home.state / "temporal.db", made.directory / "checkpoints.db"):
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
            pages, free, page_size = (
                database.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("page_count", "freelist_count", "page_size")
            )
        size += (pages - free) * page_size
    return int(size)
