"""`agent add|edit|check|enable|disable|remove`: the registry of external agents."""

import os
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from remit.cli.commands.registries import Name, add_entry, checked_name
from remit.cli.options import (
    Json,
    Policy,
    Timeout,
    library,
    read_file_or_stdin,
    registered_agents,
    seconds,
    with_remit,
)
from remit.cli.text import one_line, say, tell
from remit.policies.problems import Invalid, suggest

if TYPE_CHECKING:
    from remit.definitions.external import ExternalAgent, RunConfig


def _many(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


def add(
    name: Name,
    argv: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="It speaks ACP on stdio.")
    ],
    env: Annotated[
        list[str] | None, _many("V[=TEXT]", "A variable to pass by name, or a setting to store.")
    ] = None,
    mcp: Annotated[list[str] | None, _many("NAME", "A registered MCP server that it gets.")] = None,
    login_path: Annotated[list[str] | None, _many("PATH", "Where it keeps its login.")] = None,
    model_host: Annotated[list[str] | None, _many("H", "Where its model is.")] = None,
    profile: Annotated[
        str, typer.Option(metavar="P", help="Which agent it is, if the command does not show.")
    ] = "",
) -> None:
    """Register an external agent. Nothing is installed, and no credential is stored."""
    from remit.definitions.drivers import DRIVERS
    from remit.definitions.external import ExternalAgent, RunConfig
    from remit.definitions.places import Tier
    from remit.policies.documents import Document

    source = library().sources.get(checked_name(name))
    if name in DRIVERS or (source and source.tier != Tier.WORKSPACE):
        owner = source.path if source and source.tier == Tier.HOME else "an agent of remit's own"
        raise Invalid(f'the name "{name}" belongs to {owner}. Choose another.')
    pairs = [word.partition("=") for word in env or ()]
    home = os.path.expanduser("~/")  # the shell has expanded it
    given = {
        "transport": "stdio",
        "command": argv[0],
        "args": argv[1:],
        "env": {variable: text for variable, equals, text in pairs if equals},
        "pass_env": [variable for variable, equals, _ in pairs if not equals],
        "mcp_servers": mcp,
        "login_paths": [path.removeprefix(home) for path in login_path or ()],
        "model_hosts": model_host,
        "profile": profile,
    }
    agent = ExternalAgent(name=name, config=Document("", "", given).parse(RunConfig))
    with_remit(lambda remit: add_entry(remit.external_agents, agent, "agent"))
    if source:
        tell(one_line(f"It takes the place of {source.path}."))
    _advise(agent.config)
    tell(f"Its profile is {agent.config.profile_name or 'none'}. Try `remit agent check {name}`.")


def edit(
    name: Name,
    config_file: Annotated[
        str | None, typer.Option(metavar="F|-", help="The new run config. Default: open $EDITOR.")
    ] = None,
) -> None:
    """Change an external agent's run config. Missions that were fired with it keep the old one."""
    from remit.cli.editing import edited
    from remit.definitions.external import RunConfig
    from remit.policies.documents import MAX_FILE_BYTES, parse_json

    agent = _find(name)

    def store(text: str, source: str) -> None:
        config = parse_json(text, source).parse(RunConfig)
        _change(agent, "unchanged" if config == agent.config else "updated", config=config)
        _advise(config)

    if config_file is None:
        edited(agent.config.model_dump_json(indent=2) + "\n", f"{name}.json", store)
    else:
        store(*read_file_or_stdin(config_file, MAX_FILE_BYTES))


def enable(name: Name) -> None:
    """Let an external agent be fired again."""
    _change(_find(name), "enabled", enabled=True)


def disable(name: Name) -> None:
    """Keep an external agent from being fired. Its open missions go on."""
    _change(_find(name), "disabled", enabled=False)


def remove(name: Name) -> None:
    """Forget an external agent. Missions that were fired with it keep it."""
    _find(name)
    with_remit(lambda remit: remit.external_agents.remove(name))
    say(f"removed {name}")


def check(
    name: Name,
    prompt: Annotated[str | None, typer.Argument(metavar="[PROMPT]")] = None,
    timeout: Timeout = None,
    verbose: Annotated[bool, typer.Option("--verbose", help="List its slash commands.")] = False,
    policy: Policy = None,
    as_json: Json = False,
) -> None:
    """Start an external agent in the sandbox, and send it one prompt. It is permitted nothing."""
    import asyncio

    from remit.cli.agent_check import check as converse
    from remit.cli.trial import trial

    limit, agent = seconds(timeout), _find(name)
    servers = with_remit(lambda remit: remit.mcp_servers.all())

    async def run() -> int:
        async with trial(agent, servers, policy) as parts:
            return await converse(*parts, prompt, limit, verbose, as_json, agent.enabled)

    raise typer.Exit(asyncio.run(run()))


def _find(name: str) -> "ExternalAgent":
    from remit.definitions.drivers import DRIVERS

    if name in DRIVERS:
        raise Invalid(
            f"{name} is a built-in headless driver, which only a write run starts. `remit config "
            f"set headless-drivers {name}` switches it on, and `remit write run {name} --task "
            "TEXT` tries it."
        )
    agents = {agent.name: agent for agent in registered_agents()}
    if name in agents:
        return agents[name]
    if source := library().sources.get(name):
        raise Invalid(f'"{name}" is no external agent. It is defined by {source.path}.')
    hint = suggest(name, agents) or " Run `remit agent add NAME -- COMMAND...`."
    raise Invalid(f'"{name[:80]}" is not registered.{hint}')


def _change(agent: "ExternalAgent", verb: str, **changes: Any) -> None:
    new = agent.model_copy(update=changes)
    if not with_remit(lambda remit: remit.external_agents.replace(agent, new)):
        raise Invalid(f'"{agent.name}" was changed or removed meanwhile. Try again.')
    say(f"{verb} {agent.name}")


def _advise(config: "RunConfig") -> None:
    """What would stop a launch today, and may yet be put right."""
    notes = []
    if config.transport == "endpoint":
        notes.append("An endpoint is stored, but cannot be fired or checked.")
    elif not shutil.which(config.command):
        notes.append(f"{config.command} is no program here yet.")
    if local := [w for w in config.argv if w[:1] != "/" and "." in w and Path(w[:200]).is_file()]:
        notes.append(f"{local[0]} is looked for in each workspace. Its whole path works anywhere.")
    if config.mcp_servers:
        known = {server.name for server in with_remit(lambda remit: remit.mcp_servers.all())}
        unknown = (name for name in config.mcp_servers if name not in known)
        notes += [f'It cannot start until `remit mcp add` registers "{n}".' for n in unknown]
    for note in notes:
        tell(one_line(note))
