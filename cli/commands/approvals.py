"""`approvals …`."""

import json
import os
from typing import TYPE_CHECKING, Annotated

import typer

from remit.cli.options import Json, group, id_argument, with_remit
from remit.cli.text import one_line, quoted, say, say_json, say_table, shortened, tell
from remit.policies.problems import Invalid
from remit.policies.wording import counted

if TYPE_CHECKING:
    from remit.cli.asks import Receipt
    from remit.cli.client import Remit
    from remit.definitions.answers import Ask

app = group("List, read and answer asks.")

AskId = Annotated[str, id_argument("ask")]


@app.command("list")
def list_asks(as_json: Json = False) -> None:
    """List the open asks, oldest first."""
    from remit.cli import asks
    from remit.cli.views import expiry

    async def work(remit: "Remit") -> tuple[asks.Listing, str]:
        team = remit.team
        where = f' in the namespace "{team.namespace}" at {team.temporal_address}' if team else ""
        return await asks.listing(remit), one_line(f"No open asks{where}.")

    (found, unreadable), empty = with_remit(work)
    if unreadable:
        sealed = counted(unreadable, "mission")
        tell(f"{sealed} cannot be read. Set REMIT_CODEC_KEY as the workers have it.")
    if as_json:
        say_json([{**ask.model_dump(mode="json"), "progress": ask.progress} for ask in found])
    else:
        named = any(ask.needs for ask in found)
        rows = [
            (ask.id, ask.kind, expiry(ask), *[ask.progress] * named, shortened(ask.summary, 80))
            for ask in found
        ]
        say_table(("ID", "KIND", "EXPIRES", *["NEEDS"] * named, "SUMMARY"), rows, empty)


@app.command()
def show(ask_id: AskId, as_json: Json = False) -> None:
    """Show all of an ask, and what became of it."""
    from remit.cli import asks
    from remit.cli.views import ask_lines, how_to_answer, when

    ask, resolution = with_remit(lambda remit: asks.find(remit, ask_id))
    if as_json:
        say_json(
            {**ask.model_dump(mode="json"), "progress": ask.progress, "resolution": resolution}
        )
    elif resolution:
        said = f": {resolution.text}" if resolution.text else ""
        ending = one_line(f"{resolution} at {when(resolution.at)}{said}")
        say(*ask_lines(ask, looked_up=True), ending)
    else:
        say(*ask_lines(ask, looked_up=True), how_to_answer(ask))
        if ask.partial and ask.kind != "question":
            tell("From here it can be denied, but it cannot be approved unread.")


@app.command()
def respond(
    ask_id: AskId,
    approve: Annotated[bool, typer.Option("--approve", help="Let the call run, once.")] = False,
    deny: Annotated[bool, typer.Option("--deny", help="Refuse it. The mission goes on.")] = False,
    answer: Annotated[str | None, typer.Option(metavar="TEXT", help="For a question.")] = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="The model reads a denial's.")] = "",
    remember: Annotated[
        bool, typer.Option("--remember", help="Approve calls like it for the rest of the mission.")
    ] = False,
    arguments: Annotated[
        str | None,
        typer.Option("--args", metavar="JSON", help="Approve it with these arguments instead."),
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who answers. Default: user@host.")
    ] = None,
    key: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="The SSH key to sign with, where approvers are named."),
    ] = None,
    as_agent: Annotated[
        bool, typer.Option("--as-agent", help="An agent answers, within the envelope's attention.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Answer an ask. Exits 1, naming the winner, if it was resolved already."""
    if approve + deny + (answer is not None) != 1:
        raise Invalid("say one thing: --approve, --deny or --answer TEXT.")
    if remember + (arguments is not None) > approve:
        raise Invalid("--remember and --args each go with --approve, and not together.")
    from remit.cli import asks
    from remit.cli.client import whoami
    from remit.cli.signing import Signer
    from remit.definitions.answers import Answer
    from remit.policies.documents import Document, parse_json

    edited = None if arguments is None else parse_json(arguments, "--args").data
    if arguments is not None and not isinstance(edited, dict):
        raise Invalid("""--args takes a JSON object, like '{"path": "notes.md"}'.""")
    said = {
        "ask": "",
        "verdict": "approve" if approve else "deny" if deny else None,
        "answer": answer,
        "reason": reason,
        "remember": remember,
        "arguments": edited,
        "by": by or whoami(),
        "actor": "agent" if as_agent else "person",
    }
    given = Document("", "", said).parse(Answer)

    async def work(remit: "Remit") -> tuple["Ask", "Receipt"]:
        ask, resolution = await asks.find(remit, ask_id)

        def announce() -> None:
            if approve:
                tell("You are signing for:", quoted(ask.text))
            if remember and ask.scope:
                tell(one_line(f"and for the rest of the mission: {json.dumps(ask.scope)}"))

        # No passphrase is asked for an answer that comes too late anyway.
        signer = None if resolution else Signer(os.environ, key, announce=announce)
        return ask, await asks.respond(remit, ask, given, signer)

    ask, receipt = with_remit(work)
    if as_json:
        say_json({"ask": ask.id, **receipt._asdict()})
    (say if receipt.won and not as_json else tell)(one_line(receipt.told(ask.id)))
    if ask.needs and "not signed" in receipt.refusal:
        tell("No approver's key is in ssh-agent or ~/.ssh. Name yours with --key FILE.")
    if not receipt.won:
        raise typer.Exit(1 if receipt.resolution or receipt.refusal else 5)


@app.command()
def statement(
    ask_id: AskId,
    deny: Annotated[bool, typer.Option("--deny", help="For a denial.")] = False,
) -> None:
    """Print what an approver signs, for signing by hand. The ask goes to stderr."""
    from remit.cli import asks
    from remit.cli.views import ask_lines
    from remit.definitions import quorum
    from remit.definitions.answers import Answer

    ask, resolution = with_remit(lambda remit: asks.find(remit, ask_id))
    if resolution or not ask.needs:
        raise Invalid(f"ask {ask.id} takes no signature. See `remit approvals show {ask.id}`.")
    answer = Answer(ask=ask.id, verdict="deny" if deny else "approve")
    asks.check(ask, answer)
    tell(*ask_lines(ask, looked_up=True))
    print(quorum.statement(ask, answer).text, end="", flush=True)
