import subprocess
import sys
from pathlib import Path

from remit.activities.hosting.sockets import socket_directory, sweep_sockets
from tests.harness import eventually

KILLED = """
import os
from remit.activities.hosting.sockets import socket_directory
with socket_directory() as directory:
    open(f"{directory}/socket", "w")
    print(directory, flush=True)
    os.kill(os.getpid(), 9)
"""


def test_the_sweep_takes_a_killed_launchs_socket_and_spares_a_live_ones():
    dead = subprocess.run((sys.executable, "-c", KILLED), capture_output=True, text=True).stdout
    assert "remit-launch-" in dead
    with socket_directory() as live:
        Path(live, "socket").touch()
        eventually(lambda: sweep_sockets() or not Path(dead.strip()).exists())
        assert Path(live, "socket").exists()
