"""Machines on a network of their own, as namespaces. It needs no privilege, and has no way out."""

import shutil
import subprocess
from pathlib import Path

from tests.harness import eventually

_IP = shutil.which("ip", path="/usr/sbin:/sbin:/usr/bin:/bin")


class Machine:
    """Without a holder, it is this one."""

    def __init__(self, address="127.0.0.1", holder=None):
        self.address, self.holder = address, holder
        self.enter = []
        """What to put before a command, to run it there."""
        if holder:
            eventually(lambda: _has_settled(holder))
            self.enter = ["nsenter", f"--target={holder.pid}", "--preserve-credentials", "-U", "-n"]

    def ip(self, *commands):
        script = "".join(f"{command}\n" for command in commands)
        subprocess.run([*self.enter, _IP, "-batch", "-"], input=script, text=True, check=True)


class Network:
    def __init__(self):
        self._switch = Machine(holder=_hold("unshare", "--user", "--map-root-user", "--net"))
        self._switch.ip("link add switch type bridge", "link set switch up")
        self._machines = []

    def machine(self):
        number = len(self._machines) + 1
        machine = Machine(f"10.0.0.{number}", _hold(*self._switch.enter, "unshare", "--net"))
        self._machines.append(machine)
        self._switch.ip(
            f"link add port{number} type veth peer name eth0 netns {machine.holder.pid}",
            f"link set port{number} master switch up",
        )
        machine.ip(
            "link set lo up", f"address add {machine.address}/24 dev eth0", "link set eth0 up"
        )
        return machine

    def cut(self, machine):
        """Its packets vanish. Neither end is told."""
        self._switch.ip(f"link set port{self._machines.index(machine) + 1} nomaster")

    def heal(self, machine):
        self._switch.ip(f"link set port{self._machines.index(machine) + 1} master switch")

    def close(self):
        for machine in (*self._machines, self._switch):
            machine.holder.communicate()


def _hold(*argv):
    """It ends with its input, so also when this process is killed."""
    return subprocess.Popen([*argv, "cat"], stdin=subprocess.PIPE)


def _has_settled(holder):
    assert holder.poll() is None, "no network namespace can be made here"
    return Path(f"/proc/{holder.pid}/comm").read_text() == "cat\n"
