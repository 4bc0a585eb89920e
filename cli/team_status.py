"""How a team's servers and workers are, as seen from this machine."""

from typing import Any

from remit.cli.client import Remit
from remit.cli.text import say_json, say_table
from remit.store.database import StoreDown
from remit.worker.stack.programs import Unavailable
from remit.worker.team.servers import DATABASE_URL, Team


async def survey(remit: Remit, team: Team) -> dict[str, Any]:
    """In the shape of the embedded stack's status, with no pids."""
    temporal: dict[str, Any] = {"address": team.temporal_address, "namespace": team.namespace}
    postgres: dict[str, Any] = {"address": ",".join(f"{h}:{p}" for h, p in team.postgres) or None}
    worker: dict[str, Any] = {"address": team.queue(None)}
    workers = []
    try:
        await team.check(await remit.temporal())
    except Unavailable as error:
        temporal["fault"] = str(error)
    if not remit.has_store:
        postgres["fault"] = worker["fault"] = f"unknown: {DATABASE_URL} is not set"
    else:
        try:
            workers = await remit.workers.alive()
            worker["fault"] = team.why_unserved(team.queue(None), workers)
        except StoreDown as error:
            postgres["fault"], worker["fault"] = str(error), "unknown without Postgres"
    parts = {"worker": worker, "temporal": temporal, "postgres": postgres}
    for part in parts.values():
        part |= {"pid": None, "running": not part.setdefault("fault", None)}
    return {"home": str(team.home.path), **parts, "workers": workers}


def show(status: dict[str, Any], as_json: bool) -> None:
    if as_json:
        say_json(status)
        return
    rows = [
        (name, status[name]["address"] or "", status[name]["fault"] or "running")
        for name in ("temporal", "postgres", "worker")
    ]
    say_table(("PART", "ADDRESS", "STATE"), rows, "")
    if workers := status["workers"]:
        print()
        listed = [
            (w.name, " ".join(w.queues), w.ceiling.name if w.ceiling else "", " ".join(w.roots))
            for w in workers
        ]
        say_table(("WORKER", "QUEUES", "CEILING", "ROOTS"), listed, "")
