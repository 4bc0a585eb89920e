"""SSH keys made for one test, and envelopes that name them."""

import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from remit.cli import asks
from remit.definitions.answers import Answer
from remit.definitions.quorum import statement
from remit.policies.sshsig import read_key
from tests.harness import eventually

_ENV = {"PATH": "/usr/local/bin:/usr/bin:/bin"}


def ssh(*argv, stdin=b"", **env):
    done = subprocess.run([*map(str, argv)], input=stdin, env=_ENV | env, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


@dataclass(frozen=True)
class Key:
    path: Path

    @classmethod
    def make(cls, directory, name, *options, passphrase=""):
        options = options or ("-t", "ed25519")
        ssh("ssh-keygen", "-q", *options, "-N", passphrase, "-C", name, "-f", directory / name)
        return cls(directory / name)

    @property
    def line(self):
        return Path(f"{self.path}.pub").read_text()

    @property
    def fingerprint(self):
        return read_key(self.line).fingerprint

    def sign(self, text, namespace="answer@remit", *options):
        argv = ("ssh-keygen", "-Y", "sign", "-n", namespace, "-f", self.path, *options)
        return ssh(*argv, stdin=text.encode())


def keys(directory, *names):
    return [Key.make(directory, name) for name in names]


def guarded(*members, tools="local_shell", more=(), groups=None, **rule):
    """An envelope whose first rule asks the group `ops`."""
    lines = [member.line if isinstance(member, Key) else member for member in members]
    first = {"tools": tools, "action": "approve", "approvers": "ops", **rule}
    return {"approvers": {"ops": lines, **(groups or {})}, "rules": [first, *more]}


def approve(remit, ask, key, *options):
    return remit.respond(ask, "--approve", "--key", key.path, *options)


def next_ask(remit, *earlier):
    mission, seen = earlier[0]["mission"], [ask["id"] for ask in earlier]
    return eventually(lambda: (ask := remit.ask(mission))["id"] not in seen and ask)


def signed(remit, listed, key, **said):
    """The payload of the signal."""
    ask = remit.use(lambda client: asks.find(client, listed["id"])).ask
    answer = Answer(ask=ask.id, **{"verdict": "approve", **said})
    signature = key.sign(statement(ask, answer).text)
    return {**answer.model_dump(exclude_defaults=True), "signature": signature}


@contextmanager
def agent_holding(*held):
    """An ssh-agent of the test's own. Yields its socket."""
    with TemporaryDirectory() as short:
        socket = Path(short, "agent")
        argv = ["ssh-agent", "-D", "-a", socket]
        with subprocess.Popen(argv, env=_ENV, stdout=subprocess.PIPE) as agent:
            try:
                agent.stdout.readline()
                ssh("ssh-add", *(key.path for key in held), SSH_AUTH_SOCK=str(socket))
                yield str(socket)
            finally:
                agent.terminate()
