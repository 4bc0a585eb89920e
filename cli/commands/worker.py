"""`worker`."""

from pathlib import Path
from typing import Annotated

import typer

from remit.policies.durations import parse_duration
from remit.policies.problems import Invalid


def worker(
    root: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="Serve workspaces under it. Default: this directory."),
    ] = None,
    pool: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Serve this pool's missions.")
    ] = None,
    repos: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="Clone from under it, with this user's git credentials."),
    ] = None,
    ceiling: Annotated[
        str | None, typer.Option(metavar="P", help="An envelope that no mission here exceeds.")
    ] = None,
    key: Annotated[
        list[str] | None, typer.Option(metavar="V", help="A variable that missions may use.")
    ] = None,
    hook_key: Annotated[
        list[str] | None,
        typer.Option(metavar="V", help="A variable that notifications may use, and no mission."),
    ] = None,
    endpoint: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="A model or MCP server to allow.")
    ] = None,
    program: Annotated[
        list[str] | None,
        typer.Option(metavar="LINE", help="An MCP server or agent to allow under the ceiling."),
    ] = None,
    show: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="A path that MCP servers and agents may ask to read."),
    ] = None,
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Serve health and metrics there.")
    ] = None,
    drain: Annotated[
        str, typer.Option(metavar="D", help="How long running calls get after SIGTERM.")
    ] = "60s",
) -> None:
    """Run a team's missions, until SIGTERM. Every option but the last two and --ceiling repeats."""
    import asyncio

    from remit.cli.options import chosen_stack, library
    from remit.cli.orders import vetted
    from remit.worker.team.servers import Team

    if not isinstance(team := chosen_stack(), Team):
        raise Invalid(
            "a worker serves a team: set TEMPORAL_ADDRESS and REMIT_DATABASE_URL. "
            "The embedded stack has its own, which `remit up` starts."
        )
    try:
        drain_s = parse_duration(drain)
    except ValueError as error:
        raise Invalid(f"--drain: {error}.") from None
    if ceiling == "":
        raise Invalid("--ceiling is empty. Name an envelope, or leave the option out.")
    # Not from the workspace that it starts in, whose files a firer may have written.
    own = library(team.home.path)
    named = own.envelope(ceiling) if ceiling else None
    vetted(own, named)
    from remit.worker.team.orders import Options, limits_of

    options = Options(
        *(root or (), pool or (), key or (), endpoint or (), program or (), show or ()),
        repos=repos or (),
        hook_keys=hook_key or (),
        listen=listen,
        drain_s=drain_s,
    )
    limits = limits_of(team, options, named)
    from remit.worker.team.serving import serve

    asyncio.run(serve(team, options, limits))
