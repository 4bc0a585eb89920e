"""`write …`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from remit.cli.options import (
    Json,
    Policy,
    Timeout,
    Workspace,
    group,
    id_argument,
    registered_agents,
    seconds,
    with_remit,
)
from remit.cli.text import one_line, say, say_json, say_table, shortened, tell
from remit.policies.problems import Invalid
from remit.worker.stack.home import Home

if TYPE_CHECKING:
    from remit.cli.client import Remit
    from remit.store.reviews import Review

app = group("Let an agent edit a worktree, and land what you have read.")

RunId = Annotated[str, id_argument("mission")]
Name = Annotated[str | None, typer.Option(metavar="NAME", help="In place of the default.")]


@app.command()
def run(
    agent: Annotated[str, typer.Argument(metavar="AGENT", help="Also claude-cli or codex-cli.")],
    task: Annotated[str, typer.Option(metavar="TEXT", help="What it should do.")],
    policy: Policy = None,
    setup: Annotated[
        str, typer.Option(metavar="CMD", help="Runs first, with the network. Not in the patch.")
    ] = "",
    var: Annotated[
        list[str] | None, typer.Option(metavar="K=V", help="Sets {{var:K}}. Repeatable.")
    ] = None,
    workspace: Workspace = None,
    backend: Name = None,
    model: Name = None,
    timeout: Timeout = None,
    as_json: Json = False,
) -> None:
    """Run an agent in a worktree of HEAD. What it changes waits for your review.

    Ctrl-C and the timeout stop it, and keep what it has changed so far.
    """
    from remit.cli.orders import Options
    from remit.cli.reviews.ordering import write_order

    limit = seconds(timeout)
    given = Options(
        agent, task, policy, variables=var or (), workspace=workspace, backend=backend, model=model
    )
    order = write_order(Home.from_environment(), given, setup, registered_agents())
    from remit.cli.reviews import terminal

    raise typer.Exit(with_remit(lambda remit: terminal.run(remit, order, limit, as_json)))


@app.command("list")
def list_reviews(
    everything: Annotated[
        bool, typer.Option("--all", help="Also those that are refused, landed or discarded.")
    ] = False,
    as_json: Json = False,
) -> None:
    """List the patches that wait for review, newest first."""
    from remit.cli.reviews import terminal
    from remit.cli.views import when

    found = with_remit(lambda remit: terminal.listed(remit, everything))
    if as_json:
        say_json([terminal.as_data(review) for review in found])
        return
    rows = [
        (r.id, r.state, when(r.captured_at), r.agent, len(r.files), len(r.flagged), r.repository)
        for r in found
    ]
    header = ("ID", "STATE", "CAPTURED", "AGENT", "FILES", "FLAGGED", "REPOSITORY", "TASK")
    tasks = [(*row, shortened(r.task, 50)) for row, r in zip(rows, found, strict=True)]
    say_table(header, tasks, "No patch waits for review.")


@app.command()
def review(
    run: RunId,
    patch: Annotated[
        bool, typer.Option("--patch", help="Only the patch: into a file or pipe, byte for byte.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Show a run's patch. This changes nothing."""
    from remit.cli.reviews import reading, terminal

    found = with_remit(lambda remit: reading.read(remit, run))
    if as_json:
        text = found.patch.decode(errors="backslashreplace")
        say_json(terminal.as_data(found.review) | {"patch": text})
    elif patch and not (found.patch and sys.stdout.isatty()):
        raise typer.Exit(terminal.write_patch(found))
    else:
        terminal.show(found.lines)
        if found.review.state == "pending":
            flag = " --allow-flagged" * bool(found.review.flagged)
            land = f"remit write apply {found.review.id}{flag}, or "
            land *= not reading.obstacle(found.review)
            tell(f"Next: {land}remit write discard {found.review.id}")


@app.command()
def apply(
    run: RunId,
    allow_flagged: Annotated[
        bool, typer.Option("--allow-flagged", help="Land it even if it changes flagged paths.")
    ] = False,
) -> None:
    """Show a run's patch, and land it on the branch external/ID once you type its hash."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        raise Invalid("only a person can land a patch. Run this at a terminal, with no pipe.")
    from remit.cli.reviews import deciding, reading, terminal

    with _refusals():
        found = with_remit(lambda remit: reading.read(remit, run))
        deciding.check(found.review, found.patch, allow_flagged)
        typed, whole = terminal.ask(found, deciding.foresee(found.review)), found.review.id
        landed = with_remit(lambda remit: deciding.apply(remit, whole, typed, allow_flagged))
    say(one_line(f"landed as {landed.commit[:12]} on {landed.branch} in {landed.repository}"))


@app.command()
def discard(run: RunId, as_json: Json = False) -> None:
    """Drop a run's patch. The ledger keeps who did."""
    from remit.cli.reviews import deciding, reading, terminal

    async def work(remit: "Remit") -> "Review":
        return await deciding.discard(remit, (await reading.find(remit, run)).id)

    with _refusals():
        dropped = with_remit(work)
    if as_json:
        say_json(terminal.as_data(dropped))
    else:
        say(f"run {dropped.id} is discarded")


@contextmanager
def _refusals() -> Iterator[None]:
    from remit.cli.reviews.deciding import Cancelled, Refused

    try:
        yield
    except Refused as refused:
        tell(one_line(f"refused, {refused}"))
        raise typer.Exit(1) from None
    except Cancelled as why:
        tell(f"cancelled: {why}. The patch still waits.")
        raise typer.Exit(1) from None
