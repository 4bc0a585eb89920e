"""The faults, dealt from a thread of their own so that they fall in the middle of commands."""

import errno
import os
import random
import signal
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.chaos.enclosure import DISK
from tests.chaos.rigging import set_clock

PARTS = ("worker", "temporal", "postgres")
KINDS = (
    *(f"{verb} {part}" for verb in ("kill", "pause") for part in PARTS),
    *("kill all", "fill disk", "jump clock"),
)
# The longest outlasts the timeouts of a heartbeat and of a workflow task.
_SECONDS = (1, 2, 4, 13)
# An ask lasts a week.
_JUMPS = (8 * 86400, 3600, -3600, -8 * 86400)


class Blows(threading.Thread):
    """They are paced by the user's acts and not by time, so a slow machine gets the same round."""

    def __init__(self, stack, seed, count, kinds, acts, log):
        super().__init__(daemon=True)
        self._stack, self._random, self._log = stack, random.Random(seed), log
        self._deck = []
        while len(self._deck) < count:
            self._deck += self._random.sample(kinds, len(kinds))
        del self._deck[count:]
        self._acts, self._acted, self._over = acts, 0, False
        self._changed = threading.Condition()
        self.dealt = []

    def acted(self):
        with self._changed:
            self._acted += 1
            self._changed.notify()

    def hurry(self):
        """What is left waits for no more acts."""
        self._over = True
        self.acted()

    def check(self):
        assert self.dealt == self._deck, "a fault could not be dealt"

    def run(self):
        for number, kind in enumerate(self._deck, 1):
            due = self._acts * number / len(self._deck)
            with self._changed:
                self._changed.wait_for(lambda due=due: self._acted >= due or self._over)
            time.sleep(self._random.random())
            self._deal(*kind.split())
            self.dealt.append(kind)

    def kill(self, *parts):
        """False if none of them was running."""
        pids = list(filter(None, map(self._pid, parts)))
        if pids:
            self._log(f"kill {' '.join(parts)}")
        _send(signal.SIGKILL, pids)
        return bool(pids)

    def _deal(self, verb, what):
        seconds, jump = self._random.choice(_SECONDS), self._random.choice(_JUMPS)
        parts = PARTS if what not in PARTS else [what]
        while not all(pids := [self._pid(part) for part in parts]):
            time.sleep(0.05)  # the user's next command revives it
        if verb == "kill":
            self.kill(*parts)
            return
        self._log(f"{verb} {what}{f' by {jump} s' * (verb == 'jump')} for {seconds} s")
        faults = {"pause": _paused(pids[0], what), "fill": full_disk(), "jump": _jumped(jump)}
        with faults[verb]:
            time.sleep(seconds)

    def _pid(self, part):
        return getattr(self._stack, part).pid


def children(pid):
    found = []
    for listing in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if int(listing.read_text().rpartition(") ")[2].split()[1]) == pid:
                found.append(int(listing.parent.name))
    return found


def _send(number, pids):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


@contextmanager
def _paused(pid, part):
    """Postgres is many processes. The worker's commands and agents run on."""
    _send(signal.SIGSTOP, [pid])
    others = children(pid) if part == "postgres" else []
    _send(signal.SIGSTOP, others)
    yield
    _send(signal.SIGCONT, [*others, pid])


@contextmanager
def full_disk():
    ballast = DISK / "ballast"
    with ballast.open("wb", buffering=0) as file:
        try:
            while True:
                file.write(bytes(1 << 20))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
    yield
    ballast.unlink()


@contextmanager
def _jumped(seconds):
    set_clock(seconds)
    yield
    set_clock(0)
