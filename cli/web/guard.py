"""What holds for every request and response, whichever page it is for."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from remit.cli.web.site import Site

HEALTH_PATH = "/healthz"

_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "x-frame-options": "DENY",
    "x-content-type-options": "nosniff",
    "x-robots-tag": "noindex",
    # Under `no-referrer`, a browser would send its forms with `Origin: null`.
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, site: Site) -> None:
        self._app, self._site = app, site

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._refusal(scope) or self._app)(scope, receive, send_guarded)

    def _refusal(self, scope: Scope) -> ASGIApp | None:
        headers = Headers(scope=scope)
        host, reads = headers.get("host", ""), scope["method"] in ("GET", "HEAD")
        if not self._site.answers_to(host) and scope["path"] != HEALTH_PATH:
            return PlainTextResponse(
                "This is not the inbox's address. Give `remit web` the right one as --url.\n", 421
            )
        if not reads and not self._site.is_own(headers.get("origin", ""), host):
            return PlainTextResponse(
                "This form did not come from the inbox's own address, and nothing was done. "
                "Behind a proxy, give `remit web` the public one as --url.\n",
                403,
            )
        return None
