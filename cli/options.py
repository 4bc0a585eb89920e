"""Options that several commands share, and how a command reaches the stack."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from remit.policies.durations import parse_duration
from remit.policies.problems import Invalid
from remit.worker.stack.home import Home

if TYPE_CHECKING:
    from remit.cli.client import Remit
    from remit.definitions.external import ExternalAgent
    from remit.definitions.lookup import Library
    from remit.worker.stack.embedded import Stack
    from remit.worker.team.servers import Team

T = TypeVar("T")


def no_such(what: str, prefix: str) -> Invalid:
    listing = "mission" if what == "mission" else "approvals"
    return Invalid(
        f'no {what} has an id that starts with "{prefix[:80]}". See `remit {listing} list`.'
    )


def id_argument(what: str) -> Any:
    """No stack is started to look for an id that cannot be there."""

    def check(typed: str) -> str:
        prefix = typed.strip().lower()
        if not re.fullmatch("[0-9a-f-]+", prefix) or nothing_stored():
            raise no_such(what, typed)
        return prefix

    return typer.Argument(metavar="ID", help=f"The {what}'s id, or how it starts.", callback=check)


Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
MissionId = Annotated[str, id_argument("mission")]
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


def require_utf8(*words: str) -> None:
    """The system hands over bytes, which need not be text."""
    try:
        " ".join(words).encode()
    except UnicodeEncodeError as error:
        near = ascii(error.object[max(error.start - 20, 0) : error.end + 20])
        raise Invalid(f"{near} is not UTF-8. Pass UTF-8 text and paths.") from None


def read_file_or_stdin(name: str, limit: int) -> tuple[str, str]:
    """Its text, and what to call it."""
    from remit.policies.documents import decode, read_text

    if name != "-":
        return read_text(Path(name), limit), name
    return decode(sys.stdin.buffer.read(limit + 1), "standard input", limit), "standard input"


def library(workspace: Path | None = None) -> Library:
    from remit.definitions.lookup import Library

    return Library(Home.from_environment().path, (workspace or Path()).resolve())


def registered_agents() -> list[ExternalAgent]:
    """No stack is started to read a registry that cannot be there."""
    if nothing_stored() or not chosen_stack().database_url:
        return []
    return with_remit(lambda remit: remit.external_agents.all())


def chosen_stack() -> Stack | Team:
    """The team that the environment names, or else the embedded stack. Starts nothing."""
    from remit.worker.stack.embedded import Stack
    from remit.worker.team.servers import Team, sign_of_a_team

    return (Team if sign_of_a_team(os.environ) else Stack)(Home.from_environment(), os.environ)


def nothing_stored() -> bool:
    """Whether the stack is the embedded one, and has never run."""
    from remit.worker.team.servers import sign_of_a_team

    return not sign_of_a_team(os.environ) and not Home.from_environment().postgres.exists()


def with_remit(work: Callable[[Remit], Awaitable[T]]) -> T:
    """Starts the embedded stack if that is the one, and it is not running."""
    import asyncio

    from remit.cli.client import connect

    async def run() -> T:
        async with connect(chosen_stack()) as remit:
            return await work(remit)

    return asyncio.run(run())
