import asyncio
import gzip
import json
import socket
import ssl
import tracemalloc
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from remit.activities.tools.tool import ToolError
from remit.activities.tools.web import exchange as web_exchange
from remit.activities.tools.web import toolset as web

GET, HEAD, POST, PUT, PATCH, DELETE = web.TOOLS
HANG_UP, SILENCE = b"", None


class Received(NamedTuple):
    line: str
    headers: dict[str, str]
    body: bytes


def reply(status=200, body=b"", **headers):
    fields = {"content-length": len(body)} | {k.replace("_", "-"): v for k, v in headers.items()}
    head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"HTTP/1.1 {status} X\r\n{head}\r\n".encode() + body


class Site:
    """Gives its replies in order, and the last one from then on."""

    def __init__(self):
        self.replies, self.received, self.lookups, self.port = [reply()], [], [], 0

    def url(self, host="a.test", path="/", scheme="http"):
        return f"{scheme}://{host}:{self.port}{path}"

    async def resolve(self, host, port):
        self.lookups.append(host)
        return ["127.0.0.1"]

    async def serve(self, reader, writer):
        line, *fields = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        headers = {k.lower(): v for k, _, v in (field.partition(": ") for field in fields)}
        body = await reader.readexactly(int(headers.get("content-length", 0)))
        self.received.append(Received(line.removesuffix(" HTTP/1.1"), headers, body))
        answer = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        if answer is SILENCE:
            await reader.read()
        else:
            writer.write(answer)
        writer.close()


@pytest.fixture
async def site():
    site = Site()
    async with await asyncio.start_server(site.serve, "127.0.0.1", 0) as server:
        site.port = server.sockets[0].getsockname()[1]
        yield site


@pytest.fixture
def online(make_context, site):
    """A context in which every name leads to the test's own listener."""

    def make(*rules, hosts=("a.test", "b.test"), approved=False, own_ports=(), **keys):
        envelope = {"default_action": "allow", "rules": rules, "network": {"hosts": hosts}}
        settings = {"native-web": {"_initial_backoff_ms": "0"} | keys}
        context = make_context(envelope, settings=settings, approved=approved)
        guard = context.sandbox.guard
        context.sandbox.guard = replace(guard, resolve=site.resolve, own_ports=frozenset(own_ports))
        return context

    return make


def on_host(host, action):
    return {"action": action, "when": [{"key": "url", "op": "host", "value": host}]}


async def test_a_get_goes_to_the_checked_address_under_its_name(site, online, run_tool):
    site.replies = [
        reply(body="café".encode("latin-1"), content_type="text/plain; charset=latin-1")
    ]
    query = {"q": "a&b é", "n": [1, True]}
    result = await run_tool(GET, online(), url=site.url(path="/p?sig=%7E#top"), query=query)
    assert (result["status"], result["body"]) == (200, "café")
    assert result["headers"]["content-length"] == "4"
    [sent] = site.received
    assert sent.line == "GET /p?sig=%7E&q=a%26b+%C3%A9&n=1&n=true"
    assert (sent.headers["host"], site.lookups) == (f"a.test:{site.port}", ["a.test"])


@pytest.mark.parametrize("tool", [POST, PUT, PATCH, DELETE], ids=lambda tool: tool.name)
async def test_the_preview_shows_all_that_is_sent(site, online, run_tool, tool):
    args = {"url": site.url(), "query": "x=1", "headers": {"X-Count": 3}, "body": {"k": "é"}}
    shown = await tool.preview(tool.arguments(**args), online())
    assert site.received == []
    await run_tool(tool, online(), **args)
    [sent] = site.received
    assert json.loads(sent.body) == {"k": "é"}
    del sent.headers["host"], sent.headers["content-length"]
    assert shown.text.splitlines() == [
        f"{sent.line.split()[0]} {site.url()}?x=1",
        *(f"{name}: {value}" for name, value in sent.headers.items()),
        *("", sent.body.decode()),
    ]
    assert (tool.kind, sent.headers["x-count"]) == ("effect", "3")


@pytest.mark.parametrize("hosts", [(), ("*",), ("*.test",), ("b.test",)])
@pytest.mark.parametrize("host", ["a.test", "127.0.0.1"])
async def test_a_private_target_must_be_named(site, online, run_tool, host, hosts):
    with pytest.raises(ToolError, match="loopback or private"):
        await run_tool(GET, online(hosts=hosts, approved=True), url=site.url(host))
    assert site.received == []


async def test_remit_s_own_ports_stay_closed_though_named(site, online, run_tool):
    with pytest.raises(ToolError, match="remit's own"):
        await run_tool(GET, online(own_ports=[site.port]), url=site.url())


@pytest.mark.parametrize(
    ("args", "keys", "cause"),
    [
        ({"url": "a.test/x"}, {}, "not a web address"),
        ({"url": "ftp://a.test:{port}/"}, {}, "not a web address"),
        ({"url": "http://a.test:{port}/\r\nX: 1"}, {}, "not valid"),
        ({"url": "http://b.test@a.test:{port}/"}, {}, "user name"),
        ({"url": "http://0x7f.1:{port}/"}, {}, "two ways"),
        ({"url": "http://2130706433:{port}/"}, {}, "two ways"),
        ({"url": "http://faß.test:{port}/"}, {}, "two ways"),
        ({"headers": {"X": "1\r\nY: 2"}}, {}, "on one line"),
        ({"headers": {"X: 1\r\nY": "2"}}, {}, "not a header name"),
        ({"headers": {"HOST": "b.test"}}, {}, "may not be set"),
        ({"headers": {"Transfer-Encoding": "chunked"}}, {}, "may not be set"),
        ({"headers": {"X-HTTP-Method-Override": "DELETE"}}, {}, "may not be set"),
        ({"body": "\ud800"}, {}, "surrogate"),
        ({"body": "éé"}, {"_max_request_body_bytes": "3"}, "has 4 bytes"),
        ({}, {"_allowed_schemes": "HTTPS"}, "_allowed_schemes"),
        ({}, {"_allowed_hosts": "b.test"}, "_allowed_hosts"),
        ({}, {"_allowed_hosts": "a.test", "_denied_hosts": "TEST."}, "_denied_hosts"),
        ({}, {"_max_attempts": "0"}, "_max_attempts"),
    ],
)
async def test_a_bad_request_is_screened_out(site, online, args, keys, cause):
    url = args.get("url", site.url()).format(port=site.port)
    with pytest.raises(ToolError, match=cause):
        POST.screen(POST.arguments(**args | {"url": url}), online(**keys))


@pytest.mark.parametrize(("host", "kept"), [("a.test", True), ("b.test", False)])
async def test_credentials_stay_with_their_origin(site, online, run_tool, host, kept):
    site.replies = [reply(302, location=site.url(host, "/next")), reply(body=b"done")]
    headers = {"Authorization": "s", "Cookie": "s", "X-Api-Key": "s", "Accept": "text/csv"}
    result = await run_tool(GET, online(), url=site.url(), headers=headers)
    assert (result["url"], result["body"]) == (site.url(host, "/next"), "done")
    second = site.received[1].headers
    assert (list(second.values()).count("s"), second["accept"]) == (3 * kept, "text/csv")


@pytest.mark.parametrize(
    ("host", "rules", "keys", "cause"),
    [
        ("c.test", [], {}, "loopback or private"),
        ("127.0.0.1", [], {}, "loopback or private"),
        ("b.test", [on_host("b.test", "deny")], {}, "denies native-web.web_get"),
        ("b.test", [], {"_denied_hosts": "b.test"}, "_denied_hosts"),
    ],
)
async def test_a_redirect_skips_no_check(site, online, run_tool, host, rules, keys, cause):
    site.replies = [reply(303, location=site.url(host))]
    with pytest.raises(ToolError, match=f"POST .* was sent.*{cause}"):
        await run_tool(POST, online(*rules, approved=True, **keys), url=site.url())
    assert len(site.received) == 1


@pytest.mark.parametrize(
    ("rules", "host", "status"),
    [
        ([{"action": "approve"}], "a.test", 200),
        ([{"action": "approve"}], "b.test", 302),
        ([on_host("b.test", "approve")], "b.test", 302),
    ],
)
async def test_an_approval_covers_no_other_host(site, online, run_tool, rules, host, status):
    site.replies = [reply(302, location=site.url(host, "/next")), reply()]
    result = await run_tool(GET, online(*rules, approved=True), url=site.url())
    assert result["status"] == status
    assert ("needs approval" in result.get("note", "")) is (status == 302)


@pytest.mark.parametrize(("status", "second"), [(303, "GET /n"), (302, "GET /n"), (307, "POST /n")])
async def test_a_body_is_sent_on_only_where_the_status_says_so(
    site, online, run_tool, status, second
):
    site.replies = [reply(status, location="n"), reply()]
    await run_tool(POST, online(), url=site.url(), body="data")
    assert (site.received[1].line, site.received[1].body) == (second, b"data" * (status == 307))


async def test_redirects_end_or_can_be_turned_off(site, online, run_tool):
    site.replies = [reply(301, location="/")]
    assert (await run_tool(GET, online(_disallow_redirects="true"), url=site.url()))[
        "status"
    ] == 301
    with pytest.raises(ToolError, match="more than 10"):
        await run_tool(GET, online(), url=site.url())
    assert len(site.received) == 1 + 11


@pytest.mark.parametrize("failure", [reply(503), reply(429), HANG_UP], ids=["503", "429", "lost"])
async def test_a_read_is_retried_and_an_effect_is_not(site, online, run_tool, failure):
    site.replies = [failure, failure, reply(), failure]
    assert (await run_tool(HEAD, online(), url=site.url()))["status"] == 200
    with pytest.raises(ToolError, match=r"answered|may have taken effect"):
        await run_tool(POST, online(), url=site.url())
    with pytest.raises(ToolError):
        await run_tool(GET, online(_max_attempts="2"), url=site.url())
    methods = [sent.line.split()[0] for sent in site.received]
    assert methods == ["HEAD", "HEAD", "HEAD", "POST", "GET", "GET"]


async def test_pauses_double_up_to_their_cap(site, online, run_tool, monkeypatch):
    pauses, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: pauses.append(seconds) or sleep(0))
    site.replies = [reply(503), reply(503), reply(503), reply(429, b"slow down", retry_after=60)]
    context = online(_max_attempts="9", _initial_backoff_ms="100", _max_backoff_ms="300")
    with pytest.raises(ToolError, match=r"429 \(retry after 60\): slow down"):
        await run_tool(GET, context, url=site.url())
    assert [pause for pause in pauses if pause] == [0.1, 0.2, 0.3]


async def test_an_effect_that_was_never_sent_is_tried_again(site, online, run_tool):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(ToolError, match="could not reach"):
            await run_tool(POST, online(), url=f"http://a.test:{deaf.getsockname()[1]}/")
    assert len(site.lookups) == 3


async def test_a_silent_server_runs_into_the_timeout(site, online, run_tool):
    site.replies = [SILENCE]
    with pytest.raises(ToolError, match="_request_timeout_seconds"):
        await run_tool(PUT, online(_request_timeout_seconds="0.1"), url=site.url())


async def test_a_compressed_body_is_cut_without_being_unpacked(site, online, run_tool):
    await run_tool(GET, online(), url=site.url())
    site.replies = [reply(body=gzip.compress(b"a" * (50 << 20)), content_encoding="gzip")]
    tracemalloc.start()
    try:
        result = await run_tool(GET, online(_max_response_bytes="1000"), url=site.url())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (result["body"], "cut at 1000 bytes" in result["note"]) == ("a" * 1000, True)
    assert peak < 10 << 20


async def test_a_body_that_is_not_text_is_left_out_or_refused(site, online, run_tool):
    twice = gzip.compress(gzip.compress(b"a"))
    site.replies = [reply(body=b"\x89PNG\0"), reply(body=twice, content_encoding="gzip, gzip")]
    assert "binary" in (await run_tool(GET, online(), url=site.url()))["body"]
    with pytest.raises(ToolError, match="more than once"):
        await run_tool(GET, online(), url=site.url())


def certify(host, path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day = x509.Name.from_rfc4514_string(f"CN={host}"), timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    path.write_bytes(certificate.public_bytes(pem) + private)
    return path


async def test_tls_checks_the_name_and_not_the_address(
    site, online, run_tool, tmp_path, monkeypatch
):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(file := certify("a.test", tmp_path / "site.pem"))
    monkeypatch.setenv("SSL_CERT_FILE", str(file))
    monkeypatch.setattr(web_exchange, "tls_context", web_exchange.tls_context.__wrapped__)
    async with await asyncio.start_server(site.serve, "127.0.0.1", 0, ssl=tls) as server:
        site.port = server.sockets[0].getsockname()[1]
        assert (await run_tool(GET, online(), url=site.url(scheme="https")))["status"] == 200
        with pytest.raises(ToolError, match="certificate"):
            await run_tool(GET, online(), url=site.url("b.test", scheme="https"))
    assert len(site.received) == 1


@pytest.mark.parametrize("charset", ["hex", "idna", "punycode", "undefined", "unicode_escape", "x"])
async def test_a_charset_that_is_none_is_read_as_utf_8(site, online, run_tool, charset):
    site.replies = [reply(body="é\\ud800".encode(), content_type=f"text/plain; charset={charset}")]
    assert (await run_tool(GET, online(), url=site.url()))["body"] == "é\\ud800"
