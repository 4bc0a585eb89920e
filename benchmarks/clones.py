"""What a snapshot costs beside `git status`, early and late in a run, among 20,000 files."""

import shutil
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from remit.activities.clones.checkout import Checkout
from remit.activities.worktrees.git import Git

_FILES, _EARLIER, _ROUNDS = 20_000, 2000, 7


def _timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="remit-bench-") as name:
        top, program = Path(name).resolve(), shutil.which("git") or "git"
        source = Git.private(program, top / "source").create("")
        head = "commit refs/heads/work\ncommitter Bench <bench@example.com> 1 +0000\ndata 0\n"
        files = (f"M 100644 inline d{n % 400}/f{n}\ndata 5\n{n:05}\n" for n in range(_FILES))
        source("fast-import", "--quiet", stdin="".join((head, *files)).encode())
        checkout = Checkout(program, top / "clone", source.line("rev-parse", "work"))
        checkout.create(top / "source", [])
        status = partial(Git.of_user(program, str(checkout.path)), "status", "--short")

        def snapshot() -> None:
            checkout.stored(checkout.delta())

        for earlier in (0, _EARLIER):
            for n in range(earlier):
                (checkout.path / f"d{n % 400}/earlier{n}").write_text("x" * 2000)
            snapshot()
            ratios = []
            for n in range(_ROUNDS):
                (checkout.path / "d0/f0").write_text(str(n))
                ratios.append(_timed(snapshot) / _timed(status))
            print(f"after {earlier} changed files: {median(ratios):.1f} times `git status`")
