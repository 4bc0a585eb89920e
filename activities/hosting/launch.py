"""Starts an external agent in the sandbox, with its own login and no more."""

import asyncio
import json
import os
import shlex
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import TypeVar

import structlog

from remit.activities.hosting import files, homes, leftovers, npx, settings
from remit.activities.hosting.berth import Berth
from remit.activities.hosting.hosts import reachable
from remit.activities.hosting.logins import Loan, put
from remit.activities.hosting.sockets import sweep_sockets
from remit.activities.hosting.walls import walls
from remit.activities.sandbox.job import Job, Running, SandboxError, Stay
from remit.activities.sandbox.launch import to_the_end
from remit.activities.sandbox.mounts import PRIVATE
from remit.activities.sandbox.sandbox import Sandbox
from remit.definitions.external import Hosted
from remit.definitions.profiles import UserHome, read_npx
from remit.store.database import StoreDown

__all__ = ["CHECK", "Berth", "Launcher", "inside"]

T = TypeVar("T")
Ended = Callable[[Sequence[str]], Awaitable[Iterable[str]]]
"""Those of these missions that have ended."""

CHECK = "check-"
"""Starts the id of a berth that lasts for one launch."""
_NOTHING: Mapping[str, str] = MappingProxyType({})
_GUARDS = f"{PRIVATE}/guards"
_EXCHANGE_S = 5
_SWEEP_S = 5

log = structlog.get_logger("remit.worker")


def inside(name: str) -> str:
    """Where the agent finds what was bound under `name`."""
    return f"{PRIVATE}/bound/{name}"


class Launcher:
    def __init__(
        self,
        sandbox: Sandbox,
        keys: Mapping[str, str],
        directory: Path,
        lends: Callable[[str], bool] = lambda path: True,
    ) -> None:
        """`directory` keeps the agents' homes, and no sandbox may see it. `lends` says which of
        this user's logins and settings an agent may have a copy of."""
        self._sandbox, self._keys, self._lends = sandbox, keys, lends
        self._homes, self._shelf = directory / "missions", directory / "npx"

    @asynccontextmanager
    async def start(
        self,
        agent: Hosted,
        berth: Berth,
        *,
        binds: Mapping[str, str] = _NOTHING,
        commands: Sequence[Sequence[str]] = (),
        env: Mapping[str, str] = _NOTHING,
    ) -> AsyncIterator[Running]:
        """On leaving, it and all its descendants are gone. Raises `SandboxError` or `MissingKey`.

        `binds` are unix sockets and files, each shown at `inside(name)`. `commands` are more that
        it will start: their programs are shown, as are those of the berth's MCP servers.
        """
        self._sandbox.require()
        given = self._environment(agent) | dict(env)
        argv, bound = await self._command(agent, berth, given)
        bound |= {inside(name): path for name, path in binds.items()}
        directory, known = self._homes / berth.id, agent.known
        loan = Loan(directory)
        async with homes.occupied(directory) as home:

            def furnish() -> Job:
                leftovers.clear(directory)  # a killed worker's
                job, written = self._plan(agent, berth, argv, given, commands)
                leftovers.note(directory, berth.root.path, known.sessions if known else None)
                logins = self._lent(files.login_names(agent), UserHome(known, given))
                loan.lend(logins, self._sandbox.closed, known.login_keys if known else ())
                for name, content in written.items():
                    put(str(home), name, content)
                if job.stay.nests:
                    bound[f"{_GUARDS}/bwrap"] = _one_level(directory, self._sandbox.require())
                return replace(job, stay=replace(job.stay, home=str(home), binds=bound))

            try:
                job = await _apart(furnish)
                async with (
                    self._sandbox.start(job) as running,
                    _repeating(_EXCHANGE_S, lambda: _apart(loan.exchange)),
                ):
                    yield running
            finally:
                await _apart(lambda: leftovers.clear(directory))

    async def release(self, berth_id: str) -> None:
        """Removes its home, if it has one."""
        if (self._homes / berth_id).exists():
            await self._vacate(berth_id, for_good=True, waits=True)

    def sweeping(self, ended: Ended) -> AbstractAsyncContextManager[None]:
        return _repeating(_SWEEP_S, lambda: self.sweep(ended))

    async def sweep(self, ended: Ended) -> None:
        """Clears up after a killed process, and after a mission that ended with no `release`."""
        await asyncio.to_thread(sweep_sockets)
        names = await asyncio.to_thread(lambda: [path.name for path in self._homes.glob("*")])
        for name in await asyncio.to_thread(list, filter(self._is_untidy, names)):
            await self._vacate(name, for_good=name.startswith(CHECK))
        with suppress(StoreDown):
            for name in await ended(names) if names else ():
                await self._vacate(name, for_good=True)

    def _is_untidy(self, berth_id: str) -> bool:
        return berth_id.startswith(CHECK) or leftovers.are_in(self._homes / berth_id)

    async def _vacate(self, berth_id: str, for_good: bool, waits: bool = False) -> None:
        directory = self._homes / berth_id
        with suppress(BlockingIOError):  # its agent is running
            async with homes.occupied(directory, waits):
                await _apart(lambda: leftovers.clear(directory))
                if for_good:
                    await _apart(lambda: homes.remove(directory))

    def describe(self, agent: Hosted, berth: Berth) -> dict[str, str]:
        """What holds for the agent here, by topic. Raises as `start` does."""
        env = self._environment(agent)
        job, _ = self._plan(agent, replace(berth, read_only=False), agent.config.argv, env, ())
        known, user = agent.known, UserHome(agent.known, env)
        logins = list(map(str, self._lent(files.login_names(agent), user).values()))
        lists = [", ".join(hosts).replace("*,", "any public host,") for hosts in job.hosts]
        closed = "denies" if agent.asks else "does not allow outright"
        return {
            "profile": f"{agent.profile}: it is made to ask, and to ignore the repository's agent "
            f"configuration. Unasked, it {known.unasked}"
            if known
            else "none: remit cannot make it ask, nor ignore the repository's agent configuration. "
            "What it does ask is judged, and the sandbox holds the rest",
            "workspace": f"read-only for a write that the envelope {closed}. Secrets are masked",
            "login": f"a copy of {', '.join(logins)}" if logins else "no file",
            "keys": ", ".join(agent.variables) or "none",
            "network": "; and of those ".join("any public host" if h == "*" else h for h in lists),
            "carve-outs": ", ".join(f"{c.path} ({c.mode})" for c in agent.carveouts.filesystem),
        }

    def _lent(self, names: Iterable[str], user: UserHome) -> dict[str, Path]:
        return {n: user[n] for n in names if user[n].exists() and self._lends(str(user[n]))}

    def _environment(self, agent: Hosted) -> dict[str, str]:
        try:
            keys = {name: self._keys[name] for name in agent.variables}
        except KeyError as error:
            raise SandboxError(f'agent "{agent.name}" needs {error.args[0]}. Export it') from None
        return agent.options | agent.config.env | keys | (agent.known.env if agent.known else {})

    async def _command(
        self, agent: Hosted, berth: Berth, env: Mapping[str, str]
    ) -> tuple[Sequence[str], dict[str, str]]:
        """With what must be bound for it."""
        argv, path = agent.config.argv, env.get("PATH", berth.search_path)
        if not shutil.which(
            os.path.join(berth.root.path, argv[0]) if "/" in argv[0] else argv[0], path=path
        ):
            fix = "" if agent.headless else f", or run `remit agent edit {agent.name}`"
            raise SandboxError(
                f'agent "{agent.name}" is missing: {argv[0]} is no program'
                f"{'' if '/' in argv[0] else ' on PATH'}. Install it{fix}"
            )
        if (wanted := read_npx(argv)) and not npx.is_local(wanted, berth.root.path):
            path = os.pathsep.join([*files.needed_by([argv], berth)[1], path])
            path = files.beyond_reach(path, agent, berth)
            program, failure = await npx.fetch(wanted, self._shelf, self._sandbox, path, env)
            if program:
                packages = inside("npx/node_modules")
                return (f"{packages}/.bin/{program.name}", *wanted.args), {
                    packages: str(program.parents[1])
                }
            # npx would take whatever the repository has under that name, and hand it the login.
            if agent.known and wanted.installs:
                raise SandboxError(
                    f'agent "{agent.name}" could not be installed: {failure}. Install it yourself, '
                    f"and name its program with `remit agent edit {agent.name}`"
                )
        return argv, {}

    def _plan(
        self,
        agent: Hosted,
        berth: Berth,
        argv: Sequence[str],
        env: Mapping[str, str],
        commands: Sequence[Sequence[str]],
    ) -> tuple[Job, dict[str, bytes]]:
        """The job but for its home, and the files to write there."""
        known, user = agent.known, UserHome(agent.known, env)
        wanted = known.settings if known else {}
        theirs = self._lent(wanted, user)
        tables = {
            name: settings.compose(one, theirs.get(name), env, berth.root.path)
            for name, one in wanted.items()
        }
        own, first = files.needed_by([agent.config.argv], berth)
        if nests := bool(known and known.nests and agent.headless):
            first, commands = [_GUARDS, *first], [*commands, [str(self._sandbox.require())]]
        others, last = files.needed_by([*(s.argv for s in berth.servers), *commands], berth)
        shown = [path for server in berth.servers for path in server.reads]
        sight = files.carved(agent, berth, user)
        dropped = {"PATH", *(known.moved_by if known else ())}
        if known and not self._lent(known.logins, user):
            env = {name: env[its] for name, its in known.without_login.items() if its in env} | {
                **env
            }
        job = Job(
            *(argv, berth.root, walls(berth, agent.asks)),
            os.pathsep.join([*first, env.get("PATH", berth.search_path), *last]),
            env={name: value for name, value in env.items() if name not in dropped},
            reads=[*own, *others, *shown, *sight.reads],
            hosts=reachable(agent, berth, env, json.dumps(tables, default=str)),
            writes_git=agent.asks,
            stay=Stay(
                own=sight.own,
                writes=sight.writes,
                hides=sight.hides,
                empties=files.emptied(agent, berth),
                read_only=berth.read_only,
                freezes_git=bool(berth.checkout),
                # A write run's changes are read before they go anywhere.
                guards_agents=not berth.checkout,
                nests=nests,
            ),
        )
        return job, {name: settings.spell(table, name) for name, table in tables.items()}


def _one_level(directory: Path, bwrap: Path) -> str:
    """A `bwrap` for a driver's own sandbox, whose commands can then make no user namespace.

    From one, a process can leave every mount behind, and rename the files that they hold in place.
    """
    script = directory / "bwrap"
    script.write_text(f'#!/bin/sh\nexec {shlex.quote(str(bwrap))} --disable-userns "$@"\n')
    script.chmod(0o700)
    return str(script)


async def _apart(work: Callable[[], T]) -> T:
    return await to_the_end(asyncio.to_thread(work))


@asynccontextmanager
async def _repeating(seconds: float, chore: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
    async def repeat() -> None:
        while True:
            await asyncio.sleep(seconds)
            try:
                await chore()
            except Exception:
                log.exception("an agent's home could not be looked after")

    task = asyncio.create_task(repeat())
    try:
        yield
    finally:
        task.cancel()
        await to_the_end(asyncio.wait([task]))
