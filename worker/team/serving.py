"""A team's worker process."""

import asyncio
import os
from collections.abc import Awaitable
from contextlib import AsyncExitStack, suppress
from urllib.parse import unquote, urlsplit

import structlog
from temporalio.client import Client
from temporalio.runtime import Runtime, TelemetryConfig

from remit import __version__
from remit.activities.limits import Limits
from remit.activities.redaction import Redactor
from remit.policies.problems import Invalid
from remit.store.database import Database, StoreDown
from remit.store.workers import RENEW_S, Presence, Workers
from remit.worker.logs import log_to_stderr
from remit.worker.process import stop_signals
from remit.worker.stack import programs
from remit.worker.stack.programs import Unavailable
from remit.worker.team.confinement import TeamSandbox
from remit.worker.team.health import Health, Metrics, forwarded_logs, responder
from remit.worker.team.meters import Meters
from remit.worker.team.orders import Options, keys_of, listen_address, queues_of
from remit.worker.team.servers import CODEC_KEY, Team
from remit.worker.wiring import assemble, working

_GRACE_S = 15
"""After the drain: for calls to be ended, where the servers may be out of reach."""

log = structlog.get_logger("remit.worker")


async def serve(team: Team, options: Options, limits: Limits) -> None:
    """Raises `Invalid` or `Unavailable` if it cannot start. Once up, it outlasts any outage."""
    if not team.database_url:
        raise Invalid("a worker needs the team's database. Set REMIT_DATABASE_URL.")
    queues = queues_of(team, options, limits)
    keys = keys_of(team.environ, limits, options.hook_keys)
    address = listen_address(options.listen) if options.listen else None
    redactor, health = Redactor({**keys, **_own_secrets(team)}), Health()
    log_to_stderr(redactor)
    team.home.create()
    async with AsyncExitStack() as closing:
        ports = []
        if address:
            metrics = Metrics()
            server = await _listen(address, health, metrics)
            closing.callback(server.close)
            runtime, ports = metrics.runtime, [server.sockets[0].getsockname()[1], metrics.port]
        else:
            runtime = Runtime(telemetry=TelemetryConfig(logging=forwarded_logs()))
        sandbox = TeamSandbox(programs.provide(programs.BUBBLEWRAP), team, limits, ports)
        if fault := await sandbox.check():
            raise Unavailable(" ".join(fault.split()))
        client = await team.connect(limits.worker, runtime)
        await team.check(client)
        database = await Database.open(team.database_url, size=16)
        closing.push_async_callback(database.close)
        await database.migrate()
        await asyncio.wrap_future(redactor.ready)
        presence = Presence(
            name=limits.worker,
            version=__version__,
            namespace=team.namespace,
            seal=team.seal,
            queues=queues,
            roots=limits.roots,
            ceiling=limits.ceiling_pin,
            keys=tuple(keys),
        )
        roll = Workers(database)
        presence = await _beside_others(roll, presence, team.queue(None), options)
        await _require_alike(roll, presence)
        stopping = stop_signals()
        parts = await closing.enter_async_context(
            assemble(database, sandbox, keys, team.home, limits)
        )
        meters = Meters(runtime.metric_meter)
        async with working(
            client, presence.queues, parts, bool(limits.pools), options.drain_s, [meters]
        ):
            await _probe(health, "postgres", roll.renew(presence))
            del health.faults["worker"]
            log.info("worker started", **presence.model_dump(mode="json"), ports=ports[:1])
            present = asyncio.create_task(_stay_present(team, client, roll, presence, health))
            await stopping.wait()
            present.cancel()
            health.faults["worker"] = "draining"
            log.info("worker draining", seconds=options.drain_s)
            asyncio.get_running_loop().call_later(options.drain_s + _GRACE_S, _give_up)
            leaving = asyncio.create_task(_leave(roll, presence.name))
        await leaving
    log.info("worker stopped")


async def _beside_others(roll: Workers, own: Presence, host: str, options: Options) -> Presence:
    """Any worker of a queue takes any step, and would end a mission that is outside its roots."""

    def has_other_roots(other: Presence) -> bool:
        return host in other.queues and set(other.roots) != set(own.roots)

    if host not in own.queues or not (rival := await roll.rival(has_other_roots)):
        return own
    if options.roots or not options.pools:
        raise Invalid(
            f"worker {rival.name} serves this host with other roots ({', '.join(rival.roots)}). "
            "Stop it, and give one worker a --root for each."
        )
    log.warning("serving pools only", host_served_by=rival.name)
    return own.model_copy(update={"queues": tuple(q for q in own.queues if q != host)})


async def _require_alike(roll: Workers, own: Presence) -> None:
    """It would fail the missions that it cannot read, and give up those that it cannot find."""

    def differs(other: Presence) -> bool:
        alike = (other.namespace, other.seal) == (own.namespace, own.seal)
        return not alike and not set(own.queues).isdisjoint(other.queues)

    if rival := await roll.rival(differs):
        variable = CODEC_KEY if rival.namespace == own.namespace else "TEMPORAL_NAMESPACE"
        raise Invalid(
            f"worker {rival.name} serves the same host or pool with another {variable}. "
            "Set it alike for both, or stop that one first."
        )


async def _listen(address: tuple[str, int], health: Health, metrics: Metrics) -> asyncio.Server:
    try:
        return await asyncio.start_server(responder(health, metrics), *address)
    except OSError as error:
        # asyncio's own words repeat the address. A name that does not resolve has a negative code.
        why = os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)
        raise Invalid(
            f"--listen {address[0]}:{address[1]}: {why.lower()}. Pass another host or port."
        ) from None


async def _stay_present(
    team: Team, client: Client, roll: Workers, presence: Presence, health: Health
) -> None:
    while True:
        await asyncio.sleep(RENEW_S)
        if await _probe(health, "temporal", team.check(client)):
            await _probe(health, "postgres", roll.renew(presence))


async def _probe(health: Health, part: str, attempt: Awaitable[None]) -> bool:
    try:
        await attempt
    except (Unavailable, StoreDown) as error:
        if part not in health.faults:
            log.warning("server out of reach", server=part, error=str(error))
        health.faults[part] = str(error)
        return False
    if health.faults.pop(part, None):
        log.info("server back", server=part)
    return True


async def _leave(roll: Workers, name: str) -> None:
    with suppress(StoreDown):
        await roll.leave(name)


def _give_up() -> None:
    log.error("worker could not drain")
    os._exit(1)


def _own_secrets(team: Team) -> dict[str, str]:
    return {
        "password": unquote(urlsplit(team.database_url or "").password or ""),
        "key": team.environ.get(CODEC_KEY, ""),
        "token": team.profile.api_key or "",
    }
