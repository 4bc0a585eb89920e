"""A team worker's sandbox: it shows and reaches no more than the operator said."""

import asyncio
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from remit.activities.limits import Limits
from remit.activities.sandbox.job import Job, Running
from remit.activities.sandbox.network import Guard, Hosts, Refused, canonical, split
from remit.activities.sandbox.sandbox import Sandbox
from remit.policies.containment import under
from remit.worker.team.servers import Team

_TEMPORAL_PORT = 7233
_WEB_PORTS = (80, 443)


@dataclass(frozen=True)
class TeamGuard(Guard):
    """Also closes a server on a port of the web, which cannot be closed for every host."""

    servers: tuple[tuple[str, int], ...] = ()

    async def addresses(
        self, host: str, port: int, hosts: Hosts, *, sandboxed: bool = True
    ) -> list[str]:
        found = await super().addresses(host, port, hosts, sandboxed=sandboxed)
        for name in (name for name, own in self.servers if own == port):
            theirs = {canonical(name)}
            with suppress(OSError):
                theirs.update(map(canonical, await self.resolve(name, port)))
            if theirs & set(map(canonical, (host, *found))):
                raise Refused(f"{canonical(host)} is remit's own server, which no tool may reach")
        return found


class TeamSandbox(Sandbox):
    def __init__(self, bwrap: Path, team: Team, limits: Limits, ports: Sequence[int]) -> None:
        """`ports` are those that the worker listens on."""
        name, port = split(team.temporal_address.rpartition("://")[2])
        servers = ((name, port or _TEMPORAL_PORT), *team.postgres)
        own = frozenset((*ports, *(port for _, port in servers)))
        super().__init__(bwrap, (*team.home.closed, *_credentials(team)), own)
        on_the_web = tuple(server for server in servers if server[1] in _WEB_PORTS)
        self.guard = TeamGuard(own, servers=on_the_web)
        self._limits = limits
        if limits.ceiling and os.path.isfile(limits.ceiling.source):
            # It is read again at the next start, and may lie in a workspace.
            self._programs.append(os.path.realpath(limits.ceiling.source))

    @asynccontextmanager
    async def start(self, job: Job) -> AsyncIterator[Running]:
        narrowed = await asyncio.to_thread(self._narrowed, job)
        async with super().start(narrowed) as running:
            yield running

    def _narrowed(self, job: Job) -> Job:
        limits, workspace = self._limits, job.root.path
        entries = job.search_path.split(os.pathsep)
        own = limits.search_path.split(os.pathsep)
        path = [entry for entry in entries if entry in own or limits.shows(entry)]
        reads = [read for read in job.reads if self._may_show(read, workspace)]
        writes = [write for write in job.stay.writes if self._may_show(write, workspace, True)]
        stay = replace(job.stay, writes=writes)
        if limits.ceiling and job.hosts:
            job = replace(job, hosts=(*job.hosts, limits.ceiling.envelope.network.hosts or ("*",)))
        return replace(job, search_path=os.pathsep.join(path), reads=reads, stay=stay)

    def _may_show(self, path: str, workspace: str, writable: bool = False) -> bool:
        real = os.path.realpath(os.path.join(workspace, path))
        return under(real, workspace) or (not writable and self._limits.shows(real))


def _credentials(team: Team) -> list[str]:
    """The files that let this worker into its servers, and Postgres's socket."""
    environ, tls = team.environ, team.profile.tls
    query = parse_qs(urlsplit(team.database_url or "").query)
    config = environ.get("XDG_CONFIG_HOME") or "~/.config"
    variables = ("TEMPORAL_CONFIG_FILE", "PGPASSFILE", "PGSSLKEY", "PGSERVICEFILE")
    paths = [
        *(environ.get(name) for name in (*variables, "CREDENTIALS_DIRECTORY")),
        *(
            environ.get(name)
            for name in ("GOOGLE_APPLICATION_CREDENTIALS", "AWS_SHARED_CREDENTIALS_FILE")
        ),
        *(f"{config}/temporalio", "~/.pgpass", "~/.postgresql"),
        *(*query.get("sslkey", ()), *query.get("passfile", ())),
        *(host for host, _ in team.postgres if host.startswith("/")),
        str(tls.client_private_key) if tls and isinstance(tls.client_private_key, Path) else None,
    ]
    found = (os.path.realpath(os.path.expanduser(path)) for path in paths if path)
    return [path for path in found if os.path.exists(path) and path != "/tmp"]
