"""`serve.py MODULE` starts an engine, and answers each line `STEPS AT_ONCE PATIENCE` in JSON."""

import asyncio
import importlib
import json
import os
import sys
import time

import work


def _innermost(error: BaseException) -> str:
    return _innermost(error.__cause__) if error.__cause__ else f"{type(error).__name__}: {error}"


async def _serve(module: str) -> None:
    # Temporal's core writes its log to stdout.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    async with importlib.import_module(module).engine() as run:
        print("ready", file=replies, flush=True)
        while line := await asyncio.to_thread(sys.stdin.readline):
            steps, at_once, patience = map(int, line.split())
            work.calls.clear()
            work.reads.clear()
            began = time.perf_counter()
            runs = [asyncio.ensure_future(run(steps)) for _ in range(at_once)]
            done, late = await asyncio.wait(runs, timeout=patience)
            seconds = time.perf_counter() - began
            failures = [_innermost(error) for one in done if (error := one.exception())]
            failure = failures[0] if failures else f"over {patience} s" * bool(late)
            counts = {"calls": len(work.calls), "reads": len(work.reads)}
            reply = {"seconds": seconds, "failure": failure[:200], **counts}
            print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    asyncio.run(_serve(sys.argv[1]))
