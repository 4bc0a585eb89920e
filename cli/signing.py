"""Signs with the user's own SSH key. `ssh-keygen` does it, so remit never holds the key."""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from remit.definitions.charter import Charter
from remit.definitions.statements import Firing, Signed, Statement
from remit.policies.approvers import barring, need_of
from remit.policies.envelope import Envelope
from remit.policies.problems import Invalid
from remit.policies.sshsig import PublicKey, read_key

KEY_VARIABLE = "REMIT_SIGNING_KEY"
_AGENT_S = 10


@dataclass(frozen=True)
class Signer:
    environ: Mapping[str, str]
    key: str | None = None
    """A private key's file, or the `.pub` file of one in ssh-agent."""
    prompts: bool = True
    """Whether it may ask for a passphrase at the terminal."""
    announce: Callable[[], None] = lambda: None
    """Called once there is a key to sign with, and before it is used."""

    async def sign(self, statement: Statement, *wanted: Callable[[str], object]) -> Signed | None:
        """With the key that was named, or else with one whose fingerprint is `wanted`.

        The earlier tests are preferred. None if the user has no such key.
        """
        return await asyncio.to_thread(self._sign, statement, wanted)

    def _sign(
        self, statement: Statement, wanted: tuple[Callable[[str], object], ...]
    ) -> Signed | None:
        with tempfile.TemporaryDirectory(prefix="remit-") as name:
            if named := self.key or self.environ.get(KEY_VARIABLE):
                return self._run(statement, Path(os.path.expanduser(named)), Path(name))
            held = list(self._held(Path(name))) if wanted else []
            for test in wanted:
                if path := next((path for key, path in held if test(key.fingerprint)), None):
                    return self._run(statement, path, Path(name))
        return None

    def _held(self, scratch: Path) -> Iterator[tuple[PublicKey, Path]]:
        """Those of ssh-agent first, since they need no passphrase."""
        for number, line in enumerate(self._in_agent()):
            with suppress(ValueError):
                key, path = read_key(line), scratch / f"{number}.pub"
                path.write_text(key.line, encoding="ascii")
                yield key, path
        home = self.environ.get("HOME")
        for public in sorted(Path(home, ".ssh").glob("*.pub")) if home else ():
            with suppress(OSError, ValueError):
                if (private := public.with_suffix("")).is_file():
                    yield read_key(public.read_text(encoding="utf-8-sig")), private

    def _in_agent(self) -> list[str]:
        if not self.environ.get("SSH_AUTH_SOCK"):
            return []
        try:
            listed = subprocess.run(
                [self._program("ssh-add"), "-L"],
                env=dict(self.environ),
                capture_output=True,
                timeout=_AGENT_S,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise Invalid("ssh-agent does not answer. Restart it, or name a key's file.") from None
        return listed.stdout.decode(errors="replace").splitlines()

    def _run(self, statement: Statement, key: Path, scratch: Path) -> Signed:
        if not key.is_file():
            raise Invalid(f"{key}: no such file. Name the file of your SSH key.")
        self.announce()
        (message := scratch / "statement").write_text(statement.text, encoding="ascii")
        # A hardware key asks for its touch on stderr.
        at_terminal = self.prompts and sys.stderr.isatty()
        options = ("-q", "-Y", "sign", "-n", statement.namespace, "-f", str(key.absolute()))
        done = subprocess.run(
            [self._program("ssh-keygen"), *options, str(message)],
            env=dict(self.environ),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=None if at_terminal else subprocess.PIPE,
            start_new_session=not self.prompts,
            check=False,
        )
        if done.returncode:
            said = (done.stderr or b"").decode(errors="replace").strip().splitlines()[-1:]
            cause = "".join(f" ({line.strip()[-200:]})" for line in said)
            raise Invalid(f"ssh-keygen could not sign with {key}{cause}. Try `ssh-add` first.")
        signature = message.with_suffix(".sig").read_text(encoding="ascii")
        try:
            signer = statement.signer(signature)
        except ValueError:
            raise Invalid(f"{key}: use an Ed25519, ECDSA or RSA key, and no certificate.") from None
        return Signed(statement=statement.text, signature=signature, key=signer)

    def _program(self, name: str) -> str:
        if not (found := shutil.which(name, path=self.environ.get("PATH"))):
            raise Invalid(f"signing needs {name}, which is not on PATH. Install OpenSSH's client.")
        return found


async def sign_firing(
    charter: Charter, stack: list[tuple[str, Envelope]], mission: str, environ: Mapping[str, str]
) -> Signed | None:
    """If an envelope bars the firer, or the user names a key. Refuses what nobody could approve."""
    barring_rules = [
        (need_of(name, f"rules[{n}]", rule, envelope.approvers), envelope.approvers)
        for name, envelope in stack
        for n, rule in enumerate(envelope.rules)
        if rule.exclude_firer
    ]
    if not barring_rules and not environ.get(KEY_VARIABLE):
        return None

    def is_known(key: str) -> bool:
        return all(
            any(key in member.fingerprints for group in groups.values() for member in group)
            for _, groups in barring_rules
        )

    firing = Firing(chain=charter.chain.sha256, workspace=charter.workspace, mission=mission)
    signed = await Signer(environ).sign(firing, is_known)
    try:
        for need, groups in barring_rules:
            barring(need, signed.key if signed else None, groups)
    except ValueError as error:
        raise Invalid(
            f"{error}. Set {KEY_VARIABLE} to the file of a key that the envelope names, "
            "and that the quorum can do without."
        ) from None
    return signed
