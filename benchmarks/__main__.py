"""`python -m benchmarks [NAME...]`"""

import importlib
import sys

ALL = ("steps", "commands", "verdicts", "sandbox", "acp", "writes", "clones", "audit", "beam")

for name in sys.argv[1:] or ALL:
    print(f"\n== {name}", flush=True)
    importlib.import_module(f"benchmarks.{name}").main()
