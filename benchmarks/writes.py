"""What a write run adds to git's own checkout and diff, on a repository of 20,000 files."""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from benchmarks.scratch import FINISH, scratch

_REMIT = str(Path(sys.executable).with_name("remit"))
_FILES, _EDITS, _ROUNDS = 20_000, 5, 3


def _history() -> bytes:
    """For `git fast-import`."""
    parts = ["commit refs/heads/main\ncommitter Bench <bench@example.com> 1 +0000\ndata 0\n"]
    for n in range(_FILES):
        text = "".join(f"line {line} of file {n}\n" for line in range(50))
        parts.append(f"M 100644 inline d{n % 400}/f{n}.txt\ndata {len(text)}\n{text}\n")
    return "".join(parts).encode()


def main() -> None:
    with scratch() as made:
        env = {"PATH": os.environ["PATH"], "REMIT_HOME": str(made.stack.home.path)}
        tree, checkouts = made.directory / "worktree", made.stack.home.checkouts

        def timed(*argv: object, cwd: Path = made.workspace, stdin: bytes = b"") -> float:
            began, words = time.perf_counter(), [*map(str, argv)]
            subprocess.run(words, env=env, cwd=cwd, input=stdin, capture_output=True, check=True)
            return time.perf_counter() - began

        timed("git", "init", "-b", "main")
        timed("git", "-c", f"fastimport.unpackLimit={2 * _FILES}", "fast-import", stdin=_history())
        timed("git", "reset", "--hard")
        print(f"{'objects':7}  {'git':>6}  {'mission':>7}  {'write run':>9}  {'added':>6} (s)")
        added: dict[str, list[float]] = {"loose": [], "packed": []}
        for number, kind in enumerate(kind for kind in added for _ in range(_ROUNDS)):
            if number == _ROUNDS:
                timed("git", "repack", "-ad")
            names = [f"d{n}/new-{number}.txt" for n in range(_EDITS)]
            edits = [{"name": "write_file", "arguments": {"path": n, "content": n}} for n in names]
            script = made.write("script.json", [{"tool_calls": edits}, FINISH])
            backend = f"script{number}"
            timed(_REMIT, "backend", "add", backend, "--type", "scripted", "--script", script)
            options = ("--backend", backend, "--policy", "auto_edit")

            git = timed("git", "worktree", "add", "--detach", tree)
            for name in names:
                (tree / name).write_text(name)
            git += timed("git", "add", "-A", cwd=tree) + timed("git", "diff", "--cached", cwd=tree)
            # The same mission in a fresh checkout that is there already.
            mission = timed(_REMIT, "run", made.chain, "edit", *options, cwd=_cleaned(tree, names))
            timed("git", "worktree", "remove", "--force", tree)

            whole = timed(_REMIT, "write", "run", made.chain, "--task", "edit", *options)
            while any(checkouts.iterdir()):  # deleting it goes on in the background
                time.sleep(0.05)
            added[kind].append(more := whole - mission - git)
            print(f"{kind:7}  {git:6.2f}  {mission:7.2f}  {whole:9.2f}  {more:6.2f}")
        medians = ", ".join(f"{median(each):.2f} s ({kind})" for kind, each in added.items())
        print(f"To git's checkout and diff and the mission, a write run adds {medians}.")


def _cleaned(tree: Path, names: list[str]) -> Path:
    for name in names:
        (tree / name).unlink()
    return tree
