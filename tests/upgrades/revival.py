"""Puts a recording back in place in the enclosure, and starts today's code on it."""

import subprocess
import tarfile
from io import BytesIO

from tests.chaos.enclosure import TOP
from tests.upgrades import recording, scenes
from tests.upgrades.reading import read_back
from tests.upgrades.recorder import postgres_client


def revive(name):
    """Returns the missions as they read after the migration, and how the scenes then end."""
    source = recording.RECORDINGS / name
    index, remit = recording.index(source), scenes.terminal()
    with tarfile.open(fileobj=BytesIO(recording.unpacked(source, recording.FILES))) as archive:
        archive.extraction_filter = lambda member, _: member
        archive.extractall(TOP)
    stack = remit.stack
    stack.postgres.launch()
    stack.postgres.wait_until(stack.postgres.ready)
    psql = (*postgres_client("psql", stack), "--no-psqlrc", "--set", "ON_ERROR_STOP=1")
    dump = recording.unpacked(source, recording.DUMP)
    subprocess.run(psql, input=dump, stdout=subprocess.DEVNULL, check=True)

    remit.ok("up")
    applied = remit.use(lambda client: client.database.fetch("SELECT number FROM migrations"))
    return {
        "migrations": sorted(row[0] for row in applied),
        "missions": {m: read_back(remit, m, was["head"]) for m, was in index["missions"].items()},
        "schedules": [one["name"] for one in remit.ok("schedule", "list", "--json").json],
        "endings": scenes.conclude(remit, index["scenes"]),
    }
