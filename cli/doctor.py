"""The checks behind `remit doctor`."""

import asyncio
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

from remit.activities.sandbox.sandbox import Sandbox
from remit.cli.options import library, with_remit
from remit.cli.orders import choose_backend
from remit.definitions.backends import default_model, needed_key, usual_backends
from remit.definitions.config import read_config
from remit.definitions.script import MAX_SCRIPT_BYTES, parse_script
from remit.policies.documents import read_json
from remit.policies.problems import Invalid
from remit.store.database import StoreDown
from remit.worker.stack import programs
from remit.worker.stack.embedded import Stack
from remit.worker.stack.programs import Unavailable

_LOW_DISK = 500 << 20


class Finding(NamedTuple):
    state: Literal["ok", "warn", "FAIL"]
    check: str
    finding: str


class _Doubt(Exception):
    """Some missions can run all the same."""


def examine(stack: Stack) -> list[Finding]:
    checks = (_envelope, _sandbox, _git, _stack, _disk, _model)
    return [_run(check, stack) for check in checks]


def _run(check: Callable[[Stack], str], stack: Stack) -> Finding:
    name = check.__name__.lstrip("_")
    try:
        return Finding("ok", name, check(stack))
    except _Doubt as doubt:
        return Finding("warn", name, str(doubt))
    except (Invalid, Unavailable, StoreDown, OSError) as error:
        return Finding("FAIL", name, str(error).partition("\n")[0])


def _envelope(stack: Stack) -> str:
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


def _model(stack: Stack) -> str:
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
    held = stack.up()
    if (key := needed_key(backend, held)) and key not in held:
        raise _Doubt(f"{backend.name} needs {key}. Export it, then run `remit up`.")
    if not (model := config.default_model or default_model(backend)):
        raise _Doubt(f"{backend.name} has no model. Run `remit config set default-model NAME`.")
    return f"{backend.name}/{model}"
