"""Time of whole commands with the stack running, beside the import that each cannot do without."""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from benchmarks.scratch import FINISH, scratch

_REMIT = str(Path(sys.executable).with_name("remit"))
_ROUNDS = 9


def main() -> None:
    with scratch() as made:
        env = {"PATH": os.environ["PATH"], "REMIT_HOME": str(made.stack.home.path)}

        def timed(*argv: str) -> float:
            began = time.perf_counter()
            subprocess.run(argv, env=env, cwd=made.workspace, capture_output=True, check=True)
            return (time.perf_counter() - began) * 1000

        script = made.write("script.json", [FINISH])
        timed(_REMIT, "backend", "add", "script", "--type", "scripted", "--script", script)
        cases = {
            ("--help",): "typer",
            ("vet", made.chain): "typer",
            ("policy", "check", "--shell", "cd api && git status"): "typer",
            ("mission", "fire", made.chain, "finish"): "temporalio.client",
            ("mission", "list"): "temporalio.client",
            ("approvals", "list"): "temporalio.client",
        }
        print(f"{'command':16}  {'ms':>4}  {'import':18}  {'ms':>4}  ratio")
        for args, module in cases.items():
            floor = (sys.executable, "-c", f"import {module}")
            pairs = [(timed(_REMIT, *args), timed(*floor)) for _ in range(_ROUNDS)]
            ours, least = map(median, zip(*pairs, strict=True))
            name = " ".join(word for word in args[:2] if "/" not in word)
            print(f"{name:16}  {ours:4.0f}  {module:18}  {least:4.0f}  {ours / least:5.2f}")
