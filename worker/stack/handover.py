"""Hands keys from a command's environment to the worker, over a socket that only its owner reaches.

The worker says which build it is and which variables it wants. The command sends those that it
has, and the worker answers with the names of all that it now holds.
"""

import json
import socket
from collections.abc import Iterable, Mapping
from pathlib import Path

import remit
from remit.worker.stack.home import Home


class OtherBuild(Exception):
    """The worker is from before an upgrade, or talks to a server that has moved."""


def address(home: Home) -> str:
    return f"{home.sockets}/worker.sock"


def build() -> str:
    """Installing writes every file anew, even where the version stays the same."""
    marker = Path(remit.__file__)
    return f"{remit.__version__} {marker} {marker.stat().st_mtime_ns}"


def hand_over(
    home: Home, environ: Mapping[str, str], more: Iterable[str] = (), insist: bool = True
) -> frozenset[str]:
    """Raises `OSError` if no worker answers. Without `insist`, it replaces nothing."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(30)
        connection.connect(address(home))
        with connection.makefile("rw", encoding="utf-8") as stream:
            try:
                greeting = json.loads(stream.readline())
                moved = greeting["port"] != home.temporal_port
                if moved or (insist and greeting["build"] != build()):
                    raise OtherBuild
                names = {*greeting["wanted"], *more} - set(() if insist else greeting["held"])
                keys = {name: environ[name].strip() for name in names if environ.get(name)}
                print(json.dumps(keys), file=stream, flush=True)
                return frozenset(json.loads(stream.readline()))
            except json.JSONDecodeError:
                raise ConnectionResetError("the worker hung up") from None
