"""How long a verdict takes: `python benchmarks/verdicts.py`."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from remit.policies.containment import Root
from remit.policies.envelope import Envelope, Example
from remit.policies.judge import Judge
from remit.policies.shipped import shipped_envelopes
from remit.policies.verdicts import Call

TYPICAL_LINES = (
    "ls -la",
    "cd api && git status",
    "git log --oneline -5 | head",
    "pytest -q tests/test_orders.py 2>&1 | tail -20",
    "grep -rn 'def main' api",
    "cat README.md",
    "git push origin HEAD",
    "rm -rf build && npm run build",
)
HOSTILE_LINES = {
    "1 MB line": "ls -l; " * 150_000,
    "8,000 commands by path": "/bin/ls;" * 8000,
    "21,000 piped commands": "ls|" * 21_000 + "ls",
    "4,000 git -C options": "git " + "-C . " * 4000 + "status",
    "10,000 nested parentheses": "( " * 10_000 + "ls" + " )" * 10_000,
    "10,000 nested substitutions": "$(" * 10_000 + "ls" + ")" * 10_000,
}
VALUES = {
    "glob": ("path", "**/private{n}/*.txt"),
    "eq": ("path", "notes/{n}.txt"),
    "command_blacklist": ("command", "tool{n}"),
    "command_prefix_allowlist": ("command", "git verb{n},make target{n}"),
}


def microseconds(work: Callable[[], object], repeats: int) -> float:
    """The median, once compiled."""
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def thousand_rules(op: str) -> Judge:
    """No rule matches, so each is tried."""
    key, value = VALUES[op]
    action = "allow" if op == "command_prefix_allowlist" else "deny"
    rules: list[dict[str, Any]] = [
        {"action": action, "when": [{"key": key, "op": op, "value": value.format(n=n)}]}
        for n in range(1000)
    ]
    return Judge([("large", Envelope.model_validate({"rules": rules}))], os.defpath)


def main() -> None:
    default = Judge([("default", shipped_envelopes()["default"])], os.defpath)
    with tempfile.TemporaryDirectory() as directory:
        workspace = Path(directory).resolve()
        for name in ("api/main.py", "tests/test_orders.py", "README.md"):
            (workspace / name).parent.mkdir(exist_ok=True)
            (workspace / name).touch()

        def timed(judge: Judge, call: Call, repeats: int = 500) -> float:
            return microseconds(lambda: judge.judge(call, Root(str(workspace))), repeats)

        lines = [timed(default, Example(command=line).call) for line in TYPICAL_LINES]
        report("typical shell line under default, median", statistics.median(lines), 200)
        report("typical shell line under default, slowest", max(lines), 200)
        read = Call(toolset="local_fs", tool="read_file", args={"path": "api/main.py"})
        report("read_file under default", timed(default, read))
        for op, (key, _) in VALUES.items():
            call = read if key == "path" else Example(command=TYPICAL_LINES[2]).call
            report(f"1,000 {op} rules", timed(thousand_rules(op), call), 1000)
        for name, line in HOSTILE_LINES.items():
            report(name, timed(default, Example(command=line).call, repeats=9))
    report("withheld(path)", microseconds(partial(default.withheld, "src/a/b/c.py"), 10_000))


def report(name: str, taken: float, target: int | None = None) -> None:
    aim = f"  (target {target:,}: {'met' if taken < target else 'MISSED'})" if target else ""
    print(f"{name:<44}{taken:>10,.1f} µs{aim}")


if __name__ == "__main__":
    main()
