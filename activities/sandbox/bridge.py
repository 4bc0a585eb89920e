"""A program: opens listening sockets in a sandbox's network, and hands them to the worker.

The worker then accepts on them itself, so nothing relays and the sandbox holds no helper.
Arguments: the network namespace's descriptor, a unix socket's descriptor, and the ports.
"""

import _socket  # `socket` takes as long to import as Python does to start
import ctypes
import fcntl
import os
import sys

_NS_GET_USERNS = 0xB701


def main(network: int, channel: int, *ports: int) -> None:
    setns = ctypes.CDLL(None, use_errno=True).setns
    for namespace in (fcntl.ioctl(network, _NS_GET_USERNS), network):
        if setns(namespace, 0):
            sys.exit(f"setns: {os.strerror(ctypes.get_errno())}")
    # On any address, since loopback is all there is and may not be up yet.
    listeners = [_socket.socket() for _ in ports]
    for listener, port in zip(listeners, ports, strict=True):
        listener.bind(("", port))
        listener.listen()
    numbers = b"".join(one.fileno().to_bytes(4, sys.byteorder) for one in listeners)
    rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, numbers)
    _socket.socket(fileno=channel).sendmsg([b"."], [rights])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
