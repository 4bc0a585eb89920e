"""`audit …`."""

import re
import sys
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer

from remit.cli.options import Json, MissionId, group, no_such, nothing_stored, with_remit
from remit.cli.text import one_line, say, say_json, tell
from remit.policies.durations import parse_duration
from remit.policies.problems import Invalid, suggest
from remit.policies.wording import counted

if TYPE_CHECKING:
    from remit.cli.client import Remit
    from remit.store.audit import Link

app = group("Read, export, check and prune the record.")

When = Annotated[
    str | None, typer.Option(metavar="WHEN", help="A date, a date and time, or an age like 7d.")
]


@app.command()
def show(
    mission: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="Without one, it searches all missions.")
    ] = None,
    since: When = None,
    until: When = None,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="An agent or chain.")] = None,
    person: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who fired, answered or reviewed.")
    ] = None,
    verdict: Annotated[
        list[str] | None, typer.Option(metavar="V", help="Such as deny or approved. Repeatable.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="Of a search.")] = 50,
    files: Annotated[bool, typer.Option("--files", help="Print the pinned files too.")] = False,
    as_json: Json = False,
) -> None:
    """Show what a mission was permitted, what it did and who agreed, or search the record."""
    from remit.cli.audit import account, record, views
    from remit.store.audit import Audit, Filter
    from remit.store.ledger import VERDICTS

    for word in set(verdict or ()) - set(VERDICTS):
        raise Invalid(f'--verdict: unknown verdict "{word[:80]}".{suggest(word, VERDICTS)}')
    wanted = Filter(
        since=_moment("--since", since),
        until=_moment("--until", until, whole_day=True),
        agent=agent,
        person=person,
        verdicts=tuple(verdict or ()),
    )
    prefix = (mission or "").strip().lower()
    if mission is not None and nothing_stored():
        raise no_such("mission", mission)

    async def whole(remit: "Remit") -> account.Account:
        read = await record.read_record(remit, prefix)
        told = await account.account_of(read)
        return account.with_files(told, read) if files else told

    async def search(remit: "Remit") -> list["Link"]:
        one = {} if mission is None else {"mission": (await remit.find(prefix)).id}
        return await Audit(remit.database).search(wanted.model_copy(update=one), limit + 1)

    if mission is not None and wanted == Filter():
        found = with_remit(whole)
        say_json(found.as_json()) if as_json else views.show_account(found, files)
        raise typer.Exit(1 if found.broken_at else 0)
    if files:
        raise Invalid("--files goes with one mission and no filter. Leave out either.")
    links = [] if nothing_stored() else with_remit(search)
    say_json([*map(account.row_of, links[:limit])]) if as_json else views.show_found(links[:limit])
    if links[limit:]:
        tell(f"These are the latest {limit}. For more, raise --limit or pass --until.")


@app.command()
def export(mission: MissionId) -> None:
    """Write a mission's whole record to stdout, as JSON Lines."""
    from remit.cli.audit import export, record

    async def work(remit: "Remit") -> None:
        async for line in export.export(await record.read_record(remit, mission)):
            print(line)
        sys.stdout.flush()

    with_remit(work)


@app.command()
def verify(
    file: Annotated[str, typer.Argument(metavar="FILE", help="An export, or - for stdin.")],
    head: Annotated[
        str | None, typer.Option(metavar="HASH", help="The head, as you kept it elsewhere.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Check an export's hashes and signatures, offline. Exits 1 if it was changed or cut."""
    from remit.cli.audit.verify import verify

    if head is not None and not re.fullmatch("[0-9a-f]{64}", head := head.strip().lower()):
        raise Invalid("--head takes all 64 hex digits, as `remit audit show` prints them.")
    try:
        with nullcontext(sys.stdin.buffer) if file == "-" else open(file, "rb") as stream:
            checked = verify(stream, head)
    except OSError as error:
        raise Invalid(
            f"{file}: {(error.strerror or 'unreadable').lower()}. Check the path."
        ) from None
    if as_json:
        say_json(checked)
    if not checked.ok:
        tell(one_line(f"{file}:{checked.line}: {checked.fault}."))
        raise typer.Exit(1)
    if not as_json:
        say(*map(one_line, checked.lines()))


@app.command()
def prune(
    older_than: Annotated[
        str, typer.Option(metavar="D", help="Missions that ended longer ago, such as 90d.")
    ],
    yes: Annotated[bool, typer.Option("--yes", help="Delete. Otherwise it only tells.")] = False,
    as_json: Json = False,
) -> None:
    """Delete ended missions for good, with their ledgers and transcripts."""
    from remit.store.pruning import Pruning

    before = _ago("--older-than", older_than)
    done: dict[str, Any] = {"deleted": yes, "missions": [], "entries": 0, "bytes": 0}

    async def work(remit: "Remit") -> None:
        pruning = Pruning(remit.database)
        async for batch in pruning.batches(before, delete=yes):
            for name, amount in batch:
                done[name] += amount
            if not as_json:
                say(*batch.missions)
        if yes:
            await pruning.sweep(before)
            done["pins"] = await pruning.free_pins()

    if not nothing_stored():
        with_remit(work)
    if as_json:
        say_json(done)
    missions = counted(len(done["missions"]), "mission")
    what = (
        f"{missions} that ended before {before.astimezone():%Y-%m-%d %H:%M}, "
        f"with {done['entries']} ledger entries and {done['bytes'] / 1e6:.1f} MB of "
        "transcripts, patches and snapshots"
    )
    if yes:
        tell(f"Deleted {what}, and {counted(done.get('pins', 0), 'unused pinned file')}.")
    else:
        tell(f"This would delete {what}. Export those that you need, then add --yes.")


def _ago(option: str, text: str) -> datetime:
    try:
        return datetime.now(UTC) - timedelta(seconds=parse_duration(text))
    except ValueError as error:
        raise Invalid(f"{option}: {error}.") from None
    except OverflowError:
        raise Invalid(f"{option}: that is too long ago. Write an age like 90d.") from None


def _moment(option: str, text: str | None, whole_day: bool = False) -> datetime | None:
    """In local time, unless it names a zone. With `whole_day`, a bare date means its end."""
    if text is None:
        return None
    if not re.match(r"\d{4}-", text := text.strip()) and re.match(r"[\d.]", text):
        return _ago(option, text)
    try:
        days = timedelta(days=whole_day and len(text) == len("2025-01-31"))
        return (datetime.fromisoformat(text) + days).astimezone(UTC)
    except (ValueError, OverflowError):
        raise Invalid(
            f'{option}: "{text[:80]}" is no time. Write 2025-01-31, "2025-01-31 14:00" or 7d.'
        ) from None
