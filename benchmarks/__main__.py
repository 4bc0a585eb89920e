"""`python -m benchmarks [NAME...]`"""

import importlib
import sys

for name in sys.argv[1:] or ("steps", "commands", "verdicts", "sandbox"):
    print(f"\n== {name}", flush=True)
    importlib.import_module(f"benchmarks.{name}").main()
