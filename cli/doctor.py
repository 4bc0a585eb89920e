"""The checks behind `remit doctor`."""

import asyncio
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

from remit.activities.sandbox.sandbox import Sandbox
from remit.cli import asks
from remit.cli.options import library, with_remit
from remit.cli.orders import choose_backend
from remit.definitions.backends import default_model, needed_key, usual_backends
from remit.definitions.config import read_config
from remit.definitions.script import MAX_SCRIPT_BYTES, parse_script
from remit.policies.documents import read_json
from remit.policies.problems import Invalid
from remit.policies.wording import counted
from remit.store.database import StoreDown
from remit.worker.stack import programs
from remit.worker.stack.embedded import Stack
from remit.worker.stack.programs import Unavailable
from remit.worker.team.servers import CODEC_KEY, DATABASE_URL, Team

_LOW_DISK = 500 << 20

S = TypeVar("S", Stack, Team)


class Finding(NamedTuple):
    state: Literal["ok", "warn", "FAIL"]
    check: str
    finding: str


class _Doubt(Exception):
    """Some missions can run all the same."""


def examine(stack: Stack | Team) -> list[Finding]:
    if isinstance(stack, Team):
        # A team's worker checks its own sandbox, and does not start without one.
        stored = (_postgres, _workers, _envelope, _model) if stack.database_url else (_postgres,)
        return [_run(check, stack) for check in (_temporal, _asks, *stored)]
    checks = (_envelope, _sandbox, _git, _stack, _disk, _model)
    return [_run(check, stack) for check in checks]


def _run(check: Callable[[S], str], stack: S) -> Finding:
    name = check.__name__.lstrip("_")
    try:
        return Finding("ok", name, check(stack))
    except _Doubt as doubt:
        return Finding("warn", name, str(doubt))
    except (Invalid, Unavailable, StoreDown, OSError) as error:
        return Finding("FAIL", name, str(error).partition("\n")[0])


def _envelope(stack: Stack | Team) -> str:
    name = read_config(stack.home.path).envelope(None)
    return f'missions are fired under "{library().envelope(name).name}"'


def _sandbox(stack: Stack) -> str:
    bwrap = programs.provide(programs.BUBBLEWRAP)
    if fault := asyncio.run(Sandbox(bwrap, stack.home.closed, frozenset()).check()):
        raise Unavailable(" ".join(fault.split()))
    return f"built with {bwrap}"


def _git(stack: Stack) -> str:
    if not (git := shutil.which("git")):
        raise _Doubt("git is not on PATH, so the git tools fail. Install it.")
    return git


def _stack(stack: Stack) -> str:
    stack.up()
    return f"Temporal at {stack.home.temporal_address}, Postgres {stack.postgres.major}, a worker"


def _disk(stack: Stack) -> str:
    free = shutil.disk_usage(stack.home.state).free
    if free < _LOW_DISK:
        raise _Doubt(f"only {free >> 20} MiB free under {stack.home.path}. Make room.")
    return f"{free >> 30} GiB free under {stack.home.path}"


def _temporal(team: Team) -> str:
    async def check() -> None:
        await team.check(await team.connect())

    asyncio.run(check())
    sealed = "sealed" if team.codec_key else "not sealed"
    return f'{team.temporal_address}, namespace "{team.namespace}", payloads {sealed}'


def _asks(team: Team) -> str:
    """Listing takes other rights than connecting does, and the workers' key."""
    from temporalio.service import RPCError

    try:
        found, unreadable = with_remit(asks.listing)
    except RPCError as error:
        raise Unavailable(f"Temporal does not list missions for this client: {error}") from None
    if unreadable:
        sealed = counted(unreadable, "mission")
        raise _Doubt(f"{sealed} cannot be read. Set {CODEC_KEY} as the workers have it.")
    return f"{counted(len(found), 'ask')} open"


def _postgres(team: Team) -> str:
    if not team.database_url:
        raise _Doubt(f"{DATABASE_URL} is not set: you can list and answer asks, and no more.")
    return str(with_remit(lambda remit: remit.database.fetch("SHOW server_version"))[0][0])


def _workers(team: Team) -> str:
    workers = with_remit(lambda remit: remit.workers.alive())
    if why := team.why_unserved(team.queue(None), workers):
        raise _Doubt(why)
    return ", ".join(worker.name for worker in workers)


def _model(stack: Stack | Team) -> str:
    config = read_config(stack.home.path)
    registered = with_remit(lambda remit: remit.backends.all())
    try:
        known = registered or usual_backends(os.environ)
        backend = choose_backend(known, config.default_backend, sole=bool(registered))
    except Invalid as error:
        raise _Doubt(error) from None
    if backend.script:
        parse_script(read_json(Path(backend.script), MAX_SCRIPT_BYTES))
        return f"{backend.name} is scripted: it replays {backend.script}"
    held, fix = stack.up(), "Export it, then run `remit up`."
    if isinstance(stack, Team):
        workers = with_remit(lambda remit: remit.workers.alive())
        held, fix = frozenset(key for w in workers for key in w.keys), "No worker holds it."
    if (key := needed_key(backend, held)) and key not in held:
        raise _Doubt(f"{backend.name} needs {key}. {fix}")
    if not (model := config.default_model or default_model(backend)):
        raise _Doubt(f"{backend.name} has no model. Run `remit config set default-model NAME`.")
    return f"{backend.name}/{model}"
