"""python -m tests.agents [--all] [PYTEST OPTIONS AND PATHS]

Runs this directory's tests with the real Claude and Codex, or with all four agents.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from remit.worker.stack import programs
from tests.agents import install, namespace


def main(words):
    names = list(install.PACKAGES) if "--all" in words else ["claude", "codex", "acpx"]
    words = [word for word in words if word != "--all"]
    for program in (programs.TEMPORAL, programs.POSTGRES, programs.BUBBLEWRAP):
        programs.provide(program)
    directories = install.install(names)
    # The installer leaves threads behind, and only a process with one can change its user.
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    namespace.enter()
    with tempfile.TemporaryDirectory() as home:
        path = [Path(sys.executable).parent, *directories, "/usr/local/bin", "/usr/bin", "/bin"]
        env = {
            "PATH": os.pathsep.join(map(str, path)),
            "HOME": home,
            "XDG_CACHE_HOME": str(programs.cache_directory().parent),
            "LANG": "C.UTF-8",
            namespace.MARK: ",".join(names),
        }
        install.finish(directories, env)
        here = [] if any(".py" in word for word in words) else [os.path.dirname(__file__)]
        return subprocess.call([sys.executable, "-m", "pytest", *words, *here], env=env)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
