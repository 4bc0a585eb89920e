"""`beam` and `acp`."""

import os
import stat
import sys
from typing import Annotated, TextIO

import typer

from remit.cli.options import Policy, Workspace
from remit.policies.problems import Invalid

AgentName = Annotated[
    str | None, typer.Option("--agent", metavar="NAME", help="Whom to talk to. Default: default.")
]
Name = Annotated[str | None, typer.Option(metavar="NAME", help="In place of the default.")]


def beam(
    agent: AgentName = None,
    session: Annotated[
        str | None, typer.Option(metavar="ID", help="Reopen this conversation.")
    ] = None,
    policy: Policy = None,
    workspace: Workspace = None,
    backend: Name = None,
    model: Name = None,
) -> None:
    """Talk to an agent in the terminal. Closing it loses nothing."""
    if session is not None and (agent, policy, workspace) != (None, None, None):
        raise Invalid(
            "a conversation keeps its agent, envelope and workspace. "
            "Pass --session alone, or leave it out to start a new one."
        )
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise Invalid("beam needs a terminal. From a script, use `remit run`.")
    from remit.cli.beam.app import run
    from remit.cli.options import with_remit
    from remit.cli.orders import Options

    options = Options(agent, None, policy, workspace=workspace, backend=backend, model=model)
    raise typer.Exit(with_remit(lambda remit: run(remit, options, session)))


def acp(
    agent: AgentName = None, policy: Policy = None, backend: Name = None, model: Name = None
) -> None:
    """Be an editor's agent: the Agent Client Protocol on stdin and stdout."""
    if not all(map(_is_stream, (sys.stdin, sys.stdout))):
        raise Invalid("an editor starts this, and talks to it over pipes. Try `remit beam`.")
    import asyncio

    from remit.cli.acp.server import serve
    from remit.cli.orders import Options

    asyncio.run(serve(Options(agent, None, policy, backend=backend, model=model)))


def _is_stream(stream: TextIO) -> bool:
    """The event loop cannot wait on a file."""
    mode = os.fstat(stream.fileno()).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or stream.isatty()
