"""`vet` and `agent …`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from remit.cli.options import Json, group, library
from remit.cli.text import one_line, say, say_fields, say_json, say_table, shortened, tell, visible
from remit.policies.problems import Problem

if TYPE_CHECKING:
    from remit.definitions.lookup import Agent

app = group("List and read the agents that can be fired here.")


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
    """List the agents: chains and declarations, shipped, yours and the workspace's."""
    shelf = library()
    agents = shelf.agents()
    if as_json:
        say_json([_facts(agent) for agent in agents])
    else:
        rows = [(a.name, a.kind, a.source, shortened(a.description, 70)) for a in agents]
        say_table(("NAME", "KIND", "SOURCE", "DESCRIPTION"), rows, "No agents.")
    warn(shelf.problems())


@app.command()
def show(
    name: Annotated[str, typer.Argument(metavar="AGENT|FILE")],
    graph: Annotated[bool, typer.Option("--graph", help="Draw its chain, as Mermaid.")] = False,
    as_json: Json = False,
) -> None:
    """Print an agent's chain and, if it is declared, the envelope that it compiles to."""
    import json

    from remit.definitions.generated import write_generated
    from remit.definitions.graph import mermaid

    shelf = library()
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
        say_fields(_facts(agent).items())
        say("", "chain:", _indented(agent.document.data))
        for named in envelopes.values():
            say("", one_line(f"envelope {named.name}:"), _indented(json.loads(named.text)))
        for server in agent.mcp_servers:
            say("", "MCP server:", _indented(server.model_dump(exclude_defaults=True)))


def warn(problems: Iterable[Problem]) -> None:
    for problem in problems:
        tell(one_line(problem))


def _facts(agent: "Agent") -> dict[str, Any]:
    return agent.model_dump(include={"name", "kind", "source", "description"})


def _indented(data: Any) -> str:
    import json

    return visible(json.dumps(data, indent=2, ensure_ascii=False))
