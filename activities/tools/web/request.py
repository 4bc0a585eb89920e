"""A web request: built once from a call's arguments, then screened, shown and sent as built."""

import json
import re
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

import httpx2
from pydantic import Field

from remit import __version__
from remit.activities.sandbox.network import canonical, listed
from remit.activities.tools.settings import CommaList, Settings
from remit.activities.tools.tool import MAX_OUTPUT_BYTES, Arguments, ToolError

WEB = "native-web"

_MAX_HEADER_BYTES = 32 << 10
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[\t\x20-\x7e]*")
# Each of these would make the request another than the one that was judged.
_RESERVED = re.compile(
    r"host|connection|content-length|expect|keep-alive|te|trailer|transfer-encoding|upgrade"
    r"|proxy-.*|x-(http-)?method(-override)?"
)
_NUMBER = re.compile(r"\d+|0x[\da-f]*")
_DOTTED_QUAD = re.compile(r"(?:(?:0|[1-9]\d*)(?:\.|$)){4}")

Scalar = str | int | float | bool


class WebSettings(Settings):
    allowed_hosts: CommaList = ()
    denied_hosts: CommaList = ()
    allowed_schemes: CommaList = ("http", "https")
    request_timeout_seconds: float = Field(30, gt=0, le=3600)
    max_response_bytes: int = Field(1 << 20, gt=0)
    max_request_body_bytes: int = Field(256 << 10, ge=0)
    max_attempts: int = Field(3, ge=1, le=100)
    initial_backoff_ms: int = Field(250, ge=0)
    max_backoff_ms: int = Field(5000, ge=0)
    disallow_redirects: bool = False
    verbose_tool_descriptions: bool = False

    @property
    def response_limit(self) -> int:
        return min(self.max_response_bytes, MAX_OUTPUT_BYTES)


class Fetch(Arguments):
    url: str
    """The whole URL, with http:// or https://."""
    headers: dict[str, Scalar] = Field(default_factory=dict)
    query: dict[str, Scalar | list[Scalar]] | str = ""
    """Parameters to add to the URL."""


class Submit(Fetch):
    body: str | dict[str, Any] | list[Any] = ""
    """Text is sent as it is. An object or a list is sent as JSON."""


class Request(NamedTuple):
    method: str
    url: httpx2.URL
    headers: dict[str, str]
    """With names in lower case."""
    body: bytes

    @property
    def host(self) -> str:
        return canonical(self.url.raw_host.decode())

    @property
    def port(self) -> int:
        return port_of(self.url)

    @property
    def origin(self) -> tuple[str, str, int]:
        return self.url.scheme, self.host, self.port

    def __str__(self) -> str:
        lines = [f"{self.method} {self.url}", *(f"{k}: {v}" for k, v in self.headers.items())]
        return "\n".join([*lines, "", self.body.decode()] if self.body else lines)


def build(method: str, args: Fetch, limits: WebSettings) -> Request:
    headers = {"user-agent": f"remit/{__version__}", "accept": "*/*", "accept-encoding": "gzip"}
    body = args.body if isinstance(args, Submit) else ""
    if not isinstance(body, str):
        headers["content-type"], body = "application/json", json.dumps(body, ensure_ascii=False)
    try:
        url, content = checked_url(_with_query(args), limits), body.encode()
    except UnicodeEncodeError:
        raise ToolError("the request holds half of a surrogate pair. Send valid Unicode") from None
    if len(content) > (largest := limits.max_request_body_bytes):
        raise ToolError(
            f"the body has {len(content)} bytes, over the limit of {largest}"
            " (_max_request_body_bytes)"
        )
    return Request(method, url, headers | _checked_headers(args.headers), content)


def checked_url(text: str, limits: WebSettings) -> httpx2.URL:
    try:
        url, judged = httpx2.URL(text), urlsplit(text).hostname
    except (httpx2.InvalidURL, ValueError) as error:
        raise ToolError(f"the URL is not valid: {error}") from None
    host, port = canonical(url.raw_host.decode()), port_of(url)
    if url.scheme not in ("http", "https") or not host or not 0 < port < 65536:
        raise ToolError(f"{text[:200]!r} is not a web address. Write it like https://host/path")
    if url.userinfo:
        raise ToolError("the URL holds a user name. Send credentials in an Authorization header")
    # The envelope reads the host with another parser, and a resolver reads 0x7f.1 as an address.
    numeric = _NUMBER.fullmatch(host.rpartition(".")[2]) and not _DOTTED_QUAD.fullmatch(host)
    if host != canonical(judged or "") or (numeric and ":" not in host):
        raise ToolError(f"the host {host} can be read in two ways. Write its usual ASCII form")
    if url.scheme not in map(str.lower, limits.allowed_schemes):
        raise ToolError(f"{url.scheme} is not in _allowed_schemes")
    if _named(host, port, limits.denied_hosts):
        raise ToolError(f"{host} is in _denied_hosts")
    if limits.allowed_hosts and not _named(host, port, limits.allowed_hosts):
        raise ToolError(f"{host} is not in _allowed_hosts: {', '.join(limits.allowed_hosts)}")
    return url.copy_with(fragment=None)


def port_of(url: httpx2.URL) -> int:
    return url.port if url.port is not None else 443 if url.scheme == "https" else 80


def _named(host: str, port: int, names: tuple[str, ...]) -> bool:
    """A name takes in its subdomains, as in an envelope's `host` condition."""
    return listed(host, port, [*names, *(f"*.{name}" for name in names)])


def _with_query(args: Fetch) -> str:
    """The URL's own query stays as it was written, since it may be signed."""
    url = args.url.strip().partition("#")[0]
    if isinstance(args.query, str):
        added = args.query.removeprefix("?").replace("#", "%23")
    else:
        lists = {key: v if isinstance(v, list) else [v] for key, v in args.query.items()}
        added = urlencode([(key, _spelt(one)) for key, many in lists.items() for one in many])
    return f"{url}{'&' if '?' in url else '?'}{added}" if added else url


def _checked_headers(given: dict[str, Scalar]) -> dict[str, str]:
    headers = {}
    for name, value in given.items():
        if not _HEADER_NAME.fullmatch(name):
            raise ToolError(f"{name[:80]!r} is not a header name")
        if _RESERVED.fullmatch(name.lower().replace("_", "-")):
            raise ToolError(f"the header {name} may not be set. Leave it out")
        if not _HEADER_VALUE.fullmatch(text := _spelt(value)):
            raise ToolError(f"the header {name} must be printable ASCII, on one line")
        headers[name.lower()] = text.strip()
    if sum(len(name) + len(text) for name, text in headers.items()) > _MAX_HEADER_BYTES:
        raise ToolError(f"the headers are over the limit of {_MAX_HEADER_BYTES >> 10} KiB")
    return headers


def _spelt(value: Scalar) -> str:
    return value if isinstance(value, str) else json.dumps(value)
