"""One request to one checked address, with the retries that are safe."""

import asyncio
import codecs
import functools
import importlib
import ssl
from contextlib import aclosing, suppress
from typing import NamedTuple

import httpx2

from remit.activities.sandbox.network import CONNECT_SECONDS, Guard, Hosts, Refused
from remit.activities.tools.tool import ToolError
from remit.activities.tools.web.request import Request, WebSettings

READS = ("GET", "HEAD")

_PASSING = {429, 500, 502, 503, 504}
# Python knows these too. They take quadratic time, or give what is not valid Unicode.
_NOT_CHARSETS = {"idna", "punycode", "unicode-escape", "raw-unicode-escape", "utf-7"}
_UNSENT = (httpx2.ConnectError, httpx2.ConnectTimeout)


class Response(NamedTuple):
    status: int
    headers: httpx2.Headers
    text: str
    cut: bool


class _Unreached(Exception):
    """Nothing was sent, so any request may be tried again."""


@functools.cache
def tls_context() -> ssl.SSLContext:
    """Slow on first use, as is the import that a first transport would make on the event loop."""
    importlib.import_module("httpcore2")
    return httpx2.create_ssl_context()


async def exchange(request: Request, guard: Guard, hosts: Hosts, limits: WebSettings) -> Response:
    repeatable, attempt = request.method in READS, 0
    while True:
        attempt += 1
        last = attempt == limits.max_attempts
        pause = min(limits.initial_backoff_ms << (attempt - 1), limits.max_backoff_ms)
        try:
            async with asyncio.timeout(limits.request_timeout_seconds):
                response = await _attempt(request, guard, hosts, limits.response_limit)
        except _Unreached as error:
            if last:
                raise ToolError(f"could not reach {request.host}: {error}") from None
        except (TimeoutError, httpx2.RequestError, ssl.SSLError) as error:
            if last or not repeatable:
                raise ToolError(_broken(request, error, limits)) from None
        else:
            if last or not repeatable or response.status not in _PASSING:
                return response
            asked = response.headers.get("retry-after", "")[:9]
            pause = max(pause, int(asked) * 1000 if asked.isdecimal() else 0)
            if pause > limits.max_backoff_ms:
                return response
        await asyncio.sleep(pause / 1000)


def _broken(request: Request, error: Exception, limits: WebSettings) -> str:
    cause = str(error).rstrip(".") or type(error).__name__
    if isinstance(error, TimeoutError):
        cause = f"it took over {limits.request_timeout_seconds:g}s (_request_timeout_seconds)"
    doubt = "" if request.method in READS else ". It may have taken effect: check before repeating"
    return f"{request.method} to {request.host} got no whole answer: {cause}{doubt}"


async def _attempt(request: Request, guard: Guard, hosts: Hosts, limit: int) -> Response:
    try:
        addresses = await guard.addresses(request.host, request.port, hosts, sandboxed=False)
    except Refused as refusal:
        raise ToolError(str(refusal)) from None
    except OSError as error:
        raise _Unreached(error) from None
    # A bare transport keeps no cookies, takes no proxy from the environment and follows nothing.
    async with httpx2.AsyncHTTPTransport(verify=await asyncio.to_thread(tls_context)) as transport:
        failure = ""
        for address in addresses:
            try:
                response = await transport.handle_async_request(_addressed(request, address))
            except _UNSENT as error:
                failure = str(error) or "the connection timed out"
                continue
            async with aclosing(response):
                return await _read(response, limit)
    raise _Unreached(failure)


def _addressed(request: Request, address: str) -> httpx2.Request:
    """To the address, so that no second lookup can lead elsewhere. TLS still checks the name."""
    return httpx2.Request(
        request.method,
        request.url.copy_with(host=address),
        headers={"host": request.url.netloc.decode(), **request.headers},
        content=request.body or None,
        extensions={"sni_hostname": request.host, "timeout": {"connect": CONNECT_SECONDS}},
    )


async def _read(response: httpx2.Response, limit: int) -> Response:
    # One layer is unpacked a megabyte at a time. Layers in layers can spin and yield nothing.
    if "," in response.headers.get("content-encoding", ""):
        raise httpx2.DecodingError("the body is compressed more than once")
    body = bytearray()
    if not response.has_redirect_location:
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > limit:
                break
    text = _text(body[:limit], response)
    return Response(response.status_code, response.headers, text, len(body) > limit)


def _text(body: bytearray, response: httpx2.Response) -> str:
    with suppress(LookupError, ValueError):  # a server may name any codec, such as hex
        if (charset := codecs.lookup(response.encoding or "utf-8").name) not in _NOT_CHARSETS:
            return body.decode(charset, "replace")
    return body.decode(errors="replace")
