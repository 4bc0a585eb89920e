"""Starts, revives, replaces and stops the embedded stack. One lock orders all who try."""

import fcntl
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from remit.worker.stack import programs
from remit.worker.stack.daemons import Daemon
from remit.worker.stack.handover import OtherBuild, hand_over
from remit.worker.stack.home import Home
from remit.worker.stack.programs import Unavailable
from remit.worker.stack.servers import Postgres, Temporal

if TYPE_CHECKING:
    from temporalio.client import Client
    from temporalio.runtime import Runtime

TASK_QUEUE = "remit-embedded"

# The worker inherits these alone. Keys reach it over its socket, and stay out of /proc.
_INHERITED = frozenset(
    [
        "PATH",
        "HOME",
        "USER",
        "LOGNAME",
        "LANG",
        "TZ",
        "TMPDIR",
        "XDG_CACHE_HOME",
        "XDG_CONFIG_HOME",
        "PYTHONPATH",
        "SSL_CERT_FILE",
        "SSL_CERT_DIR",
        "REQUESTS_CA_BUNDLE",
        "AWS_CA_BUNDLE",
        "HTTP_PROXY",
        "HTTPS_PROXY",
        "ALL_PROXY",
        "NO_PROXY",
        "http_proxy",
        "https_proxy",
        "all_proxy",
        "no_proxy",
    ]
)
_WORKER_STOP_S = 20


class Stack:
    def __init__(self, home: Home, environ: Mapping[str, str]) -> None:
        self.home, self._environ = home, environ
        self.postgres, self.temporal = Postgres(home), Temporal(home)
        self.worker = Daemon(home.state, "worker")
        self._stopped = home.state / "stopped"

    @property
    def database_url(self) -> str:
        return self.home.database_url

    @property
    def temporal_address(self) -> str:
        return self.home.temporal_address

    async def connect(self, runtime: "Runtime | None" = None) -> "Client":
        from temporalio.client import Client

        from remit.worker.codec import data_converter

        address, converter = self.temporal_address, data_converter(self.home.codec_key)
        try:
            return await Client.connect(address, data_converter=converter, runtime=runtime)
        except RuntimeError as error:
            raise Unavailable(f"Temporal does not answer at {address}. Try again") from error

    def queue(self, pool: str | None) -> str:
        """Its one worker stands for every pool."""
        return TASK_QUEUE

    def up(self, variables: Iterable[str] = ()) -> frozenset[str]:
        """Returns the names of the keys that the worker holds."""
        self.home.create()
        with self._exclusive():
            self._stopped.unlink(missing_ok=True)
            return self._bring_up(tuple(variables))

    def revive(self) -> None:
        """For a command that is watching. It mends a crash, and undoes nothing that a later
        command did: neither `down`, nor an upgrade, nor a new key."""
        with self._exclusive():
            if not self._stopped.exists():
                self._bring_up((), insist=False)

    def revive_servers(self) -> None:
        """For the worker, which must not wait for whoever may be stopping it."""
        if self.postgres.pid and self.temporal.pid:
            return
        with suppress(BlockingIOError), self._exclusive(fcntl.LOCK_NB):
            if not self._stopped.exists():
                self._start_servers()

    def down(self) -> bool:
        """False if nothing was running. Missions stay as they are, and go on after `up`."""
        if not self.home.state.exists():
            return False
        with self._exclusive():
            self._stopped.touch()
            worker = self.worker.stop(_WORKER_STOP_S)
            return any([worker, self.temporal.shut_down(), self.postgres.shut_down()])

    def _bring_up(self, variables: tuple[str, ...], insist: bool = True) -> frozenset[str]:
        if not (self.home.state / "codec.key").exists():
            self.home.save("codec.key", os.urandom(32))
        if not self.temporal.pid:
            self.temporal.choose_port()
        if self.worker.pid:
            self._start_servers()
            with suppress(OSError, OtherBuild):
                return hand_over(self.home, self._environ, variables, insist)
            self.worker.stop(_WORKER_STOP_S)
        # Started first, it does its imports while the servers start.
        self._start_worker()
        try:
            self._start_servers()
        except BaseException:
            self.worker.stop(1)
            raise
        self.worker.wait_until(self._worker_answers)
        return hand_over(self.home, self._environ, variables)

    def _start_servers(self) -> None:
        servers = (self.temporal, self.postgres)
        for server in servers:
            if not server.pid:
                server.launch()
        for server in servers:
            server.wait_until(server.ready)

    def _start_worker(self) -> None:
        try:
            bwrap = str(programs.provide(programs.BUBBLEWRAP))
        except Unavailable:
            bwrap = ""  # calls that need the sandbox are refused, and `doctor` says why
        env = {name: value for name, value in self._environ.items() if name in _INHERITED}
        # The secret scanner compiles its rules once for the machine, and not once for each home.
        env["KF_RULE_CACHE_DIR"] = str(programs.cache_directory() / "secret-rules")
        argv = [sys.executable, "-P", "-m", "remit.worker.stack", str(self.home.path), bwrap]
        self.worker.start(argv, env)

    def _worker_answers(self) -> bool:
        try:
            hand_over(self.home, self._environ)
        except OSError:
            return False
        return True

    @contextmanager
    def _exclusive(self, flags: int = 0) -> Iterator[None]:
        with (self.home.state / "stack.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | flags)
            yield
