"""Options that several commands share, and how a command reaches the stack."""

from __future__ import annotations

import os
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from remit.policies.durations import parse_duration
from remit.policies.problems import Invalid
from remit.worker.stack.home import Home

if TYPE_CHECKING:
    from remit.cli.client import Remit
    from remit.definitions.lookup import Library
    from remit.worker.stack.embedded import Stack

T = TypeVar("T")

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
MissionId = Annotated[str, typer.Argument(metavar="ID", help="A mission's id, or how it starts.")]
Policy = Annotated[
    str | None, typer.Option("--policy", metavar="P", help="The envelope: a name or a file.")
]
Timeout = Annotated[str | None, typer.Option(metavar="D", help="Such as 90s, 15m or 7d.")]
Workspace = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where tools work. Default: this directory.")
]


def group(help: str) -> typer.Typer:
    # Without Rich, whose import would double the time of `--help`.
    return typer.Typer(help=help, no_args_is_help=True, rich_markup_mode=None)


def seconds(timeout: str | None) -> float | None:
    try:
        return None if timeout is None else parse_duration(timeout)
    except ValueError as error:
        raise Invalid(f"--timeout: {error}.") from None


def read_file_or_stdin(name: str, limit: int) -> tuple[str, str]:
    """Its text, and what to call it."""
    from remit.policies.documents import decode, read_text

    if name != "-":
        return read_text(Path(name), limit), name
    return decode(sys.stdin.buffer.read(limit + 1), "standard input", limit), "standard input"


def library(workspace: Path | None = None) -> Library:
    from remit.definitions.lookup import Library

    return Library(Home.from_environment().path, (workspace or Path()).resolve())


def embedded() -> Stack:
    from remit.worker.stack.embedded import Stack

    return Stack(Home.from_environment(), os.environ)


def with_remit(work: Callable[[Remit], Awaitable[T]]) -> T:
    """Starts the stack if it is not running."""
    import asyncio

    from remit.cli.client import connect

    async def run() -> T:
        async with connect(embedded()) as remit:
            return await work(remit)

    return asyncio.run(run())
