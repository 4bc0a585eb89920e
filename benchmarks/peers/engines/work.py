"""The work that every peer does, counted. These modules run in the peers' own environment."""

import os
from collections.abc import Awaitable, Callable
from pathlib import Path

Run = Callable[[int], Awaitable[object]]
"""One durable run of that many steps."""

TEMPORAL, POSTGRES = os.environ["BENCH_TEMPORAL"], os.environ["BENCH_POSTGRES"]
DIRECTORY = os.environ["BENCH_DIRECTORY"]
TOOL, ARGUMENTS = "read_file", {"path": "notes.txt"}
_NOTES = Path(ARGUMENTS["path"]).read_text()

# Lists, since threads can append to one without a lock.
calls: list[int] = []
reads: list[str] = []


def read(path: str) -> str:
    reads.append(path)
    return Path(path).read_text()


def next_call(prompt: object, messages: int, last: object) -> str | None:
    """The scripted model: its next call's id, until it has had as many turns as the prompt says."""
    step = messages // 2 + 1
    if step > 1 and last != _NOTES:
        raise ValueError(f"the model was not given the notes, but {last!r}")
    calls.append(step)
    return f"call_{step}" if step < int(str(prompt)) else None
