"""Every connection here ends at a listener of the test's own, and no name is really resolved."""

import asyncio
import os
import sys
from dataclasses import replace
from ipaddress import IPv6Address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.activities.sandbox.network import ANY_PUBLIC, Guard, Refused, is_public, listed
from remit.activities.sandbox.proxy import parse_request
from remit.activities.sandbox.sandbox import Sandbox
from tests.activities import sandboxed
from tests.activities.sandboxed import bash, write

home = sandboxed.home
PUBLIC = "93.184.215.14"
CLIENT = """
import http.client, os, sys, urllib.parse
how, url = sys.argv[1], urllib.parse.urlsplit(sys.argv[2])
far = url if how == "direct" else urllib.parse.urlsplit(os.environ["https_proxy"])
connection = http.client.HTTPConnection(far.hostname, far.port)
if how == "tunnel":
    connection.set_tunnel(url.hostname, url.port)
body = bytes(200_000 if url.path == "/big" else 0)
connection.request("POST", url.geturl() if how == "plain" else url.path, body)
print(connection.getresponse().read().decode())
"""


def resolving(*addresses):
    async def resolve(host, port):
        resolve.asked.append(host)
        return addresses

    resolve.asked = []
    return resolve


@pytest.fixture
async def server():
    """Answers with the request line and the size of the body."""

    async def answer(reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        listener.heads.append(head)
        body = await reader.readexactly(int(head.split("Content-Length: ")[1].split()[0]))
        writer.write(f"HTTP/1.0 200 OK\r\n\r\n{head.splitlines()[0]} {len(body)}".encode())
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as listener:
        listener.heads, listener.port = [], listener.sockets[0].getsockname()[1]
        yield listener


@pytest.fixture
def fetch(make_context, workspace, bwrap):
    write(workspace, {"client.py": CLIENT})

    async def fetch(how, url, hosts, approved=False, own_ports=()):
        path = f"{os.path.dirname(sys.executable)}:{os.defpath}"
        context = make_context({"network": {"hosts": hosts}}, approved=approved, search_path=path)
        sandbox = Sandbox(bwrap, (), frozenset(own_ports), resolving("127.0.0.1"))
        program = os.path.basename(sys.executable)
        return await bash(replace(context, sandbox=sandbox), f"{program} -S client.py {how} {url}")

    return fetch


@pytest.mark.parametrize("how", ["plain", "tunnel"])
async def test_a_listed_host_is_reached_through_the_proxy(fetch, server, how):
    host = f"app.test:{server.port}"
    result = await fetch(how, f"http://{host}/big", [host])
    assert result["stdout"] == "POST /big HTTP/1.1 200000\n"
    assert f"Host: {host}\r\n" in server.heads[0]


async def test_a_listed_port_on_localhost_is_reached_directly(fetch, server):
    host = f"localhost:{server.port}"
    assert (await fetch("direct", f"http://{host}/a", [host]))["stdout"] == "POST /a HTTP/1.1 0\n"


@pytest.mark.parametrize(("hosts", "approved"), [([], False), ([], True), (["*"], False)])
async def test_nothing_is_reached_round_the_proxy(fetch, server, hosts, approved):
    result = await fetch("direct", f"http://127.0.0.1:{server.port}/", hosts, approved)
    assert "ConnectionRefusedError" in result["stderr"]
    assert server.heads == []


@pytest.mark.parametrize(
    ("hosts", "approved", "cause"),
    [
        (["other.test"], False, "not an allowed host"),
        (["other.test"], True, "not an allowed host"),
        (["app.test"], False, "loopback or private"),
        ([], True, "loopback or private"),
    ],
)
async def test_a_refusal_says_why(fetch, server, hosts, approved, cause):
    result = await fetch("tunnel", f"http://app.test:{server.port}/", hosts, approved)
    assert "403" in result["stderr"]
    assert cause in result["notes"][0]
    assert server.heads == []


async def test_remits_own_port_is_refused_even_when_listed(fetch, server):
    host = f"localhost:{server.port}"
    for how in ("plain", "direct"):
        result = await fetch(how, f"http://{host}/", [host], own_ports=[server.port])
        assert "remit's own" in result["notes"][0]
    assert server.heads == []


async def test_there_is_a_proxy_only_where_hosts_are_allowed(make_context):
    line = "printenv https_proxy"
    assert not (await bash(make_context(), line))["success"]
    assert (await bash(make_context(approved=True), line))["success"]


@pytest.mark.parametrize(
    ("host", "port", "pattern", "matches"),
    [
        ("a.test", 443, "a.test", True),
        ("A.Test.", 443, "a.TEST", True),
        ("b.a.test", 443, "a.test", False),
        ("c.b.a.test", 443, "*.a.test", True),
        ("a.test", 443, "*.a.test", False),
        ("evila.test", 443, "*.a.test", False),
        ("a.test", 443, "a.test:443", True),
        ("a.test", 80, "a.test:443", False),
        ("bücher.test", 80, "xn--bcher-kva.test", True),
        ("0:0::1", 80, "[::1]:80", True),
        ("::1", 80, "::1", True),
        ("10.0.0.1", 80, "*.0.1", False),
        ("a.test\0.b.test", 80, "*.b.test", False),
    ],
)
def test_host_patterns(host, port, pattern, matches):
    assert listed(host, port, [pattern]) is matches


@pytest.mark.parametrize(
    "address",
    [
        *("127.8.0.1", "0.0.0.0", "10.1.1.1", "172.16.0.1", "192.168.1.1", "100.64.0.1"),
        *("169.254.1.1", "224.0.0.1", "255.255.255.255", "::", "::1", "fe80::1%lo", "fd00::1"),
        *("::ffff:127.0.0.1", "::7f00:1", "64:ff9b::7f00:1", "64:ff9b:1::1", "2002:7f00:1::"),
    ],
)
async def test_any_public_host_does_not_mean_a_special_address(address):
    with pytest.raises(Refused, match="loopback or private"):
        await Guard(resolve=resolving(PUBLIC, address)).addresses("a.test", 80, ANY_PUBLIC)


@given(st.ip_addresses(v=4))
def test_wrapping_an_address_never_makes_it_public(address):
    public = is_public(str(address))
    assert not public or address.is_global
    assert is_public(f"64:ff9b::{address}") is public
    assert not is_public(f"::ffff:{address}")
    assert not is_public(str(IPv6Address(0x2002 << 112 | int(address) << 80)))


async def test_a_host_must_be_in_every_list_before_it_is_even_looked_up():
    guard = Guard(resolve=resolving(PUBLIC))
    for hosts in ([], [[]], [["*"], ["b.test"]]):
        with pytest.raises(Refused):
            await guard.addresses("a.test", 443, hosts)
    assert guard.resolve.asked == []
    assert await guard.addresses("a.test", 443, [["*"], ["a.test"]]) == [PUBLIC]


async def test_a_private_host_needs_its_port_only_for_a_sandboxed_process():
    guard = Guard(resolve=resolving("10.0.0.1"))
    assert await guard.addresses("a.test", 80, [["a.test"]], sandboxed=False) == ["10.0.0.1"]
    for hosts in ([["a.test"]], [["*.test:80"]], [["a.test:80"], ["*"]]):
        with pytest.raises(Refused):
            await guard.addresses("a.test", 80, hosts)


async def test_a_connection_goes_to_the_address_that_was_checked(server):
    guard = Guard(resolve=resolving("127.0.0.1"))
    reader, writer = await guard.connect("a.test", server.port, [[f"a.test:{server.port}"]])
    writer.write(b"GET / HTTP/1.0\r\nContent-Length: 0\r\n\r\n")
    assert (await reader.read()).endswith(b"GET / HTTP/1.0 0")
    assert guard.resolve.asked == ["a.test"]
    writer.close()


def test_a_request_cannot_name_one_host_to_the_guard_and_another_to_the_server():
    head = b"GET http://u:p@a.test/x?y HTTP/1.1\r\nhost : b.test\r\nAccept: */*\r\n\r\n"
    sent = b"GET /x?y HTTP/1.1\r\nHost: a.test\r\nConnection: close\r\nAccept: */*\r\n\r\n"
    assert parse_request(head) == ("a.test", 80, sent)


@given(st.sampled_from(["CONNECT ", "GET http://", "GET "]), st.text("a1.:[]@/ \r\né", max_size=12))
def test_any_request_is_read_or_rejected(start, target):
    try:
        host, port, _ = parse_request(f"{start}{target} HTTP/1.1\r\n\r\n".encode())
    except ValueError:
        return
    assert host
    assert 0 <= port < 65536
