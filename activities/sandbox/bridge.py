"""A program: opens listening sockets in a sandbox's network, and hands them to the worker.

The worker then accepts on them itself, so nothing relays and the sandbox holds no helper.
Arguments: the network namespace's descriptor, a unix socket's descriptor, and the ports.
"""

import ctypes
import fcntl
import os
import socket
import sys

_NS_GET_USERNS = 0xB701


def main(network: int, channel: int, *ports: int) -> None:
    setns = ctypes.CDLL(None, use_errno=True).setns
    for namespace in (fcntl.ioctl(network, _NS_GET_USERNS), network):
        if setns(namespace, 0):
            sys.exit(f"setns: {os.strerror(ctypes.get_errno())}")
    # On any address, since loopback is all there is and may not be up yet.
    listeners = [socket.create_server(("", port)) for port in ports]
    socket.send_fds(socket.socket(fileno=channel), [b"."], [s.fileno() for s in listeners])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
