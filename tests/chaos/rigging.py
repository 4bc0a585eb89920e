"""Gives the worker and Postgres a clock that can jump. The product has no switch for any of it."""

import shlex
import struct
import subprocess
from pathlib import Path

from remit.worker.stack import programs
from tests.chaos.enclosure import TOP

RIG = TOP / "rig"
_OFFSET = RIG / "offset"
_CLOCK = {"LD_PRELOAD": str(RIG / "clock.so"), "CLOCK_OFFSET": str(_OFFSET)}

# Python runs `sitecustomize` as it starts, and the worker inherits `PYTHONPATH`.
_IN_THE_WORKER = f"""
import os, sys

is_worker = "remit.worker.stack" in sys.orig_argv
if is_worker and "LD_PRELOAD" not in os.environ:
    os.execve(sys.executable, sys.orig_argv, os.environ | {_CLOCK})
"""
_NO_JOURNAL = """
if is_worker:
    from unittest.mock import AsyncMock
    from remit.activities.journal import Journal, Recalled
    from remit.activities.tools.results import Results

    Journal.recall, Results.start = AsyncMock(return_value=Recalled(None, 0)), AsyncMock()
"""


def rig(terminal, journal):
    """Before the terminal's stack first starts."""
    (RIG / "bin").mkdir(parents=True)
    _OFFSET.write_bytes(struct.pack("q", 0))
    source = Path(__file__).with_name("clock.c")
    subprocess.run(("cc", "-shared", "-fPIC", "-o", _CLOCK["LD_PRELOAD"], source), check=True)
    (RIG / "sitecustomize.py").write_text(_IN_THE_WORKER + _NO_JOURNAL * (not journal))
    real = programs.provide(programs.POSTGRES)
    moved = shlex.join(["env", *map("=".join, _CLOCK.items()), str(real)])
    (RIG / "bin/postgres").write_text(f'#!/bin/sh\nexec {moved} "$@"\n')
    (RIG / "bin/postgres").chmod(0o755)
    (RIG / "bin/initdb").symlink_to(real.with_name("initdb"))
    terminal.env |= {"PYTHONPATH": str(RIG), "PATH": f"{RIG / 'bin'}:{terminal.env['PATH']}"}


def set_clock(seconds):
    """How far ahead of the machine's it is, at once."""
    with _OFFSET.open("r+b") as file:
        file.write(struct.pack("q", seconds))
