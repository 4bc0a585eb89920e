"""The one network guard: which hosts a tool or a sandboxed process may reach."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

Hosts = Sequence[Sequence[str]]
"""Lists of patterns. A host must be in every list, and no lists at all admit nothing."""
Resolver = Callable[[str, int], Awaitable[Sequence[str]]]

ANY_PUBLIC: tuple[tuple[str, ...], ...] = (("*",),)
CONNECT_SECONDS = 10

# Spelt out, because `is_global` differs between patch releases of Python.
_SPECIAL = tuple(
    ip_network(block)
    for block in (
        *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16"),
        *("172.16.0.0/12", "192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "192.168.0.0/16"),
        *("198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "224.0.0.0/3"),
        "168.63.129.16/32",  # Azure's host agent, at an address that looks public
        *("2001::/23", "2001:db8::/32", "2002::/16", "3fff::/20"),
    )
)
_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")


class Refused(PermissionError):
    """The guard does not let this connection through. The text says what would."""


async def system_resolver(host: str, port: int) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return [str(entry[4][0]) for entry in found]


@dataclass(frozen=True)
class Guard:
    own_ports: frozenset[int] = frozenset()
    resolve: Resolver = system_resolver

    async def addresses(
        self, host: str, port: int, hosts: Hosts, *, sandboxed: bool = True
    ) -> list[str]:
        """The checked addresses of `host`. Connect to these, and never to the name again.

        A private address needs its host named exactly; for a sandboxed process, with the port.
        Raises `Refused`, or another `OSError` for a name that does not resolve.
        """
        name = canonical(host)
        target = f"[{name}]:{port}" if ":" in name else f"{name}:{port}"
        if not name or not 0 < port < 65536:
            raise Refused(f"{host[:100]!r} with port {port} is not a valid address")
        # Before the lookup, which would itself carry the name out.
        if not hosts or not all(listed(name, port, patterns) for patterns in hosts):
            raise Refused(f'{target} is not an allowed host. List it in "network.hosts"')
        found = [name] if _literal(name) else list(dict.fromkeys(await self.resolve(name, port)))
        if not found:
            raise OSError(f"{name} has no address")
        private = [address for address in found if not is_public(address)]
        # A shared server may be public. Only the web's own ports cannot be closed everywhere.
        if port in self.own_ports and (private or port not in (80, 443)):
            raise Refused(f"port {port} is remit's own, which no tool may reach")
        exact = {(name, port)} if sandboxed else {(name, port), (name, None)}
        if private and not all(exact & set(map(split, patterns)) for patterns in hosts):
            raise Refused(
                f"{name} is a loopback or private address ({private[0]}). "
                f'To reach it, list "{target}" in "network.hosts"'
            )
        return found

    async def connect(
        self, host: str, port: int, hosts: Hosts, *, sandboxed: bool = True
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        failure = OSError()
        for address in await self.addresses(host, port, hosts, sandboxed=sandboxed):
            try:
                async with asyncio.timeout(CONNECT_SECONDS):
                    return await asyncio.open_connection(address, port)
            except OSError as error:
                failure = error
        raise failure


def listed(host: str, port: int, patterns: Sequence[str]) -> bool:
    """`*.name` matches the subdomains of `name`, and not `name` itself."""
    host = canonical(host)
    return any(
        wanted in (None, port)
        and (
            name in ("*", host)
            or (name.startswith("*.") and host.endswith(name[1:]) and not _literal(host))
        )
        for name, wanted in map(split, patterns)
        if name
    )


def split(pattern: str) -> tuple[str, int | None]:
    """The canonical name and the port of `name`, `name:port`, `::1` or `[::1]:port`."""
    pattern = pattern.strip()
    name, _, port = pattern.rpartition(":")
    if name and port.isdecimal() and len(port) < 6 and (":" not in name or name.endswith("]")):
        return canonical(name), int(port)
    return canonical(pattern), None


def canonical(host: str) -> str:
    """One spelling for each host. Empty for text that is no host."""
    host = host.removeprefix("[").removesuffix("]").removesuffix(".")
    if address := _literal(host):
        return str(address)
    try:
        name = host.encode("idna").decode().lower()
    except UnicodeError:
        return ""
    return name if all(c.isalnum() or c in "-._*" for c in name) else ""


def is_public(address: str) -> bool:
    found = _literal(address)
    if isinstance(found, IPv6Address):
        if found in _NAT64:  # how an IPv6-only network reaches any IPv4 host
            found = IPv4Address(found.packed[-4:])
        elif found not in _GLOBAL_UNICAST:
            return False
    return found is not None and not any(found in block for block in _SPECIAL)


def _literal(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None
