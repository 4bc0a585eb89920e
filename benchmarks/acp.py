"""What remit adds to an agent's own time from launch to session, in real missions.

remit's side runs from the ledger's entry for the turn to the one for the open session. So it has
the activity's dispatch, the sandbox, the proxy, the MCP server and the write to the store.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from datetime import datetime

from benchmarks.scratch import Scratch, scratch
from remit.worker.stack.programs import cache_directory

RUNS = 15
AGENT = """
import json, sys
for line in sys.stdin:
    said = {"protocolVersion": 1, "sessionId": "s", "stopReason": "end_turn"}
    print(json.dumps({"jsonrpc": "2.0", "id": json.loads(line).get("id"), "result": said}))
"""
ARGV = (os.path.realpath(sys.executable), "-ISu", "-c", AGENT)


def main() -> None:
    with scratch() as made:
        subprocess.run(["git", "init", "-q"], cwd=made.workspace, check=True)
        _remit(made, "agent", "add", "bench", "--", *ARGV)
        own, hosted = zip(*((_alone(), _hosted(made)) for _ in range(1 + RUNS)), strict=True)
    added = [with_remit - alone for alone, with_remit in zip(own, hosted, strict=True)]
    print(f"{'ms from launch to session':<30}{'first':>8}{'median':>8}{'most':>8}")
    for label, (first, *rest) in (("alone", own), ("in a mission", hosted), ("added", added)):
        print(f"{label:<30}{first:8.1f}{statistics.median(rest):8.1f}{max(rest):8.1f}")


def _alone() -> float:
    began = time.perf_counter()
    with subprocess.Popen(ARGV, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as agent:
        assert agent.stdin
        assert agent.stdout
        for method in (b"initialize", b"session/new"):
            agent.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "%s"}\n' % method)
            agent.stdout.readline()
        return (time.perf_counter() - began) * 1000


def _hosted(made: Scratch) -> float:
    mission = json.loads(_remit(made, "run", "bench", "go", "--json"))["id"]
    entries = map(json.loads, _remit(made, "mission", "watch", mission, "--json").splitlines())
    first: dict[str, datetime] = {}
    for entry in entries:
        first.setdefault(entry["kind"], datetime.fromisoformat(entry["at"]))
    return (first["agent"] - first["turn"]).total_seconds() * 1000


def _remit(made: Scratch, *words: str) -> str:
    env = {"PATH": os.environ["PATH"], "HOME": str(made.directory)}
    env |= {"REMIT_HOME": str(made.directory / "home")}
    env |= {"XDG_CACHE_HOME": str(cache_directory().parent)}
    argv = [os.path.join(os.path.dirname(sys.executable), "remit"), *words]
    done = subprocess.run(argv, cwd=made.workspace, env=env, capture_output=True, text=True)
    if not done.stdout:
        raise SystemExit(done.stderr)
    return done.stdout


if __name__ == "__main__":
    main()
