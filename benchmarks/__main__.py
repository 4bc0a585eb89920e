"""`python -m benchmarks [NAME...]`"""

import importlib
import sys

ALL = (
    *("peers", "steps", "tools", "search", "answers", "verdicts", "sandbox", "commands", "growth"),
    *("acp", "writes", "clones", "audit", "beam", "waiting"),
)

for name in sys.argv[1:] or ALL:
    print(f"\n== {name}", flush=True)
    importlib.import_module(f"benchmarks.{name}").main()
