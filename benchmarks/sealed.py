"""Runs a measurement of other people's programs with no network, no variables and a fresh home."""

import json
import os
import pkgutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from remit.worker.stack import programs
from tests.agents import namespace

ROOT = Path(__file__).parents[1]


def sealed(measure: Callable[..., None], *arguments: object, path: Sequence[Path] = ()) -> None:
    """In a new process, which gets the arguments as JSON. `path` goes before the usual PATH."""
    needed = (programs.TEMPORAL, programs.POSTGRES, programs.BUBBLEWRAP)
    found = [programs.provide(program).parent for program in needed]
    with tempfile.TemporaryDirectory() as home:
        env = {
            "PATH": os.pathsep.join(
                map(str, [*path, "/usr/local/bin", "/usr/bin", "/bin", *found])
            ),
            "HOME": home,
            "XDG_CACHE_HOME": str(programs.cache_directory().parent),
            "LANG": "C.UTF-8",
            "OPENAI_API_KEY": "dummy",
            namespace.MARK: "",
        }
        call = f"{measure.__module__}:{measure.__name__}", json.dumps(arguments)
        if code := subprocess.call([sys.executable, "-m", __name__, *call], env=env, cwd=ROOT):
            raise SystemExit(code)


if __name__ == "__main__":
    namespace.enter()
    if not namespace.is_sealed():
        raise SystemExit("the network namespace has a route out")
    pkgutil.resolve_name(sys.argv[1])(*json.loads(sys.argv[2]))
