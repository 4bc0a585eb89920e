"""`policy …`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from remit.cli.options import Json, Workspace, group, library, read_file_or_stdin, with_remit
from remit.cli.text import one_line, say, say_json, say_table, shortened, tell, visible
from remit.policies.problems import Invalid
from remit.policies.wording import counted
from remit.worker.stack.home import Home

if TYPE_CHECKING:
    from remit.cli.client import Remit
    from remit.cli.replay import Replay
    from remit.definitions.envelopes import NamedEnvelope
    from remit.policies.verdicts import Call

app = group("See what envelopes permit, before anything runs.")

Policies = Annotated[
    list[str] | None,
    typer.Option("--policy", metavar="P", help="A name or a file. Repeat it to stack envelopes."),
]


@app.command()
def check(
    policy: Policies = None,
    shell: Annotated[str | None, typer.Option(metavar="LINE", help="A shell line.")] = None,
    call: Annotated[
        str | None, typer.Option(metavar="JSON", help='{"tools": …, "tool": …, "args": {…}}')
    ] = None,
    batch: Annotated[
        str | None, typer.Option(metavar="F.jsonl|-", help='A call or {"command": …} a line.')
    ] = None,
    agent: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Stack this agent's envelope, as firing does."),
    ] = None,
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """Print the verdict on a call, the rule that gives it, and why. Needs no server."""
    from remit.policies.approvers import progress_of
    from remit.policies.containment import Root
    from remit.policies.judge import Judge

    own = library(workspace).agent(agent).envelope if agent else None
    stack = [(named.name, named.envelope) for named in (*_chosen(policy, workspace), own) if named]
    directory = str((workspace or Path()).resolve())
    judge = Judge(stack, os.environ.get("PATH", os.defpath), directory)
    for asked in _calls(shell, call, batch):
        verdict = judge.judge(asked, Root(directory))
        action = str(verdict.action)
        needs = progress_of(verdict.needs) if action == "approve" else ""
        if as_json:
            told = verdict.model_dump(include={"envelope", "rule", "reason"})
            told |= {"needs": needs} if needs else {}
            say_json({"action": action, **told}, indent=None)
        else:
            why = f"{verdict.reason} It needs {needs}." if needs else verdict.reason
            say(one_line(f'{action} (envelope "{verdict.envelope}", {verdict.rule}): {why}'))


@app.command()
def replay(
    missions: Annotated[
        list[str] | None, typer.Argument(metavar="[ID...]", help="Default: the latest missions.")
    ] = None,
    policy: Policies = None,
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, help="How many missions.")] = 100,
    as_json: Json = False,
) -> None:
    """Show which of past missions' verdicts another envelope would change, widened ones first."""
    from remit.cli.replay import replay

    stack = [(named.name, named.envelope) for named in _chosen(policy, None)]

    async def work(remit: "Remit") -> "Replay":
        found = [await remit.find(id) for id in missions or ()] or await remit.missions.latest(
            limit
        )
        return await replay(remit, list(dict.fromkeys(mission.id for mission in found)), stack)

    counts, changes = with_remit(work)
    widened = sum(change.widened for change in changes)
    if as_json:
        say_json({**counts, "widened": widened, "changes": changes})
        return
    rows = [
        (
            "WIDER" if c.widened else "tighter",
            f"{c.before} -> {c.after}",
            c.rule,
            c.mission,
            f"{c.tool} {shortened(c.summary, 80)}",
        )
        for c in changes
    ]
    say_table(("CHANGE", "VERDICT", "RULE", "MISSION", "CALL"), rows, "No verdict would change.")
    tell(
        f"{counted(counts['calls'], 'call')} of {counted(counts['missions'], 'mission')}: "
        f"{widened} widened, {len(changes) - widened} tightened."
    )


@app.command()
def trust(
    programs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[PROGRAM...]", help="Default: all in the envelope's allowlists."),
    ] = None,
    policy: Annotated[str | None, typer.Option(metavar="P", help="A name or a file.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the pins only.")] = False,
    as_json: Json = False,
) -> None:
    """Pin programs by SHA-256 in an envelope. Then it allows no other, and no changed one."""
    from remit.definitions.pinning import write_pins
    from remit.policies.trust import allowlisted_programs, pins_for

    (named,) = _chosen(None if policy is None else [policy], None)
    search_path = os.environ.get("PATH", os.defpath)
    listed, missing = allowlisted_programs(named.envelope, search_path)
    if not (pins := pins_for(programs or listed, search_path)):
        raise Invalid(f'envelope "{named.name}" allows no installed program. Name those to pin.')
    home = Home.from_environment()
    home.create()
    path = None if dry_run else str(write_pins(named, pins, home.path))
    pinned = {*pins, *named.envelope.trusted_binaries.hashes}
    unpinned = [name for name in listed if not pins_for([name], search_path).keys() <= pinned]
    if as_json:
        say_json({"file": path, "hashes": pins, "not_installed": missing, "not_pinned": unpinned})
        return
    say(*(one_line(f"{sha256}  {program}") for program, sha256 in pins.items()))
    if unpinned:
        tell(one_line(f"Allowlisted but not pinned, so these will ask: {', '.join(unpinned)}"))
    tell(one_line(f"Pinned in {path}." if path else "Nothing was written."))


@app.command("list")
def list_envelopes(as_json: Json = False) -> None:
    """List the envelopes that can be named here."""
    found = library().envelopes()
    if as_json:
        say_json(
            [
                {"name": named.name, "source": named.source, "sha256": named.sha256}
                for named in found
            ]
        )
    else:
        rows = [(named.name, named.sha256[:12], named.source) for named in found]
        say_table(("NAME", "SHA-256", "SOURCE"), rows, "")


@app.command()
def show(
    policy: Annotated[str, typer.Argument(metavar="P", help="A name or a file.")],
    as_json: Annotated[bool, typer.Option("--json", help="It is JSON either way.")] = False,
) -> None:
    """Print an envelope as the JSON that a mission would pin."""
    say(visible(library().envelope(policy).text.replace("\r\n", "\n").rstrip()))


def _chosen(names: list[str] | None, workspace: Path | None) -> list["NamedEnvelope"]:
    from remit.definitions.config import read_config

    shelf = library(workspace)
    return [shelf.envelope(name) for name in names or [read_config(shelf.home).envelope(None)]]


def _calls(shell: str | None, call: str | None, batch: str | None) -> list["Call"]:
    from remit.definitions.calls import MAX_BATCH_BYTES, parse_batch, parse_call, shell_call

    if [shell, call, batch].count(None) != 2:
        raise Invalid("give one of --shell LINE, --call JSON and --batch FILE.")
    if batch is not None:
        return list(parse_batch(*read_file_or_stdin(batch, MAX_BATCH_BYTES)))
    return [parse_call(call, "--call") if call is not None else shell_call(shell or "")]
