"""Installs the real agents, at the versions that are tested, once into the user's cache."""

import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import sys

from remit.worker.stack import programs

NODE = programs.Program("node", "nodejs", "24.*", r"v(\d+)", (24,))
PACKAGES = {
    "claude": (
        "@agentclientprotocol/claude-agent-acp@0.117.1",
        "@anthropic-ai/claude-code@2.1.358",
    ),
    "codex": ("@agentclientprotocol/codex-acp@2.14.1", "@openai/codex@0.177.4"),
    "opencode": ("opencode-ai@1.19.5",),
    "gemini": ("@google/gemini-cli@0.72.0",),
    "acpx": ("acpx@0.19.1",),  # a client, for the tests of `remit acp`
}


def install(names):
    """Returns the directories to put on PATH."""
    node = programs.provide(NODE, major=24).parent
    return [*(_install(name, node) / "node_modules" / ".bin" for name in names), node]


def _install(name, node):
    digest = hashlib.sha256(" ".join(PACKAGES[name]).encode()).hexdigest()[:8]
    prefix = programs.cache_directory() / "test-agents" / f"{name}-{digest}"
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with prefix.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / ".complete").exists():
            print(f"Installing {' '.join(PACKAGES[name])} into {prefix}", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            # No code of theirs runs while there is a network: see `finish`.
            options = ("--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts")
            subprocess.run(
                ["npm", "install", f"--prefix={prefix}", *options, *PACKAGES[name]],
                env=os.environ | {"PATH": f"{node}:{os.environ['PATH']}"},
                stdout=sys.stderr,
                check=True,
            )
            (prefix / ".complete").touch()
    return prefix


def finish(directories, env):
    """Runs the packages' install scripts, which put their binaries in place."""
    for prefix in (path.parents[1] for path in directories if path.name == ".bin"):
        with prefix.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (prefix / ".built").exists():
                own = json.loads((prefix / "package.json").read_text())["dependencies"]
                argv = ["npm", "rebuild", "--offline", "--no-update-notifier", *own]
                subprocess.run(argv, cwd=prefix, env=env, stdout=sys.stderr, check=True)
                (prefix / ".built").touch()
