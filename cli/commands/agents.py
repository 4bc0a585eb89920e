"""`vet` and `agent …`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from remit.cli.commands import hosted
from remit.cli.options import Json, group, library, registered_agents
from remit.cli.text import one_line, say, say_fields, say_json, say_table, shortened, tell, visible
from remit.policies.problems import Invalid, Problem

if TYPE_CHECKING:
    from remit.definitions.external import ExternalAgent
    from remit.definitions.lookup import Agent, Library

app = group("List the agents that can be fired here, and register external ones.")
for _command in (
    hosted.add,
    hosted.edit,
    hosted.check,
    hosted.enable,
    hosted.disable,
    hosted.remove,
):
    app.command()(_command)


def vet(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[PATH...]", help="Files or directories.")
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="All that this workspace and your home hold. The default.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Check chains, envelopes, declarations, agents.toml and scripts. Exits 2 on an error."""
    from remit.definitions.vet import vet_all, vet_paths

    shelf = library()
    results = vet_paths(paths or (), shelf) + (vet_all(shelf) if everything or not paths else [])
    if as_json:
        say_json(
            [
                {**r._asdict(), "ok": r.ok, "problems": [p._asdict() for p in r.problems]}
                for r in results
            ]
        )
    elif not results:
        tell("There is no file of remit's to vet here.")
    for result in () if as_json else results:
        lines = [*result.problems, *[f"{result.path}: ok ({result.kind})"] * result.ok]
        say(*map(one_line, lines))
    raise typer.Exit(0 if all(result.ok for result in results) else 2)


@app.command("list")
def list_agents(as_json: Json = False) -> None:
    """List the agents: shipped, yours, the workspace's and the registered ones."""
    shelf = _with_registered()
    own = (_facts(agent) for agent in shelf.agents() if not agent.hosted)
    agents = sorted([*own, *map(_registration, shelf.external.values())], key=lambda a: a["name"])
    if as_json:
        say_json(agents)
    else:
        rows = [
            (
                *(a["name"], a["kind"], a["source"] + ", disabled" * (not a["enabled"])),
                shortened(a["description"], 70),
            )
            for a in agents
        ]
        say_table(("NAME", "KIND", "SOURCE", "DESCRIPTION"), rows, "No agents.")
    warn(shelf.problems())
    for name in sorted(shelf.registered.keys() - shelf.external.keys()):
        tell(one_line(f'the registered agent "{name}" is hidden by {shelf.sources[name].label}.'))


@app.command()
def show(
    name: Annotated[str, typer.Argument(metavar="AGENT|FILE")],
    graph: Annotated[bool, typer.Option("--graph", help="Draw its chain, as Mermaid.")] = False,
    as_json: Json = False,
) -> None:
    """Print an agent's chain and the envelope that it compiles to, or its run config."""
    import json

    from remit.definitions.generated import write_generated
    from remit.definitions.graph import mermaid

    shelf = library() if "/" in name or "." in name else _with_registered()
    if external := shelf.external.get(name):
        if graph:
            raise Invalid(f'"{name}" is an external agent, which has no chain. Leave out --graph.')
        _show_registered(external, as_json)
        return
    agent = shelf.agent(name)
    write_generated(agent, shelf)
    warn(agent.warnings)
    envelopes = {n.name: n for n in (agent.envelope, *agent.task_envelopes.values()) if n}
    if as_json:
        say_json(
            {
                **_facts(agent),
                "chain": agent.document.data,
                "envelope": agent.envelope and json.loads(agent.envelope.text),
                "task_envelopes": {t: json.loads(n.text) for t, n in agent.task_envelopes.items()},
                "mcp_servers": agent.mcp_servers,
                "graph": mermaid(agent.chain),
            }
        )
    elif graph:
        say(visible(mermaid(agent.chain).rstrip()))
    else:
        say_fields((_facts(agent) | {"enabled": None}).items())
        say("", "chain:", _indented(agent.document.data))
        for named in envelopes.values():
            say("", one_line(f"envelope {named.name}:"), _indented(json.loads(named.text)))
        for server in agent.mcp_servers:
            say("", "MCP server:", _indented(server.model_dump(exclude_defaults=True)))


def warn(problems: Iterable[Problem]) -> None:
    for problem in problems:
        tell(one_line(problem))


def _facts(agent: "Agent") -> dict[str, Any]:
    return agent.model_dump(include={"name", "kind", "source", "description"}) | {"enabled": True}


def _with_registered() -> "Library":
    from remit.definitions.lookup import Library

    plain = library()
    return Library(plain.home, plain.workspace, registered_agents())


def _registration(external: "ExternalAgent") -> dict[str, Any]:
    from remit.definitions.external import Hosted
    from remit.definitions.lookup import Agent

    agent = Agent.hosting(Hosted(name=external.name, config=external.config))
    return _facts(agent) | {"enabled": external.enabled, "profile": external.config.profile_name}


def _show_registered(external: "ExternalAgent", as_json: bool) -> None:
    facts, config = _registration(external), external.config
    if as_json:
        say_json({**facts, "config": config})
    else:
        words = {
            "enabled": "yes" if external.enabled else "no",
            "profile": facts["profile"] or "none",
        }
        say_fields((facts | words).items())
        say("", "run config:", _indented(config.model_dump(exclude_defaults=True)))


def _indented(data: Any) -> str:
    import json

    return visible(json.dumps(data, indent=2, ensure_ascii=False))
