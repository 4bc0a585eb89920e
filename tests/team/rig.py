"""A team: a Temporal and a Postgres that remit did not start, with workers and clients."""

import json
import signal
import subprocess
import uuid
from pathlib import Path

from remit.worker.stack import programs
from remit.worker.stack.daemons import Daemon
from remit.worker.stack.home import Home
from remit.worker.stack.servers import Temporal
from remit.worker.team.servers import Team
from tests.harness import PATIENCE_S, REMIT, Result, Terminal, eventually
from tests.team.network import Machine

DEPLOY = Path(__file__).parents[2] / "deploy"
PASSWORD = "s3cret/of@the+store"
HERE = Machine()
_ENVIRONMENT = {"PATH": "/usr/bin:/bin", "LC_ALL": "C", "TEMPORAL_VERSION_CHECK_DISABLED": "1"}
_NOBODY = ("unshare", "--user", "--map-user=65534", "--map-group=65534")


def free_port(directory):
    (home := Home(directory / uuid.uuid4().hex)).create()
    Temporal(home).choose_port()
    return home.temporal_port


class Servers:
    def __init__(self, directory, machine=HERE):
        self.directory, self.machine = directory, machine
        self.temporal, self.postgres = Daemon(directory, "temporal"), Daemon(directory, "postgres")
        self.temporal_port, self.postgres_port = free_port(directory), free_port(directory)
        self.bin = programs.provide(programs.POSTGRES).parent
        self._sockets = Home(directory)
        self._sockets.create()
        self.env = {
            "TEMPORAL_ADDRESS": f"{machine.address}:{self.temporal_port}",
            "REMIT_DATABASE_URL": self.url("remit"),
        }

    def url(self, database):
        place = f"{self.machine.address}:{self.postgres_port}"
        return f"postgresql://remit:s3cret%2Fof%40the+store@{place}/{database}"

    def start(self):
        self.start_temporal()
        data = self.directory / "data"
        options = ("-U", "postgres", "--auth-local=trust", "--auth-host=scram-sha-256", "--no-sync")
        self.run(*_NOBODY, self.bin / "initdb", "-D", data, "-E", "UTF8", *options)
        with (data / "pg_hba.conf").open("a") as rules:
            rules.write("host all all 10.0.0.0/24 scram-sha-256\n")
        argv = [self.bin / "postgres", "-D", data, "-h", self.machine.address]
        argv += ["-p", str(self.postgres_port), "-k", "../state"]
        self.postgres.start(argv, _ENVIRONMENT, [*self.machine.enter, *_NOBODY])
        self.postgres.wait_until(lambda: "ready to accept" in self.postgres.log.read_text())
        passwords = {"REMIT_DB_PASSWORD": PASSWORD, "TEMPORAL_DB_PASSWORD": uuid.uuid4().hex}
        self.admin("sh", DEPLOY / "compose" / "databases.sh", env=passwords)
        self.wait_for_temporal()

    def start_temporal(self):
        argv = [programs.provide(programs.TEMPORAL), "server", "start-dev", "--headless"]
        # Its parts find each other on loopback, whatever it is told.
        listen = "0.0.0.0" if self.machine.holder else HERE.address
        argv += ["--ip", listen, "--port", str(self.temporal_port)]
        argv += ["--db-filename", "temporal.db", "--log-level", "error"]
        argv += ["--dynamic-config-value", "history.transferProcessorMaxPollRPS=10000"]
        self.temporal.start(argv, {**_ENVIRONMENT, "HOME": str(self.directory)}, self.machine.enter)

    def wait_for_temporal(self):
        eventually(
            lambda: self.cli("operator", "namespace", "describe", "-n", "default", check=False)
        )

    def stop(self):
        self.temporal.stop(1)
        self.postgres.stop(30, signal.SIGQUIT)

    def run(self, *argv, env=None, check=True, cwd=None):
        """On their machine. Returns what it printed."""
        done = subprocess.run(
            [*self.machine.enter, *argv],
            env={**_ENVIRONMENT, "HOME": str(self.directory), **(env or {})},
            cwd=cwd or self.directory,
            capture_output=True,
            text=True,
        )
        assert not (check and done.returncode), done.stderr
        return done.stdout

    def admin(self, *argv, env=None):
        """With Postgres's programs on the path, as its superuser."""
        access = {"PGHOST": "/proc/self/cwd/state", "PGPORT": str(self.postgres_port)}
        access |= {"PGUSER": "postgres", "PATH": f"{self.bin}:/usr/bin:/bin"}
        return self.run(*argv, env=access | (env or {}))

    def cli(self, *args, check=True):
        """Temporal's own command."""
        return self.run(programs.provide(programs.TEMPORAL), *args, env=self.env, check=check)

    @property
    def socket_url(self):
        """A way into the store from any network, for a test to look on."""
        return f"postgresql://remit@/remit?host={self._sockets.sockets}&port={self.postgres_port}"


class Member(Terminal):
    """A shell that points at the team. On another machine, each command is a process there."""

    def __init__(self, home, cwd, servers, host, machine=HERE):
        super().__init__(home, cwd)
        self.servers, self.machine = servers, machine
        self.env |= {**servers.env, "REMIT_HOST": host}

    @property
    def stack(self):
        """For `use` and `ledger`, which run in this process."""
        url = {"REMIT_DATABASE_URL": self.servers.socket_url} if self.machine.holder else {}
        return Team(Home(self.home), self.env | url)

    def __call__(self, *args, stdin=b"", env=None):
        if not self.machine.holder:
            return super().__call__(*args, stdin=stdin, env=env)
        argv, env = [*self.machine.enter, REMIT, *map(str, args)], self.env | (env or {})
        done = subprocess.run(argv, cwd=self.cwd, env=env, input=stdin, capture_output=True)
        return Result(done.returncode, done.stdout.decode(), done.stderr.decode())


class Running:
    """A long-lived command, with its output in a file."""

    def __init__(self, member, args, env=None):
        self.log = member.home.parent / f"{uuid.uuid4().hex[:8]}.log"
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [*member.machine.enter, REMIT, *map(str, args)],
                cwd=member.cwd,
                env=member.env | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def said(self, event):
        """Waits for a worker's line of that event."""

        def found():
            ended, text = self.process.poll() is not None, self.log.read_text()
            line = next((line for line in text.split("\n")[:-1] if f'"{event}"' in line), None)
            assert line or not ended, text
            return line

        return json.loads(eventually(found))

    def stop(self):
        self.process.terminate()
        return self.process.wait(PATIENCE_S)

    def kill(self):
        self.process.kill()
        self.process.wait()


class Rig:
    """Its members share a workspace and, unless told, a host name that no other test has."""

    def __init__(self, servers, directory):
        self.servers, self.directory = servers, directory
        self.host, self.workspace = f"host-{uuid.uuid4().hex[:8]}", directory / "project"
        self.workspace.mkdir()
        self._running = []

    def member(self, machine=HERE, host=None):
        (user := self.directory / f"user-{uuid.uuid4().hex[:8]}").mkdir()
        return Member(user / "remit", self.workspace, self.servers, host or self.host, machine)

    def start(self, member, *args, env=None):
        self._running.append(running := Running(member, args, env))
        return running

    def worker(self, *options, member=None, env=None):
        """Returns once it has started."""
        worker = self.start(member or self.member(), "worker", *options, env=env)
        worker.said("worker started")
        return worker

    def close(self):
        for running in self._running:
            running.kill()
