"""Stages the scenes in the enclosure, and writes down all that the stack then holds."""

import base64
import io
import json
import lzma
import sqlite3
import subprocess
import tarfile
from contextlib import closing

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from google.protobuf.json_format import MessageToDict, ParseDict
from temporalio.api.common.v1 import Payload
from temporalio.converter import WorkflowSerializationContext

from remit.worker.codec import Sealer
from remit.worker.stack import programs
from remit.workflows.schedule import TICK_WORKFLOW
from tests.chaos.enclosure import TOP
from tests.harness import eventually
from tests.upgrades import recording, scenes
from tests.upgrades.reading import read_back
from tests.writes.projects import put

OUT = TOP / "recording"
# Not every version of Postgres that may restore the dump knows these.
_OF_ONE_VERSION = (b"\\restrict ", b"\\unrestrict ", b"SET transaction_timeout")
# Temporal keeps a failure's stack trace, with the paths of the worker's source files.
_NO_STACK_TRACES = "import traceback; traceback.format_tb = lambda *_: []"


def record():
    OUT.mkdir()
    remit = scenes.terminal()
    put(TOP, {"site/sitecustomize.py": _NO_STACK_TRACES})
    remit.env["PYTHONPATH"] = str(TOP / "site")
    staged = scenes.stage(remit)
    names = {mission: name for name, mission in staged.items()}
    names[remit.show(staged["parent"])["children"][0]] = "child"
    listed = remit.ok("mission", "list", "--json").json
    eventually(lambda: _ticks_are_over(remit, names))
    missions = {one: read_back(remit, one) for one in (*names, *(m["id"] for m in listed))}
    histories = remit.use(lambda client: _histories(client, names))
    remit.kill("worker")
    _pack(recording.DUMP, _dump(remit.stack))
    remit.stack.down()
    _pack(recording.FILES, _files(remit.stack.home))

    assert (endings := scenes.conclude(remit, staged)) == scenes.ENDINGS, endings
    eventually(lambda: not any(remit.use(_running)))
    histories |= remit.use(lambda client: _histories(client, names))
    _pack(recording.HISTORIES, json.dumps(histories, sort_keys=True).encode())
    index = {"scenes": staged, "missions": missions}
    (OUT / recording.INDEX).write_text(json.dumps(index, indent=1) + "\n")


def _ticks_are_over(remit, names):
    return set(remit.use(_running)) <= set(names)


async def _running(client):
    runs = (await client.temporal()).list_workflows("ExecutionStatus = 'Running'")
    return [run.id async for run in runs]


async def _histories(client, names):
    """A run is named by its scene, its place among that scene's runs, and its state."""
    temporal, found = await client.temporal(), {}
    runs = sorted([run async for run in temporal.list_workflows()], key=lambda run: run.start_time)
    names = names | {next(r.id for r in runs if r.workflow_type == TICK_WORKFLOW): "tick"}
    for mission, name in names.items():
        for number, run in enumerate((run for run in runs if run.id == mission), 1):
            handle = temporal.get_workflow_handle(mission, run_id=run.run_id)
            history = await _unsealed((await handle.fetch_history()).to_json_dict(), names)
            found[f"{name}-{number}-{run.status.name.lower()}"] = {"id": mission, **history}
    return found


async def _unsealed(data, workflows):
    """Sealed payloads would neither compress nor show what they hold."""
    if isinstance(data, list):
        return [await _unsealed(item, workflows) for item in data]
    if not isinstance(data, dict):
        return data
    if base64.b64decode(data.get("metadata", {}).get("encoding", "")) != b"binary/remit-aes-gcm":
        return {key: await _unsealed(value, workflows) for key, value in data.items()}
    for workflow in (*workflows, ""):
        context = WorkflowSerializationContext("default", workflow)
        sealer = Sealer(AESGCM(scenes.KEY)).with_context(context)
        [opened] = await sealer.decode([ParseDict(data, Payload())])
        if opened.metadata["encoding"] != b"binary/remit-forged":
            return MessageToDict(opened)
    raise LookupError("a payload belongs to none of the workflows")


def postgres_client(name, stack):
    program = programs.provide(programs.POSTGRES, stack.postgres.major).with_name(name)
    return program, "--host", stack.home.state, "--username", "remit", "--dbname", "postgres"


def _dump(stack):
    dump = subprocess.check_output((*postgres_client("pg_dump", stack), "--no-owner"))
    return b"".join(line for line in dump.splitlines(True) if not line.startswith(_OF_ONE_VERSION))


def _files(home):
    """Temporal's database, the workspaces, and what the worker keeps beside the store."""
    with closing(sqlite3.connect(home.state / "temporal.db")) as database:
        database.execute("VACUUM")

    def anonymous(member):
        member.uname = member.gname = ""
        return member

    kept = [home.state / "temporal.db", home.state / "agents", home.checkouts, home.clones]
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for path in (*kept, scenes.WORKSPACES):
            archive.add(path, path.relative_to(TOP), filter=anonymous)
    return packed.getvalue()


def _pack(name, content):
    (OUT / name).write_bytes(lzma.compress(content))
