"""A network namespace with nothing but loopback. The real agents call their makers otherwise."""

import ctypes
import fcntl
import os
import socket
import struct
from pathlib import Path

MARK = "REMIT_TEST_AGENTS"
"""Names the agents that are installed. Only `python -m tests.agents` sets it."""

_NEW_NETWORK, _NEW_USER = 0x40000000, 0x10000000
_SET_FLAGS, _UP = 0x8914, 0x1


def enter():
    """For a process with one thread. It keeps no privilege past its next `exec`."""
    unshare = ctypes.CDLL(None, use_errno=True).unshare
    user, group = os.geteuid(), os.getegid()
    if unshare(_NEW_NETWORK):
        if unshare(_NEW_USER | _NEW_NETWORK):
            raise SystemExit(f"no network namespace: {os.strerror(ctypes.get_errno())}")
        # A root with no other users could not start Postgres, so it becomes an ordinary one.
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user or 1000} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group or 1000} {group} 1")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def is_sealed():
    """Some kernels put idle tunnels in every namespace, so it is the routes that tell."""
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    devices = {route.split()[0] for route in routes}
    if (six := Path("/proc/net/ipv6_route")).exists():
        devices |= {route.split()[-1] for route in six.read_text().splitlines()}
    return MARK in os.environ and devices <= {"lo"}
