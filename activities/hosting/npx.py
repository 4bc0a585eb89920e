"""Fetches what an `npx` command names, apart from the agent, which then runs it read-only.

So no mission downloads it again or changes it for the next, no repository can put a package of
its own in its place, and the agent needs no way to the registry.
"""

import asyncio
import hashlib
import json
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from remit.activities.hosting import homes
from remit.activities.hosting.hosts import private_too
from remit.activities.sandbox.job import Job
from remit.activities.sandbox.paths import follow
from remit.activities.sandbox.sandbox import Sandbox
from remit.definitions.profiles import Npx, package_of
from remit.policies.containment import Root
from remit.policies.judge import Judge

_FRESH_S = 86400
_FETCH_S = 900
_INSTALL = ("npm", "install", "--prefix=.", "--no-audit", "--no-fund", "--fetch-retries=0")


async def fetch(
    npx: Npx, shelf: Path, sandbox: Sandbox, search_path: str, env: Mapping[str, str]
) -> tuple[Path | None, str]:
    """The program, in some `node_modules/.bin`, and why there may be none."""
    failure = "its package has no such program"
    settings = {name: value for name, value in env.items() if name.lower().startswith("npm_config")}
    options = [option for option in npx.options if option.startswith("--registry=")]
    named = json.dumps([npx.specs, options, sorted(settings.items())])
    directory = shelf / hashlib.sha256(named.encode()).hexdigest()[:16]
    async with homes.occupied(directory) as draft:
        copies = sorted(directory.glob("[0-9]*"))
        if npx.installs and not (copies and time.time() - int(copies[-1].name) < _FRESH_S):
            urls = [*settings.values(), *(option.partition("=")[2] for option in options)]
            job = Job(
                (*_INSTALL, *options, "--", *npx.specs),
                *(Root(str(draft)), Judge((), ""), search_path),
                env=settings,
                reads=[spec for spec in npx.specs if os.path.isabs(spec) and os.path.exists(spec)],
                hosts=private_too(urls),
            )
            await asyncio.to_thread(homes.prune, draft, ())  # a killed worker's half
            done = await sandbox.run(job, timeout=_FETCH_S, limit=1000)
            if done.exit_code:
                said = " ".join(done.stderr.decode(errors="replace").split())
                failure = "npm did not finish" if done.timed_out else said
            else:
                copies.append(draft.rename(directory / str(int(time.time()))))
            # An agent may still be running the one before.
            for old in (draft, *copies[:-2]):
                await asyncio.to_thread(homes.remove, old)
    users = [path for path in Path.home().glob(".npm/_npx/*") if _made_for(npx, path)]
    programs = (_program(npx, copy) for copy in (*copies[-1:], *users))
    return next(filter(None, programs), None), failure


def is_local(npx: Npx, workspace: str) -> bool:
    """Whether it names a package in the workspace, which only the agent's own sandbox may see."""
    paths = (spec.removeprefix("file:") for spec in npx.specs)
    return any(p[:1] == "." or (p[:1] == "/" and not follow(p, workspace)[1]) for p in paths)


def _made_for(npx: Npx, directory: Path) -> bool:
    """npx names a directory of its cache for the packages in it."""
    digest = hashlib.sha512("\n".join(sorted(npx.specs)).encode()).hexdigest()
    return directory.name == digest[:16]


def _program(npx: Npx, copy: Path) -> Path | None:
    """As npx chooses: a package's only program, or the one that has its name."""
    with suppress(OSError, ValueError, KeyError):
        name = npx.program
        if not name:
            (package,) = json.loads((copy / "package.json").read_bytes())["dependencies"]
            own = json.loads((copy / "node_modules" / package / "package.json").read_bytes())["bin"]
            sole = isinstance(own, dict) and len(set(own.values())) == 1
            name = next(iter(own)) if sole else os.path.basename(package_of(package))
        program = copy / "node_modules" / ".bin" / os.path.basename(name)
        if program.exists() and not program.parents[1].is_symlink():
            return program
    return None
