"""Starts an external agent in the sandbox, with its own login and no more."""

import asyncio
import json
import os
import shutil
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType

from remit.activities.hosting import files, homes, npx, settings
from remit.activities.hosting.berth import Berth
from remit.activities.hosting.hosts import reachable
from remit.activities.hosting.logins import Loan, put
from remit.activities.hosting.walls import walls
from remit.activities.sandbox.job import Job, Running, SandboxError, Stay
from remit.activities.sandbox.launch import to_the_end
from remit.activities.sandbox.mounts import PRIVATE
from remit.activities.sandbox.placeholders import Placeholder, sweep
from remit.activities.sandbox.sandbox import Sandbox
from remit.activities.sandbox.survey import AGENT_CONFIG
from remit.definitions.external import Hosted
from remit.definitions.profiles import UserHome, read_npx

__all__ = ["Berth", "Launcher", "inside"]

_NOTHING: Mapping[str, str] = MappingProxyType({})
_COLLECT_S = 5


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
        self._sandbox, self._keys, self._directory = sandbox, keys, directory
        self._lends = lends

    @asynccontextmanager
    async def start(
        self,
        agent: Hosted,
        berth: Berth,
        *,
        binds: Mapping[str, str] = _NOTHING,
        commands: Sequence[Sequence[str]] = (),
        reads: Sequence[str] = (),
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
        directory = self._directory / "missions" / berth.id
        loan, made = Loan(directory), agent.known.logins if agent.known else ()
        async with homes.occupied(directory) as home:

            def furnish() -> Job:
                job, written = self._plan(agent, berth, argv, given, commands, reads)
                loan.recall()  # what a killed worker left
                (directory / "workspace").write_bytes(os.fsencode(berth.root.path))
                logins = self._lent(files.login_names(agent), UserHome(agent.known, given))
                loan.lend(logins, self._sandbox.closed)
                for name, content in written.items():
                    put(str(home), name, content)
                return replace(job, stay=replace(job.stay, home=str(home), binds=bound))

            try:
                job = await to_the_end(asyncio.to_thread(furnish))
                async with self._sandbox.start(job) as running, _collecting(loan):
                    yield running
            finally:
                await to_the_end(asyncio.to_thread(loan.recall, made))

    async def release(self, berth_id: str) -> None:
        """Removes its home, if it has one."""
        directory = self._directory / "missions" / berth_id
        if directory.exists():
            async with homes.occupied(directory):
                await to_the_end(asyncio.to_thread(_clear_away, directory))

    def describe(self, agent: Hosted, berth: Berth) -> dict[str, str]:
        """What holds for the agent here, by topic. Raises as `start` does."""
        env = self._environment(agent)
        job, _ = self._plan(agent, replace(berth, read_only=False), agent.config.argv, env, (), ())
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
        if wanted := read_npx(argv):
            path = os.pathsep.join([*files.needed_by([argv], berth)[1], path])
            shelf = self._directory / "npx"
            if program := await npx.fetch(wanted, shelf, self._sandbox, path, env):
                packages = inside("npx/node_modules")
                return (f"{packages}/.bin/{program.name}", *wanted.args), {
                    packages: str(program.parents[1])
                }
        return argv, {}

    def _plan(
        self,
        agent: Hosted,
        berth: Berth,
        argv: Sequence[str],
        env: Mapping[str, str],
        commands: Sequence[Sequence[str]],
        reads: Sequence[str],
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
            reads=[*own, *others, *shown, *reads, *sight.reads],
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
                nests=bool(known and known.nests),
            ),
        )
        return job, {name: settings.spell(table, name) for name, table in tables.items()}


def _clear_away(directory: Path) -> None:
    Loan(directory).recall()
    if (noted := directory / "workspace").exists():
        top = os.fsdecode(noted.read_bytes())
        sweep(Placeholder(f"{top}/{name}", text) for name, text in AGENT_CONFIG.items())
    homes.remove(directory)


@asynccontextmanager
async def _collecting(loan: Loan) -> AsyncIterator[None]:
    """A refresh may void the token that the user's own copy of the agent holds."""

    async def collect() -> None:
        while True:
            await asyncio.sleep(_COLLECT_S)
            await to_the_end(asyncio.to_thread(loan.collect))

    task = asyncio.create_task(collect())
    try:
        yield
    finally:
        task.cancel()
        await to_the_end(asyncio.wait([task]))
