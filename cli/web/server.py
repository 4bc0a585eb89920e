"""Puts the inbox together, and serves it."""

import asyncio
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from http import HTTPStatus
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp
from temporalio.service import RPCError

from remit.cli.client import Remit
from remit.cli.text import one_line, tell
from remit.cli.web.door import Door
from remit.cli.web.guard import HEALTH_PATH, Guard
from remit.cli.web.inbox import InboxPages
from remit.cli.web.missions import MissionPages
from remit.cli.web.rendering import render
from remit.cli.web.site import Site
from remit.policies.problems import Invalid
from remit.store.database import StoreDown
from remit.store.logins import Logins
from remit.worker.stack.programs import Unavailable

_MAX_FORM_BYTES = 1 << 20
_OUTAGES = (StoreDown, RPCError, Unavailable, OSError, Invalid)
"""A page deals with bad input itself. What is left of `Invalid` is a store of another version."""


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise Invalid(
            f"cannot listen on {host} port {port}: {error.strerror}. Pass another --host or --port."
        ) from None


async def serve(
    remit: Remit, site: Site, listener: socket.socket, ready: Callable[[], None]
) -> None:
    """Until SIGINT or SIGTERM."""
    config = uvicorn.Config(
        application(remit, site),
        lifespan="off",
        ws="none",
        log_level="warning",
        access_log=False,  # it would hold the one-time links
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=5,
    )
    server = uvicorn.Server(config)
    # Uvicorn raises the signal again once it has stopped, for the handler that it found.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    if not remit.has_store:
        raise Invalid("the inbox keeps its logins in the store. Set REMIT_DATABASE_URL.")
    await remit.temporal()
    ready()
    await server.serve([listener])


def application(remit: Remit, site: Site) -> ASGIApp:
    door, upkeep = Door(site, Logins(remit.database)), _Upkeep(remit)
    inbox, missions = InboxPages(remit), MissionPages(remit)
    routes = [
        Route(HEALTH_PATH, upkeep.health),
        Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        *door.routes(),
        door.guarding("/", inbox.listing),
        door.guarding("/asks/{id}", inbox.ask),
        door.guarding("/asks/{id}", inbox.respond, "POST"),
        door.guarding("/reviews/{id}", inbox.review),
        door.guarding("/missions", missions.listing),
        door.guarding("/missions/{id}", missions.mission),
        door.guarding("/missions/{id}/output", missions.output),
        door.guarding("/missions/{id}/reports", missions.reports),
        door.guarding("/missions/{id}/entry", missions.entry),
    ]
    app = Starlette(routes=routes, max_body_size=_MAX_FORM_BYTES)
    # It would redirect to an address of its own making, which is wrong behind a proxy.
    app.router.redirect_slashes = False
    app.add_exception_handler(HTTPException, _problem)
    for outage in _OUTAGES:
        app.add_exception_handler(outage, upkeep.outage)
    return Guard(app, site)


class _Upkeep:
    def __init__(self, remit: Remit) -> None:
        self._remit = remit

    async def health(self, request: Request) -> Response:
        await self._remit.database.fetch("SELECT FROM logins LIMIT 1")
        temporal = await self._remit.temporal()
        await temporal.service_client.check_health(timeout=timedelta(seconds=3))
        return PlainTextResponse("ok\n")

    async def outage(self, request: Request, error: Exception) -> Response:
        tell(one_line(f"inbox: {error}"))
        with suppress(*_OUTAGES):
            await asyncio.to_thread(self._remit.stack.revive)
        sent = " Your answer may not have arrived." * (request.method == "POST")
        away = f"remit's servers did not answer.{sent} Load the page again in a moment."
        return _problem(request, HTTPException(503, away))


def _problem(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    title = HTTPStatus(error.status_code).phrase
    return render("problem", error.status_code, title=title, problem=error.detail)
