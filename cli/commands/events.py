"""`events …` and `trigger …`."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from remit.cli.commands.missions import BackendName, Pool, RepoRef, RepoUrl, Variables
from remit.cli.options import Json, Workspace, group, registered_agents, with_remit
from remit.cli.text import one_line, say_json, say_table, shortened, tell
from remit.policies.problems import Invalid
from remit.worker.stack.home import Home

if TYPE_CHECKING:
    from remit.cli.client import Remit
    from remit.definitions.events import Event
    from remit.store.events import Fact
    from remit.store.standing import LiveTrigger, Standing

app = group("Read the event log, and what it has fired.")
trigger_app = group("Fire chains on events.")

Limit = Annotated[int, typer.Option(min=1, max=100_000)]
_TRIGGER_HEADER = ("NAME", "LISTENS FOR", "CHAIN", "ENVELOPE")


@app.command("list")
def list_events(
    pattern: Annotated[
        str | None, typer.Option("--type", metavar="T", help="A type, its last word, or PREFIX.*")
    ] = None,
    mission: Annotated[str | None, typer.Option(metavar="ID", help="Only this one's.")] = None,
    after: Annotated[
        int | None, typer.Option(metavar="NID", min=0, max=2**62, help="Go on from there.")
    ] = None,
    limit: Limit = 100,
    as_json: Json = False,
) -> None:
    """List the latest events, oldest first."""
    from remit.cli.views import when
    from remit.definitions.events import PREFIX, kinds_matching, why_unmatched
    from remit.store.events import Events

    kinds = kinds_matching(pattern) or kinds_matching(PREFIX + pattern) if pattern else []
    if pattern is not None and not kinds:
        raise Invalid(f"--type: {why_unmatched(pattern)}")

    async def work(remit: "Remit") -> list["Fact"]:
        subject = "" if mission is None else (await remit.find(mission.strip().lower())).id
        return await Events(remit.database).page(limit + 1, after, kinds, subject)

    found = with_remit(work)
    events = [fact.event() for fact in (found[-limit:] if after is None else found[:limit])]
    if as_json:
        say_json(events)
    else:
        rows = [
            (e.nid, when(e.time), e.type.removeprefix(PREFIX), e.subject, e.hop, _gist(e))
            for e in events
        ]
        say_table(("NID", "TIME", "TYPE", "MISSION", "HOP", "WHAT"), rows, "No events.")
    note_more(len(found), limit)


@app.command()
def firings(
    name: Annotated[
        str | None,
        typer.Option("--trigger", "--schedule", metavar="NAME", help="Only this one's."),
    ] = None,
    status: Annotated[Literal["running", "ok", "error", "refused"] | None, typer.Option()] = None,
    limit: Limit = 100,
    as_json: Json = False,
) -> None:
    """List what triggers and schedules have fired, newest first."""
    from remit.cli.views import when
    from remit.store.firings import Firings

    found = with_remit(lambda remit: Firings(remit.database).latest(limit + 1, name, status))
    if as_json:
        say_json([{**f.model_dump(mode="json"), f.kind: f.name} for f in found[:limit]])
    else:
        rows = [
            (
                when(f.at),
                f"{f.kind} {f.name}",
                f.nid or "",
                f.status,
                f.mission or "(queued)" * (f.status == "running"),
                shortened(f.reason, 60),
            )
            for f in found[:limit]
        ]
        say_table(("TIME", "BY", "EVENT", "STATUS", "MISSION", "REASON"), rows, "No firings.")
    note_more(len(found), limit)


@trigger_app.command()
def sync(
    workspace: Workspace = None,
    repo: RepoUrl = None,
    ref: RepoRef = None,
    pool: Pool = None,
    var: Variables = None,
    backend: BackendName = None,
    model: BackendName = None,
    as_json: Json = False,
) -> None:
    """Make the trigger files of this workspace and of your home live here, and retire the rest.

    Their chains and envelopes are pinned as they are now. If one is broken, nothing changes.
    With --repo they are live for the missions on that repository, and work in clones of it.
    """
    from remit.cli import standing
    from remit.cli.orders import Options, order_for, resolve_workspace
    from remit.cli.repos import on_repo, read_repo
    from remit.definitions.lookup import Library
    from remit.definitions.triggers import read_triggers
    from remit.store.standing import Place

    cloned, pool = read_repo(repo, ref, pool)
    home = Home.from_environment()
    library = Library(home.path, resolve_workspace(home, workspace), registered_agents())
    found, passed_over = read_triggers(library)
    wanted = []
    for each in found:
        given = Options(
            None, "", each.policy, variables=var or (), backend=backend, model=model, pool=pool
        )
        wanted.append((each, on_repo(order_for(each.agent, library, given, ""), cloned)))
    for warning in (*passed_over, *(warning for each in found for warning in each.warnings)):
        tell(one_line(warning))
    path = cloned.address if cloned else str(library.workspace)
    synced = with_remit(lambda remit: standing.sync(remit, Place(remit.queue(pool), path), wanted))
    if as_json:
        say_json([{**facts_of(trigger), "change": change} for trigger, change in synced])
    else:
        rows = [(*_row(trigger), change) for trigger, change in synced]
        empty = "No triggers. Write one as .remit/trigger-NAME.json."
        say_table((*_TRIGGER_HEADER, "CHANGE"), rows, empty)


@trigger_app.command("list")
def list_triggers(
    workspace: Workspace = None,
    everywhere: Annotated[
        bool, typer.Option("--all", help="Those of every workspace and repository.")
    ] = False,
    as_json: Json = False,
) -> None:
    """List the triggers that are live in this workspace."""
    from pathlib import Path

    from remit.cli.standing import note_unserved
    from remit.store.standing import Place, Triggers

    async def work(remit: "Remit") -> tuple[list["LiveTrigger"], str]:
        here = Place(remit.queue(None), str((workspace or Path()).resolve()))
        live = await Triggers(remit.database).live(None if everywhere else here)
        await note_unserved(remit, live)
        return live, here.queue

    live, own = with_remit(work)
    if as_json:
        say_json([facts_of(trigger) for trigger in live])
    else:
        rows = [(*_row(t), t.workspace + f" ({t.queue})" * (t.queue != own)) for t in live]
        empty = "No triggers are live. `remit trigger sync` makes those of a workspace so."
        empty += " For other workspaces and repositories, add --all." * (not everywhere)
        say_table((*_TRIGGER_HEADER, "WORKSPACE"), rows, empty)


def note_more(found: int, limit: int) -> None:
    if found > limit:
        tell(f"There are more than these {limit}. Raise --limit.")


def facts_of(standing: "Standing") -> dict[str, Any]:
    return standing.model_dump(mode="json", exclude={"origin", "charter", "variables"})


def pinned_of(standing: "Standing") -> list[str]:
    pins = (standing.chain, standing.envelope)
    return [f"{pin.name} ({pin.sha256[:12]})" if pin else "--auto" for pin in pins]


def _row(trigger: "LiveTrigger") -> tuple[str, ...]:
    return trigger.name, trigger.listen_for, *pinned_of(trigger)


def _gist(event: "Event") -> str:
    data = event.data.get("report", event.data)
    keys = ("summary", "newStatus", "reason", "outcome", "by", "explanation")
    return shortened(": ".join(data[key] for key in keys if key in data), 60)
