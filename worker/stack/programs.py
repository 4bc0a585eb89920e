"""Finds Temporal, Postgres and bubblewrap, and installs what the machine lacks."""

import asyncio
import fcntl
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple


class Unavailable(Exception):
    """Part of the stack cannot be had. The text names the cause and the fix."""


class Program(NamedTuple):
    command: str
    package: str
    spec: str
    version_pattern: str
    oldest: tuple[int, ...]
    """The oldest version that will do, of one that is on the machine already."""


TEMPORAL = Program("temporal", "temporalio-cli", ">=1.7,<2", r"Server (\d+)\.(\d+)", (1, 31))
POSTGRES = Program("postgres", "postgresql", ">=16", r"\(PostgreSQL\) (\d+)", (14,))
BUBBLEWRAP = Program("bwrap", "bubblewrap", ">=0.11", r"bubblewrap (\d+)\.(\d+)", (0, 10))


def cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "remit"


def find(program: Program, major: int | None = None) -> Path | None:
    """A usable copy, of exactly that major version if one is given."""
    installed = sorted(cache_directory().glob(f"{program.package}*/.complete"))
    candidates = [
        shutil.which(program.command),
        *sorted(Path("/usr/lib").glob(f"{program.package}/*/bin/{program.command}"), reverse=True),
        *(marker.parent / "bin" / program.command for marker in installed),
    ]
    for candidate in filter(None, candidates):
        found = version(program, Path(candidate))
        if found >= program.oldest and major in (None, found[0]):
            return Path(candidate).resolve()
    return None


def provide(program: Program, major: int | None = None) -> Path:
    if path := find(program, major):
        return path
    cache = cache_directory()
    cache.mkdir(parents=True, exist_ok=True)
    prefix = cache / (f"{program.package}-{major}" if major else program.package)
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if path := find(program, major):
            return path
        print(f"Installing {program.package} from conda-forge into {prefix}", file=sys.stderr)
        spec = f"{program.package} {f'{major}.*' if major else program.spec}"
        shutil.rmtree(prefix, ignore_errors=True)
        try:
            # In a thread, because the caller may be inside an event loop.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(asyncio.run, _install(spec, prefix)).result()
        except Exception as error:
            raise Unavailable(
                f"could not install {spec} from conda-forge ({error}). "
                f"Check the network, or put `{program.command}` on PATH."
            ) from error
        (prefix / ".complete").touch()
    return prefix / "bin" / program.command


def version(program: Program, path: Path) -> tuple[int, ...]:
    """Empty where the program does not run."""
    try:
        said = subprocess.run([path, "--version"], capture_output=True, text=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return ()
    match = re.search(program.version_pattern, said.stdout)
    return tuple(map(int, match.groups())) if match else ()


async def _install(spec: str, prefix: Path) -> None:
    import rattler

    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], [spec], virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())
