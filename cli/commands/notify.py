"""`notify …`."""

import os
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from remit.cli.commands.events import Limit, note_more
from remit.cli.commands.registries import Name, checked_name
from remit.cli.options import Json, group, with_remit
from remit.cli.text import one_line, say, say_json, say_table, tell
from remit.policies.problems import Invalid, suggest
from remit.worker.stack.home import Home

if TYPE_CHECKING:
    from remit.cli.client import Remit
    from remit.definitions.hooks import Hook
    from remit.store.hooks import Delivery

app = group("Be told of asks and endings, by webhook or in Slack.")

_TEST_S = 60


@app.command()
def add(
    name: Name,
    url: Annotated[str, typer.Option(metavar="U", help="Where to post.")] = "",
    url_env: Annotated[
        str, typer.Option(metavar="V", help="The variable that holds a secret URL.")
    ] = "",
    secret_env: Annotated[
        str, typer.Option(metavar="V", help="The variable that holds the signing secret.")
    ] = "",
    form: Annotated[Literal["webhook", "slack"], typer.Option("--format")] = "webhook",
    on: Annotated[
        list[str] | None,
        typer.Option(metavar="TOPIC", help="Such as ask.opened. Repeatable. Default: all."),
    ] = None,
    inbox_url: Annotated[
        str,
        typer.Option(
            metavar="U",
            envvar="REMIT_INBOX_URL",
            help="The base of its links. Default: the setting inbox-url, else the local inbox.",
        ),
    ] = "",
) -> None:
    """Add a hook. Its secrets are named, and never stored."""
    from remit.cli.commands.web import USUAL_PORT
    from remit.definitions.config import read_config
    from remit.definitions.hooks import TOPICS, Hook, check_hook
    from remit.store.hooks import Hooks

    wanted = [topic.strip() for given in on or TOPICS for topic in given.split(",")]
    if unknown := [topic for topic in wanted if topic not in TOPICS]:
        raise Invalid(f'--on: unknown topic "{unknown[0][:80]}".{suggest(unknown[0], TOPICS)}')
    inbox = inbox_url or read_config(Home.from_environment().path).inbox_url
    hook = Hook(
        name=checked_name(name),
        format=form,
        url=url.strip(),
        url_env=url_env,
        secret_env=secret_env,
        topics=tuple(topic for topic in TOPICS if topic in wanted),
        inbox=inbox.strip().rstrip("/") or f"http://127.0.0.1:{USUAL_PORT}",
    )
    check_hook(hook)

    async def work(remit: "Remit") -> bool:
        hooks = Hooks(remit.database)
        remit.hold_keys(hook.variables)
        if not await hooks.add(hook) and hook not in await hooks.all():
            raise Invalid(f'"{name}" is taken. Run `remit notify remove {name}` first.')
        return remit.team is not None

    in_team = with_remit(work)
    say(f"added {name}")
    for variable in hook.variables:
        if in_team:
            tell(f"Notifications need a worker that was started with --hook-key {variable}.")
        elif not os.environ.get(variable):
            tell(f"{variable} is not set here. Notifications wait until the worker has it.")


@app.command("list")
def list_hooks(as_json: Json = False) -> None:
    """List the hooks, with what is pending and what has failed."""
    from remit.definitions.hooks import TOPICS
    from remit.store.hooks import Hooks

    async def work(remit: "Remit") -> list[dict[str, Any]]:
        hooks = Hooks(remit.database)
        unsent = await hooks.unsent()
        return [
            {
                **hook.model_dump(),
                "pending": unsent.get((hook.name, "pending"), 0),
                "failed": unsent.get((hook.name, "failed"), 0),
            }
            for hook in await hooks.all()
        ]

    found = with_remit(work)
    if as_json:
        say_json(found)
        return
    rows = [
        (
            hook["name"],
            hook["format"],
            hook["url"] or f"${hook['url_env']}",
            "all" if hook["topics"] == TOPICS else ",".join(hook["topics"]),
            hook["pending"],
            hook["failed"],
        )
        for hook in found
    ]
    say_table(("NAME", "FORMAT", "TO", "ON", "PENDING", "FAILED"), rows, "No hooks.")
    if any(hook["pending"] or hook["failed"] for hook in found):
        tell("`remit notify log` says why.")


@app.command()
def log(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None,
    status: Annotated[Literal["pending", "delivered", "failed"] | None, typer.Option()] = None,
    limit: Limit = 100,
    as_json: Json = False,
) -> None:
    """List notifications, newest first, each with the reason why it was not taken."""
    from remit.cli.views import when
    from remit.store.hooks import Hooks

    async def work(remit: "Remit") -> list["Delivery"]:
        if name is not None:
            await _find(remit, name)
        return await Hooks(remit.database).latest(limit + 1, name, status)

    found = with_remit(work)
    if as_json:
        say_json(found[:limit])
    else:
        rows = [
            (when(d.at), d.name, d.topic, d.mission or "", d.status, d.attempts, d.error)
            for d in found[:limit]
        ]
        header = ("TIME", "HOOK", "TOPIC", "MISSION", "STATUS", "ATTEMPTS", "ERROR")
        say_table(header, rows, "No notifications.")
    note_more(len(found), limit)


@app.command("test")
def send_test(name: Name, as_json: Json = False) -> None:
    """Have a worker send one notification. Exits 1 unless it is taken."""
    import asyncio
    import time

    from remit.store.hooks import Hooks

    async def work(remit: "Remit") -> "Delivery":
        await _find(remit, name)
        hooks, deadline = Hooks(remit.database), time.monotonic() + _TEST_S
        number = await hooks.send_test(name)
        while delivery := await hooks.delivery(number):
            if delivery.status != "pending" or time.monotonic() > deadline:
                return delivery
            await asyncio.sleep(0.05)
        raise Invalid(f'"{name}" was removed meanwhile.')

    delivery = with_remit(work)
    if as_json:
        say_json(delivery)
    elif delivery.status == "pending":
        say(f"pending: no worker has sent it in {_TEST_S}s. See `remit status`.")
    else:
        say(one_line(f"{delivery.status}: {delivery.error}".removesuffix(": ")))
    raise typer.Exit(int(delivery.status != "delivered"))


@app.command()
def remove(name: Name) -> None:
    """Remove a hook, and all that is still on its way to it."""
    from remit.store.hooks import Hooks

    async def work(remit: "Remit") -> None:
        await Hooks(remit.database).remove((await _find(remit, name)).name)

    with_remit(work)
    say(f"removed {name}")


async def _find(remit: "Remit", name: str) -> "Hook":
    from remit.store.hooks import Hooks

    known = {hook.name: hook for hook in await Hooks(remit.database).all()}
    if name not in known:
        hint = suggest(name, known) or " See `remit notify list`."
        raise Invalid(f'there is no hook "{name[:80]}".{hint}')
    return known[name]
