"""Time of whole commands with the stack running, beside the import that each cannot do without."""

import sys
from statistics import median

from benchmarks.scratch import FINISH, REMIT, scratch

_ROUNDS = 9


def main() -> None:
    with scratch() as made:
        script = made.write("script.json", [FINISH])
        made.timed(REMIT, "backend", "add", "script", "--type", "scripted", "--script", script)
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
            pairs = [(made.timed(REMIT, *args), made.timed(*floor)) for _ in range(_ROUNDS)]
            ours, least = map(median, zip(*pairs, strict=True))
            name = " ".join(word for word in args[:2] if "/" not in word)
            print(f"{name:16}  {ours:4.0f}  {module:18}  {least:4.0f}  {ours / least:5.2f}")
