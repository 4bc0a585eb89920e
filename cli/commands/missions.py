"""`run` and `mission …`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from remit.cli.options import (
    Json,
    MissionId,
    Policy,
    Timeout,
    Workspace,
    group,
    registered_agents,
    seconds,
    with_remit,
)
from remit.cli.text import one_line, say, say_json, say_table, shortened, tell

if TYPE_CHECKING:
    from remit.cli.client import Detail, Remit

app = group("Fire missions, and follow them.")

_TARGET = typer.Argument(metavar="AGENT|CHAIN.json", help="An agent's name, or a chain's file.")
_INTENT = typer.Argument(metavar="INTENT", help="What it should do.")
Auto = Annotated[
    bool, typer.Option("--auto", help="Use no envelope. The sandbox and the ledger still hold.")
]
Input = Annotated[
    str | None, typer.Option("--input", metavar="F|-", help="A file to start from, or stdin.")
]
InputType = Annotated[
    Literal["text", "json", "chat"] | None,
    typer.Option(help="Default: json for a .json file with no intent, else text."),
]
Variables = Annotated[
    list[str] | None, typer.Option("--var", metavar="K=V", help="Sets {{var:K}}. Repeatable.")
]
IdempotencyKey = Annotated[
    str | None,
    typer.Option(metavar="KEY", help="A second firing with this key attaches to the first."),
]
BackendName = Annotated[str | None, typer.Option(metavar="NAME", help="In place of the default.")]
RepoUrl = Annotated[
    str | None, typer.Option(metavar="URL", help="Work in a clone of it, on a pool's worker.")
]
RepoRef = Annotated[
    str | None, typer.Option("--ref", metavar="REF", help="A branch, tag or commit. Default: HEAD.")
]
Pool = Annotated[str | None, typer.Option(metavar="NAME", help='Default: "default".')]


def run(
    target: Annotated[str | None, _TARGET] = None,
    intent: Annotated[str | None, _INTENT] = None,
    policy: Policy = None,
    auto: Auto = False,
    source: Input = None,
    input_type: InputType = None,
    var: Variables = None,
    workspace: Workspace = None,
    repo: RepoUrl = None,
    ref: RepoRef = None,
    pool: Pool = None,
    backend: BackendName = None,
    model: BackendName = None,
    idempotency_key: IdempotencyKey = None,
    timeout: Timeout = None,
    as_json: Json = False,
) -> None:
    """Run a mission to its end: the result on stdout, progress on stderr.

    Ctrl-C stops it. So does the timeout, unless an ask is open: then it waits on, and this exits 5.
    """
    from remit.cli.orders import Options
    from remit.cli.repos import order_on

    limit = seconds(timeout)
    given = Options(
        *(target, intent, policy, auto, source, input_type, var or (), workspace, backend, model),
        pool=pool,
        idempotency_key=idempotency_key,
    )
    order = order_on(repo, ref, given, registered_agents())
    from remit.cli import running

    raise typer.Exit(with_remit(lambda remit: running.run(remit, order, limit, as_json)))


@app.command()
def fire(
    target: Annotated[str, _TARGET],
    intent: Annotated[str | None, _INTENT] = None,
    policy: Policy = None,
    auto: Auto = False,
    source: Input = None,
    input_type: InputType = None,
    var: Variables = None,
    workspace: Workspace = None,
    repo: RepoUrl = None,
    ref: RepoRef = None,
    pool: Pool = None,
    backend: BackendName = None,
    model: BackendName = None,
    idempotency_key: IdempotencyKey = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Watch it. Ctrl-C leaves it running.")
    ] = False,
    timeout: Timeout = None,
    as_json: Json = False,
) -> None:
    """Start a mission, and print its id."""
    from remit.cli.orders import Options
    from remit.cli.repos import order_on
    from remit.policies.problems import Invalid

    limit = seconds(timeout)
    if timeout and not wait:
        raise Invalid("--timeout says how long to watch. Add --wait, or leave it out.")
    given = Options(
        *(target, intent or "", policy, auto, source, input_type, var or ()),
        *(workspace, backend, model),
        pool=pool,
        idempotency_key=idempotency_key,
    )
    order = order_on(repo, ref, given, registered_agents())
    from remit.cli import running

    raise typer.Exit(with_remit(lambda remit: running.fire(remit, order, wait, limit, as_json)))


@app.command("list")
def list_missions(
    status: Annotated[
        Literal["open", "landed", "derailed", "stuck", "abandoned"] | None, typer.Option()
    ] = None,
    limit: Annotated[int, typer.Option(min=1, max=1_000_000)] = 100,
    as_json: Json = False,
) -> None:
    """List missions, newest first."""
    from remit.cli.views import when

    found = with_remit(lambda remit: remit.missions.latest(limit + 1, status))
    missions = found[:limit]
    if as_json:
        say_json([mission.model_dump(mode="json", exclude={"output"}) for mission in missions])
    else:
        rows = [
            (
                m.id,
                m.status,
                when(m.fired_at),
                m.agent + " (scripted)" * m.scripted,
                m.envelope.name if m.envelope else "--auto",
                shortened(m.intent, 60),
            )
            for m in missions
        ]
        say_table(("ID", "STATUS", "FIRED", "AGENT", "ENVELOPE", "INTENT"), rows, "No missions.")
    if len(found) > limit:
        tell(f"There are more than these {limit}. Raise --limit.")


@app.command()
def show(mission: MissionId, as_json: Json = False) -> None:
    """Show a mission: its state, spend, asks, plan and reports."""
    from remit.cli.views import show_mission

    (say_json if as_json else show_mission)(_detail(mission))


@app.command()
def reports(mission: MissionId, as_json: Json = False) -> None:
    """Show a mission's reports."""
    from remit.cli.views import report_lines

    found = _detail(mission).reports
    if as_json:
        say_json(found)
    elif not found:
        tell("No reports.")
    else:
        say(*(line for report in found for line in report_lines(report)))


@app.command()
def plan(mission: MissionId, as_json: Json = False) -> None:
    """Show a mission's current plan."""
    from remit.cli.views import plan_lines

    found = _detail(mission).plan
    if as_json:
        say_json(found or {"entries": [], "explanation": "", "revision": 0})
    elif found:
        say(*plan_lines(found))
    else:
        tell("No plan.")


@app.command()
def diff(mission: MissionId, as_json: Json = False) -> None:
    """Print what a mission on a --repo changed, as a patch for `git apply`."""
    from remit.cli.repos import show_diff

    with_remit(lambda remit: show_diff(remit, mission, as_json))


@app.command()
def checkout(
    mission: MissionId,
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="It must not exist yet.")],
    as_json: Json = False,
) -> None:
    """Rebuild the workspace of a mission on a --repo, with its commits and ignored files."""
    from remit.cli.repos import check_out

    with_remit(lambda remit: check_out(remit, mission, directory, as_json))


@app.command()
def watch(
    mission: MissionId,
    after: Annotated[int, typer.Option(metavar="SEQ", min=0, max=2**62, help="Skip to there.")] = 0,
    timeout: Timeout = None,
    as_json: Annotated[bool, typer.Option("--json", help="One ledger entry a line.")] = False,
) -> None:
    """Print all that a mission has done, then follow it live."""
    from remit.cli import running, watching

    limit = seconds(timeout)

    async def work(remit: "Remit") -> int:
        found = await remit.find(mission)
        feed = watching.json_feed if as_json else watching.Feed(sys.stdout)
        await watching.watch(remit, found, feed, limit, after)
        return running.EXIT_CODES[(await remit.find(found.id)).status]

    raise typer.Exit(with_remit(work))


@app.command("wait")
def wait_for(mission: MissionId, timeout: Timeout = None, as_json: Json = False) -> None:
    """Wait for a mission to end, and print its result."""
    from remit.cli import running

    limit = seconds(timeout)

    async def work(remit: "Remit") -> "Detail":
        return await running.wait(remit, await remit.find(mission), limit)

    detail = with_remit(work)
    if detail.status != "open":
        tell(one_line(f"{detail.status}: {detail.reason}".removesuffix(": ")))
    raise typer.Exit(running.conclude(detail, as_json))


@app.command()
def stop(
    mission: MissionId,
    reason: Annotated[str, typer.Option(metavar="TEXT")] = "stopped",
    as_json: Json = False,
) -> None:
    """Stop a mission and all that it runs. It ends as abandoned."""
    from remit.cli import running

    async def work(remit: "Remit") -> "Detail":
        found = await remit.find(mission)
        if found.status != "open":
            tell(f"mission {found.id} had ended already.")
            return await remit.detail(found.id)
        return await running.stop(remit, found, reason)

    detail = with_remit(work)
    if as_json:
        say_json(detail)
    else:
        say(f"mission {detail.id} is {detail.status}")


def _detail(mission: str) -> "Detail":
    async def work(remit: "Remit") -> "Detail":
        await remit.reconcile(await remit.find(mission))
        return await remit.detail(mission)

    return with_remit(work)
