"""Runs a function in namespaces of its own: processes, mounts, network, host name and user.

Every process, socket and file in `/tmp` that it sees is then its own. Nothing else can be hit by
a signal, nothing outlives it, and its paths and names say nothing of the machine.
"""

import json
import os
import pkgutil
import socket
import subprocess
import sys
from pathlib import Path

from remit.worker.stack import programs

CHECKOUT = Path(__file__).parents[2]
TOP = Path("/tmp/enclosed")
DISK = TOP / "user"
"""A small file system. The rest of `TOP` is on the machine's disk."""

_NAMESPACES = ("--mount", "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc")


def enclosed(scratch, function, *args, disk=DISK):
    """`scratch` becomes its `/tmp`. The arguments and the result travel as JSON.

    The small file system is at `disk` too.
    """
    for program in (programs.TEMPORAL, programs.POSTGRES, programs.BUBBLEWRAP):
        programs.provide(program)
    env = {
        "PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
        "XDG_CACHE_HOME": str(programs.cache_directory().parent),
        "LANG": "C.UTF-8",
    }
    order = json.dumps([f"{function.__module__}:{function.__name__}", args])
    inside = (sys.executable, "-m", __name__, scratch, disk, order)
    subprocess.run(
        ("unshare", "--map-root-user", *_NAMESPACES, *inside), cwd=CHECKOUT, env=env, check=True
    )
    return json.loads(outside(scratch, TOP / "result.json").read_text())


def outside(scratch, path):
    """Where a path of the enclosure is found afterwards."""
    return Path(scratch, path.relative_to("/tmp"))


def _furnish(scratch, disk):
    # The checkout, the interpreter or the cache may themselves be in `/tmp`.
    needed = (CHECKOUT, sys.prefix, sys.base_prefix, programs.cache_directory())
    for path in {Path(path).resolve() for path in needed}:
        if path.is_relative_to("/tmp"):
            outside(scratch, path).mkdir(parents=True, exist_ok=True)
            subprocess.run(("mount", "--rbind", path, outside(scratch, path)), check=True)
    subprocess.run(("mount", "--rbind", scratch, "/tmp"), check=True)
    DISK.mkdir(parents=True)
    subprocess.run(("mount", "-t", "tmpfs", "-o", "size=512m", "disk", DISK), check=True)
    Path(disk).mkdir(parents=True, exist_ok=True)
    subprocess.run(("mount", "--bind", DISK, disk), check=True)
    subprocess.run(("ip", "link", "set", "lo", "up"), check=True)
    socket.sethostname("enclosure")


def _first_process(scratch, disk, order):
    """It adopts and reaps every orphan, and its end is the end of all."""
    _furnish(scratch, disk)
    user = ("unshare", "--map-user=1000", "--map-group=1000")
    worker = subprocess.Popen((*user, sys.executable, "-m", __spec__.name, order))
    while (ended := os.wait())[0] != worker.pid:
        pass
    sys.exit(os.waitstatus_to_exitcode(ended[1]))


def _carry_out(order):
    name, args = json.loads(order)
    (TOP / "result.json").write_text(json.dumps(pkgutil.resolve_name(name)(*args)))


if __name__ == "__main__":
    (_first_process if os.getpid() == 1 else _carry_out)(*sys.argv[1:])
