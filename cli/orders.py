"""Reads and vets all that a mission is to be fired with, before anything is started."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from remit.cli.options import read_file_or_stdin, require_utf8
from remit.definitions.config import Config, read_config
from remit.definitions.envelopes import SHIPPED
from remit.definitions.external import ExternalAgent
from remit.definitions.generated import write_generated
from remit.definitions.inputs import MAX_INPUT_BYTES, InputType, parse_input
from remit.definitions.lookup import Agent, Library, NamedEnvelope
from remit.definitions.repos import Repo
from remit.definitions.servers import Backend
from remit.definitions.vet_chain import check_variables
from remit.definitions.writes import WriteRun
from remit.policies.containment import under
from remit.policies.documents import parse_json
from remit.policies.problems import Invalid, Problem, refuse, suggest
from remit.worker.stack.home import Home

DEFAULT_AGENT = "default"


@dataclass(frozen=True)
class Options:
    """As given on the command line."""

    target: str | None
    intent: str | None
    policy: str | None = None
    auto: bool = False
    input: str | None = None
    input_type: InputType | None = None
    variables: Sequence[str] = ()
    workspace: Path | None = None
    backend: str | None = None
    model: str | None = None
    pool: str | None = None
    idempotency_key: str | None = None


@dataclass(frozen=True)
class Order:
    options: Options
    library: Library
    agent: Agent
    envelope: NamedEnvelope | None
    intent: str
    input: Any
    """Text, JSON data or a conversation."""
    variables: Mapping[str, str]
    workspace: str
    config: Config
    warnings: Sequence[Problem]
    bounds: Sequence[NamedEnvelope] = ()
    """More envelopes to stack."""
    writes: WriteRun | None = None
    repo: Repo | None = None


def read_order(home: Home, options: Options, registered: Sequence[ExternalAgent] = ()) -> Order:
    workspace = resolve_workspace(home, options.workspace)
    library = Library(home.path, workspace, registered)
    target, intent = options.target, options.intent
    if intent is None and target and not _names_an_agent(library, target):
        target, intent = None, target
    agent = library.agent(target or DEFAULT_AGENT)
    if agent.hosted and (pinned := agent.hosted.config.cwd):
        library = Library(home.path, resolve_workspace(home, Path(pinned)), registered)
    order = order_for(agent, library, options, intent or "")
    if agent.is_agent and not (
        order.input.strip() if isinstance(order.input, str) else order.input
    ):
        raise Invalid(f'agent "{agent.name}" needs an intent. Say what it should do, in quotes.')
    return order


def order_for(agent: Agent, library: Library, options: Options, intent: str) -> Order:
    config = read_config(library.home)
    check_agent(agent, config)
    envelope = _envelope(library, config, options)
    doubts = vetted(library, envelope)
    value = _input(options, intent)
    variables = dict(map(_variable, options.variables))
    hosts = host_variables("model", "backend", "")
    check_variables(agent.document, agent.chain, {**hosts, **variables})
    write_generated(agent, library)
    return Order(
        options,
        library,
        agent,
        envelope,
        intent or (f"(input from {options.input})" if options.input else ""),
        value,
        variables,
        str(library.workspace),
        config,
        (*agent.warnings, *doubts),
    )


def host_variables(model: str, provider: str, alt_model: str) -> dict[str, str]:
    return {
        "model": model,
        "provider": provider,
        "default_model": model,
        "default_provider": provider,
        "alt_model": alt_model or model,
        "alt_provider": provider,
        "think": "",
        "max_tokens": "",
    }


def choose_backend(known: Sequence[Backend], wanted: str, sole: bool) -> Backend:
    """`sole`: with none named, there must be just one to choose from."""
    names = {backend.name: backend for backend in known}
    if not known:
        raise Invalid(
            "no model is set up. Export ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY, "
            "or run `remit backend add`."
        )
    if wanted and wanted not in names:
        raise Invalid(f'there is no backend "{wanted}".{suggest(wanted, names)}')
    if not wanted and sole and len(known) > 1:
        raise Invalid(
            f"there are several backends ({', '.join(names)}). "
            "Pass --backend NAME, or run `remit config set default-backend NAME`."
        )
    return names[wanted] if wanted else known[0]


def check_agent(agent: Agent, config: Config) -> None:
    """A checked-out branch must not get to name one of your tokens and where to send it."""
    lent = config.workspace_variables.replace(",", " ").split()
    for server in (server for server in agent.mcp_servers if server.from_workspace):
        if wanted := [name for name in server.variables if name not in lent]:
            raise Invalid(
                f"{agent.source}: this agent would give ${wanted[0]} to "
                f"{server.url or ' '.join(server.argv)}. If you trust it, run "
                f"`remit config set workspace-variables {','.join([*lent, *wanted])}`."
            )


def resolve_workspace(home: Home, given: Path | None) -> Path:
    workspace = (given or Path()).resolve()
    if not workspace.is_dir():
        raise Invalid(f"{given}: no such directory. Pass an existing one as --workspace.")
    require_utf8(str(workspace), os.environ.get("PATH", ""))
    if workspace == home.path or under(str(workspace), str(home.state)):
        raise Invalid(f"{workspace} holds remit's own state. Fire from another directory.")
    return workspace


def _names_an_agent(library: Library, word: str) -> bool:
    """A lone word that is a path, or nearly an agent's name, is no intent to spend money on."""
    if len(word.split()) != 1:
        return word.lower().endswith((".json", ".md")) and os.path.exists(word)
    is_path = word.lower().endswith((".json", ".md")) or word.startswith(("/", "./", "../"))
    return is_path or bool(get_close_matches(word[:100], library.names, cutoff=0.8))


def _envelope(library: Library, config: Config, options: Options) -> NamedEnvelope | None:
    if not options.auto:
        return library.envelope(config.envelope(options.policy))
    if options.policy is not None:
        raise Invalid("--auto runs with no envelope. Leave out either it or --policy.")
    return None


def vetted(library: Library, named: NamedEnvelope | None) -> Sequence[Problem]:
    """Its warnings. Raises `Invalid`."""
    refuse(problems := _vet(library, named))
    return problems


def _vet(library: Library, named: NamedEnvelope | None) -> Sequence[Problem]:
    """A deny on `git*` loads, and would then match nothing."""
    if named is None or named.source == SHIPPED:
        return ()
    if named.source.endswith(".toml"):
        from remit.definitions.vet import vet_paths

        return vet_paths([Path(named.source)], library)[0].problems
    from remit.policies.vet import vet_envelope

    return vet_envelope(parse_json(named.text, named.source))


def _input(options: Options, intent: str) -> Any:
    if options.input is None:
        return parse_input(intent, "the intent", options.input_type or "text")
    text, source = read_file_or_stdin(options.input, MAX_INPUT_BYTES)
    is_json = source.lower().endswith(".json") and not intent
    kind = options.input_type or ("json" if is_json else "text")
    if intent and kind != "text":
        raise Invalid(f"an intent cannot be joined to a {kind} input. Pass one of them.")
    return f"{intent}\n\n{text}" if intent else parse_input(text, source, kind)


def _variable(pair: str) -> tuple[str, str]:
    name, equals, value = pair.partition("=")
    if not (name.strip() and equals):
        raise Invalid(f'--var "{pair[:80]}" is not NAME=VALUE. Write it like --var topic=tests.')
    return name.strip().replace("-", "_"), value
