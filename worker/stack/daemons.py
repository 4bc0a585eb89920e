"""Background processes. Each holds a lock while it lives, so no stale or reused pid misleads."""

import fcntl
import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from remit.worker.stack.programs import Unavailable

_LOG_BYTES = 8 << 20
_START_S = 90
# The process writes its own pid, so there is no moment at which it runs unrecorded.
_RECORDING = ("/bin/sh", "-c", 'echo $$ > "$0" && exec "$@"')


class Daemon:
    def __init__(self, directory: Path, name: str) -> None:
        self.name = name
        self.log = directory / f"{name}.log"
        self._directory = directory
        self._record = directory / f"{name}.pid"

    @property
    def pid(self) -> int | None:
        try:
            pid = int(self._record.read_text())
            zombie = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
        except (OSError, ValueError):
            return None
        return pid if self._locked() and not zombie else None

    def start(
        self, argv: Sequence[str | Path], env: Mapping[str, str], wrapper: Sequence[str | Path] = ()
    ) -> None:
        with self._record.open("a") as record:
            # The children of one that was killed take a moment to notice.
            if not eventually(lambda: _lock(record.fileno(), fcntl.LOCK_EX), 30):
                raise Unavailable(
                    f"processes of an earlier {self.name} still hold {self._record}. End them."
                )
            record.truncate(0)
            if self.log.exists() and self.log.stat().st_size > _LOG_BYTES:
                self.log.replace(self.log.with_suffix(".log.1"))
            with self.log.open("ab") as log:
                subprocess.Popen(
                    [*wrapper, *_RECORDING, self._record, *argv],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd=self._directory,
                    env=env,
                    pass_fds=[record.fileno()],
                    start_new_session=True,
                )

    def wait_until(self, ready: Callable[[], object]) -> None:
        if not eventually(lambda: not self._locked() or ready(), _START_S) or not self.pid:
            said = self.log.read_text(errors="replace").strip().splitlines()[-1:]
            raise Unavailable(f"{self.name} did not start: {''.join(said)[:500]} (see {self.log})")

    def stop(self, patience: float, polite: signal.Signals = signal.SIGTERM) -> bool:
        """False if it was not running."""
        running = self.pid is not None
        for number in (polite, signal.SIGKILL):
            if pid := self.pid:
                with suppress(ProcessLookupError):
                    os.kill(pid, number)
                eventually(lambda: not self._locked(), patience)
        return running

    def _locked(self) -> bool:
        try:
            with self._record.open() as record:
                return not _lock(record.fileno(), fcntl.LOCK_SH)
        except FileNotFoundError:
            return False


def _lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def eventually(condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True
