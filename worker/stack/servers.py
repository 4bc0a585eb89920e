"""The embedded Postgres and Temporal."""

import os
import random
import shutil
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

from remit.worker.stack import programs
from remit.worker.stack.daemons import Daemon, eventually
from remit.worker.stack.home import Home
from remit.worker.stack.programs import Unavailable

_ENVIRONMENT = {"PATH": "/usr/bin:/bin", "LC_ALL": "C", "TEMPORAL_VERSION_CHECK_DISABLED": "1"}
# Below those that Linux lends to outgoing connections, one of which could take it at any moment.
_PORTS = range(20000, 32000)
_LETTING_GO_S = 3
_TEMPORAL_SETTINGS = (
    # By default the server looks for new tasks 20 times a second, which is most of a step's time.
    "history.transferProcessorMaxPollRPS=10000",
    "system.enableActivityEagerExecution=true",
    # By default no timer fires in under a second.
    'history.timerProcessorMaxTimeShift="250ms"',
)


class Postgres(Daemon):
    def __init__(self, home: Home) -> None:
        super().__init__(home.state, "postgres")
        self._home = home

    @property
    def major(self) -> int | None:
        """A data directory opens only with the major version that made it."""
        version = self._home.postgres / "PG_VERSION"
        return int(version.read_text()) if version.exists() else None

    def launch(self) -> None:
        data = self._home.postgres
        server = programs.provide(programs.POSTGRES, self.major)
        wrapper = _unprivileged()
        if not data.exists():
            self._create(server.with_name("initdb"), wrapper)
        # Its lock says that the last server is gone, though another process may have its pid now.
        for stale in (data / "postmaster.pid", self._home.state / ".s.PGSQL.5432.lock"):
            stale.unlink(missing_ok=True)
        # The socket's directory is relative to the data, since a long path would not fit.
        argv: list[str | Path] = [server, "-D", data, "-k", "..", "-c", "listen_addresses="]
        self.start(argv, _ENVIRONMENT, wrapper)

    def ready(self) -> bool:
        try:
            return (self._home.postgres / "postmaster.pid").read_text().rstrip().endswith("ready")
        except FileNotFoundError:
            return False

    def shut_down(self) -> bool:
        return self.stop(30, signal.SIGINT)

    def _create(self, initdb: Path, wrapper: list[str | Path]) -> None:
        draft = self._home.state / "postgres.new"
        shutil.rmtree(draft, ignore_errors=True)
        options = ("-U", "remit", "-A", "trust", "-E", "UTF8", "--no-locale")
        made = subprocess.run(
            [*wrapper, initdb, "-D", draft, *options],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            cwd=self._home.state,
            env=_ENVIRONMENT,
        )
        if made.returncode:
            advice = " As root, Postgres needs user namespaces: run remit as another user."
            said = " ".join(made.stderr.split())[-400:]
            raise Unavailable(f"initdb failed: {said}{advice * ('bwrap:' in said)}")
        draft.rename(self._home.postgres)


class Temporal(Daemon):
    def __init__(self, home: Home) -> None:
        super().__init__(home.state, "temporal")
        self._home = home

    def choose_port(self) -> None:
        """The same as before if it is free, so that running clients find the server again."""
        before = self._home.temporal_port
        # A server that was killed has no pid a moment before its last thread lets go of the port.
        if before and eventually(lambda: _is_free(before), _LETTING_GO_S):
            return
        if not (port := next(filter(_is_free, random.sample(_PORTS, 100)), None)):
            raise Unavailable("no port on 127.0.0.1 is free for Temporal")
        self._home.save("temporal.port", str(port).encode())

    def launch(self) -> None:
        argv: list[str | Path] = [programs.provide(programs.TEMPORAL), "server", "start-dev"]
        argv += ["--headless", "--ip", "127.0.0.1", "--port", str(self._home.temporal_port)]
        argv += ["--db-filename", "temporal.db", "--log-level", "error"]
        argv += ["--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=FULL"]
        for setting in _TEMPORAL_SETTINGS:
            argv += ["--dynamic-config-value", setting]
        # Collecting less often costs some memory, and saves a tenth of each step.
        self.start(argv, {**_ENVIRONMENT, "HOME": str(self._home.state), "GOGC": "300"})

    def ready(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._home.temporal_port)) == 0

    def shut_down(self) -> bool:
        # It has synced all that it acknowledged, so there is no need to wait long.
        return self.stop(3)


def _is_free(port: int) -> bool:
    with suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return True
    return False


def _unprivileged() -> list[str | Path]:
    """Postgres refuses to run as root. In a user namespace it takes root for nobody."""
    if os.geteuid() != 0:
        return []
    bwrap = programs.provide(programs.BUBBLEWRAP)
    return [bwrap, "--dev-bind", "/", "/", "--unshare-user", "--uid", "65534", "--gid", "65534"]
