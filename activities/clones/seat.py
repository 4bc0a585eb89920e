"""A worker's directory of clones. It outlives the process, so a restart costs no takeover."""

import fcntl
import hashlib
import itertools
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from remit.activities.limits import Limits
from remit.activities.worktrees.worktree import remove

_NAME = ".name"


@dataclass(frozen=True)
class Seat:
    path: Path
    name: str
    """Also that of the task queue which this worker alone polls."""

    def families(self) -> set[str]:
        """The first missions of those that have anything here."""
        return {name.partition(".")[0] for name in os.listdir(self.path)} - {""}

    def others(self) -> Iterator["Seat"]:
        """Those of the same home, whose workers may never come back."""
        for path in self.path.parent.iterdir():
            if path != self.path and (path / _NAME).exists():
                yield Seat(path, (path / _NAME).read_text())

    def clear(self, first: str) -> None:
        remove(*self.path.glob(f"{first}.*"), self.path / first)


@contextmanager
def seated(clones: Path, limits: Limits | None) -> Iterator[Seat]:
    """The first that is free. A worker of another host or of other pools never gets the same."""
    kind = repr(limits and (limits.worker.partition("@")[2], sorted(limits.pools)))
    clones.mkdir(mode=0o700, parents=True, exist_ok=True)
    for number in itertools.count():
        path = clones / f"{hashlib.sha256(kind.encode()).hexdigest()[:6]}-{number}"
        path.mkdir(exist_ok=True)
        with open(path / _NAME, "a+") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            file.seek(0)
            if not (name := file.read()):
                print(name := f"remit-seat-{secrets.token_hex(8)}", end="", file=file, flush=True)
            yield Seat(path, name)
            return
