"""One spelling for each host, as the web tools and the resolver will read it."""

import ipaddress
import re
import socket

_AUTHORITY = re.compile(r"(?:[A-Za-z][A-Za-z0-9+.-]*:)?//([^/?#]+)")
_HOST_AND_PORT = re.compile(r"(\[[^\]]*\]|[^:\[\]]+)(?::[0-9]*)?")
# A browser finds a host in `http:/a.test` and `http:\\a.test`, where other readers find none.
_MANGLED = re.compile(r"https?:[/\\]*[^/\\?#]", re.IGNORECASE)
_NAME = re.compile(r"[a-z0-9_-]+(?:\.[a-z0-9_-]+)*")
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")
_LONGEST = 1024


def host_of(url: str) -> str | None:
    """Empty if the URL has no host, and None if its host cannot be read with certainty."""
    url = re.sub(r"^[\x00-\x20]+|[\t\r\n]", "", url).strip()
    if not (authority := _AUTHORITY.match(url)):
        return None if _MANGLED.match(url) else ""
    found = _HOST_AND_PORT.fullmatch(authority[1].rpartition("@")[2])
    return canonical(found[1]) if found and "\\" not in authority[1] else None


def canonical(host: str) -> str | None:
    """A name in lower-case ASCII, or an address in its usual form. None for anything else."""
    if len(host) > _LONGEST:
        return None
    try:
        if ":" in host:
            address = ipaddress.IPv6Address(host.removeprefix("[").removesuffix("]"))
            return None if address.scope_id else str(address.ipv4_mapped or address)
        name = _in_ascii(host.lower()).removesuffix(".")
        if not _NAME.fullmatch(name):
            return None
        # The resolver takes 134744072 and 0x8.8.2056 for addresses.
        numeric = _NUMBER.fullmatch(name.rpartition(".")[2])
        return socket.inet_ntoa(socket.inet_aton(name)) if numeric else name
    except (ValueError, OSError):
        return None


def _in_ascii(name: str) -> str:
    if name.isascii():
        return name
    import idna  # Python's own codec follows an older standard, by which faß.de is fass.de

    return idna.encode(name).decode()
