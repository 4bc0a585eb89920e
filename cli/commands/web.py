"""`web`, and the logins that open it."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from remit.cli.options import Json, group, with_remit
from remit.cli.text import one_line, say, say_json, say_table, tell
from remit.policies.problems import Invalid
from remit.worker.stack.home import Home

if TYPE_CHECKING:
    from remit.cli.client import Remit
    from remit.cli.web.site import Site
    from remit.store.logins import Logins

USUAL_PORT = 8377

app = typer.Typer(rich_markup_mode=None)
token_app = group("Give a person a token for the inbox, or take it away.")
app.add_typer(token_app, name="token")


def _name(typed: str) -> str:
    name = typed.strip()
    if not (0 < len(name) <= 100 and name.isprintable()):
        raise Invalid("a person's name takes 1 to 100 printable characters.")
    return name


Port = Annotated[int, typer.Option(min=0, max=65535, metavar="N")]
Url = Annotated[
    str | None,
    typer.Option(
        "--url",
        metavar="URL",
        envvar="REMIT_INBOX_URL",
        help="The address that people open. Default: the setting inbox-url, else loopback.",
    ),
]
Person = Annotated[
    str, typer.Argument(metavar="NAME", help="As it is to stand on answers.", callback=_name)
]


@app.callback(invoke_without_command=True)
def web(
    context: typer.Context,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="To listen on.")] = "127.0.0.1",
    port: Port = USUAL_PORT,
    url: Url = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print its address and a one-time link as JSON.")
    ] = False,
) -> None:
    """Serve the inbox: asks, missions and reviews, for a browser or a phone."""
    if context.invoked_subcommand:
        return
    from remit.cli.web.server import listen, serve

    listener = listen(host, port)
    port = listener.getsockname()[1]
    site = _site(url, port, host)

    async def work(remit: "Remit") -> None:
        # Anywhere but at a terminal, what is printed ends up in a log.
        link = await _link(remit, site) if as_json or sys.stdout.isatty() else None

        def ready() -> None:
            tell(f"The inbox is at {site.url}")
            if site.in_the_clear:
                tell("That is plain HTTP: its network can read logins. Put a TLS proxy in front.")
            if as_json:
                say_json({"url": site.url, "port": port, "link": link}, indent=None)
            elif link:
                say(f"Sign in with this link, which is good once and for ten minutes:\n{link}")
            else:
                tell(f"`remit web link --url {site.url}` prints a link that signs you in.")

        await serve(remit, site, listener, ready)

    with_remit(work)


@app.command()
def link(port: Port = USUAL_PORT, url: Url = None, as_json: Json = False) -> None:
    """Print a link that signs you in. It is good once, and for ten minutes."""
    site = _site(url, port)
    made = with_remit(lambda remit: _link(remit, site))
    say_json({"url": site.url, "link": made}) if as_json else say(made)


@token_app.command()
def add(name: Person, as_json: Json = False) -> None:
    """Make a person's token, and print it. Only its hash is kept."""
    if not (token := with_remit(lambda remit: _logins(remit).add_token(name))):
        raise Invalid(f'"{name}" has a token. To replace it, run `remit web token revoke` first.')
    say_json({"person": name, "token": token}) if as_json else say(token)


@token_app.command("list")
def list_tokens(as_json: Json = False) -> None:
    """List the people who have a token."""
    from remit.cli.views import when

    tokens = with_remit(lambda remit: _logins(remit).tokens())
    if as_json:
        say_json(tokens)
    else:
        rows = [(t.person, when(t.made_at), when(t.used_at), t.sessions) for t in tokens]
        say_table(("NAME", "MADE", "LAST SIGN-IN", "SESSIONS"), rows, "No tokens.")


@token_app.command()
def revoke(name: Person, as_json: Json = False) -> None:
    """End a person's token, links and sessions at once."""
    if not with_remit(lambda remit: _logins(remit).revoke(name)):
        raise Invalid(f'"{name}" has no token or session. See `remit web token list`.')
    say_json({"revoked": name}) if as_json else say(one_line(f"{name} is signed out for good"))


def _site(url: str | None, port: int, host: str = "") -> "Site":
    from remit.cli.web.site import Site
    from remit.definitions.config import read_config

    name = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    own = f"http://[{name}]:{port}" if ":" in name else f"http://{name}:{port}"
    return Site.at(url or read_config(Home.from_environment().path).inbox_url or own)


def _logins(remit: "Remit") -> "Logins":
    from remit.store.logins import Logins

    return Logins(remit.database)


async def _link(remit: "Remit", site: "Site") -> str:
    from remit.cli.client import whoami

    return site.link(await _logins(remit).add_link(whoami()))
