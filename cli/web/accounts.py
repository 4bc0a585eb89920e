"""Which of this machine's users is at the other end of a connection.

A browser sends a localhost cookie to every port, so to other users' servers too. A session is
therefore good only from the account that began it.
"""

import socket
import struct
from contextlib import suppress
from ipaddress import ip_address

Address = tuple[str, int]

# From sock_diag(7). Unlike a read of /proc/net/tcp, a look-up cannot miss a socket on a busy host.
_NETLINK_SOCK_DIAG, _BY_FAMILY, _REQUEST, _ESTABLISHED = 4, 20, 1, 1
_HEADER = struct.Struct("=IHHII")
_REPLY = struct.Struct("=4xH10xxB62xI")
"""The message's type, and the socket's state and owner."""


def account_of(client: Address, server: Address) -> str:
    """Empty for another machine, and where the kernel does not say."""
    with suppress(OSError, struct.error):
        source, target = ip_address(client[0]), ip_address(server[0])
        family = socket.AF_INET if source.version == 4 else socket.AF_INET6
        query = (
            struct.pack("=BB2xi", family, socket.IPPROTO_TCP, -1)
            + struct.pack("!HH16s16s", client[1], server[1], source.packed, target.packed)
            + struct.pack("=Iq", 0, -1)
        )
        with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel:
            kernel.send(_HEADER.pack(_HEADER.size + len(query), _BY_FAMILY, _REQUEST, 0, 0) + query)
            kind, state, owner = _REPLY.unpack_from(kernel.recv(4096))
        # A socket that its owner has closed is reported as root's.
        if (kind, state) == (_BY_FAMILY, _ESTABLISHED):
            return str(owner)
    return ""
