"""`backend …` and `mcp …`."""

import os
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from remit.cli.options import Json, group, with_remit
from remit.cli.text import one_line, say, say_json, say_table, tell
from remit.policies.problems import Invalid, suggest
from remit.worker.stack.home import Home

if TYPE_CHECKING:
    from remit.store.registry import R, Registry

backend_app = group("Register model backends.")
mcp_app = group("Register MCP servers. Each is a toolset under its own name.")

Name = Annotated[str, typer.Argument(metavar="NAME")]


@backend_app.command("add")
def add_backend(
    name: Name,
    kind: Annotated[
        Literal[
            "openai",
            "anthropic",
            "gemini",
            "bedrock",
            "vertex-google",
            "ollama",
            "vllm",
            "scripted",
        ],
        typer.Option("--type"),
    ],
    url: Annotated[str, typer.Option(metavar="U", help="The server's address.")] = "",
    api_key_env: Annotated[
        str, typer.Option(metavar="V", help="The variable that holds the key.")
    ] = "",
    script: Annotated[Path | None, typer.Option(metavar="F", help="A dialog to replay.")] = None,
    model: Annotated[str, typer.Option(metavar="M", help="Its default model.")] = "",
) -> None:
    """Register a backend. Its key is named, and never stored."""
    from remit.definitions.backends import check_backend
    from remit.definitions.script import MAX_SCRIPT_BYTES, parse_script
    from remit.definitions.servers import Backend
    from remit.policies.documents import read_json

    path = str(script.absolute()) if script else ""
    backend = Backend(
        name=checked_name(name),
        type=kind,
        url=url,
        api_key_env=api_key_env,
        script=path,
        model=model,
    )
    check_backend(backend)
    if script:
        parse_script(read_json(script, MAX_SCRIPT_BYTES))
    with_remit(lambda remit: add_entry(remit.backends, backend, "backend"))


@backend_app.command("list")
def list_backends(as_json: Json = False) -> None:
    """List the backends."""
    from remit.definitions.backends import default_model, usual_backends
    from remit.definitions.config import read_config

    registered = with_remit(lambda remit: remit.backends.all())
    known = registered or usual_backends(os.environ)
    default = read_config(Home.from_environment().path).default_backend
    default = default or (known[0].name if known and len(registered) < 2 else "")
    if as_json:
        say_json([{**b.model_dump(), "default": b.name == default} for b in known])
        return
    rows = [
        (
            b.name + " *" * (b.name == default),
            b.type,
            default_model(b),
            b.url or b.script,
            b.api_key_env,
        )
        for b in known
    ]
    say_table(("NAME", "TYPE", "MODEL", "WHERE", "KEY"), rows, "No backends.")
    if known and not registered:
        tell("None is registered. These come from the keys in your environment.")


@backend_app.command("remove")
def remove_backend(name: Name) -> None:
    """Forget a backend. Missions that were fired with it keep it."""
    from remit.definitions.config import read_config, write_config

    with_remit(lambda remit: _remove(remit.backends, name, "backend"))
    home = Home.from_environment().path
    if read_config(home).default_backend == name:
        write_config(home, {"default-backend": ""})


@mcp_app.command("add")
def add_server(
    name: Name,
    argv: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="For a stdio server.")
    ] = None,
    url: Annotated[str, typer.Option(metavar="U", help="For an HTTP or SSE server.")] = "",
    transport: Annotated[Literal["stdio", "http", "sse"] | None, typer.Option()] = None,
    env: Annotated[
        list[str] | None, typer.Option(metavar="V", help="A variable to pass to a stdio server.")
    ] = None,
    host: Annotated[
        list[str] | None,
        typer.Option(metavar="H", help="A host it may reach, or none. Default: any public one."),
    ] = None,
    read: Annotated[
        list[Path] | None, typer.Option(metavar="PATH", help="A path it may read.", exists=True)
    ] = None,
    bearer_env: Annotated[
        str, typer.Option(metavar="V", help="The variable that holds a bearer token.")
    ] = "",
    header_env: Annotated[
        list[str] | None, typer.Option(metavar="HEADER=V", help="A header, from a variable.")
    ] = None,
) -> None:
    """Register an MCP server. A stdio server runs in the sandbox."""
    from remit.definitions.servers import McpServer
    from remit.definitions.vet_server import check_server

    # It will run in another directory, so a file that is named here gets its whole path.
    words = [
        os.path.abspath(word) if ("/" in word or "." in word) and os.path.isfile(word) else word
        for word in argv or ()
    ]
    server = McpServer(
        name=checked_name(name),
        transport=transport or ("http" if url else "stdio"),
        argv=tuple(words),
        url=url,
        env=tuple(env or ()),
        header_env={pair.partition("=")[0]: pair.partition("=")[2] for pair in header_env or ()},
        bearer_env=bearer_env,
        hosts=tuple(h for h in host or ["*"] if h != "none"),
        reads=tuple(str(path.resolve()) for path in read or ()),
    )
    check_server(server)
    with_remit(lambda remit: add_entry(remit.mcp_servers, server, "mcp"))


@mcp_app.command("list")
def list_servers(as_json: Json = False) -> None:
    """List the MCP servers."""
    servers = with_remit(lambda remit: remit.mcp_servers.all())
    if as_json:
        say_json(servers)
    else:
        rows = [(s.name, s.transport, s.url or shlex.join(s.argv)) for s in servers]
        say_table(("NAME", "TRANSPORT", "WHERE"), rows, "No MCP servers.")


@mcp_app.command("remove")
def remove_server(name: Name) -> None:
    """Forget an MCP server. Missions that were fired with it keep it."""
    with_remit(lambda remit: _remove(remit.mcp_servers, name, "mcp"))


def checked_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
        raise Invalid(f'"{name[:80]}" cannot be a name. Use up to 64 letters, digits, - and _.')
    return name


async def add_entry(registry: "Registry[R]", entry: "R", command: str) -> None:
    if not await registry.add(entry) and entry not in await registry.all():
        raise Invalid(f'"{entry.name}" is taken. Run `remit {command} remove {entry.name}` first.')
    say(f"added {entry.name}")


async def _remove(registry: "Registry[R]", name: str, command: str) -> None:
    names = [entry.name for entry in await registry.all()]
    if name not in names:
        hint = suggest(name, names) or f" See `remit {command} list`."
        raise Invalid(f'"{name[:80]}" is not registered.{hint}')
    await registry.remove(name)
    say(one_line(f"removed {name}"))
