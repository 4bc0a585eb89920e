"""The fields of a Markdown agent."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field
from pydantic.alias_generators import to_camel

from remit.definitions.declared.front_matter import read_front
from remit.definitions.declared.keys import plain, settle_keys
from remit.definitions.declared.markdown import read_markdown, slug
from remit.definitions.declared.mcp import ServerFields
from remit.definitions.knobs import parse_think
from remit.policies.documents import Authored, Document
from remit.policies.problems import Invalid, Problem

_ITEM = re.compile(r"(?>(?:\([^()]*+\)|[^,\n])+)")


def _name(text: str) -> str:
    name = slug(text)
    if not re.fullmatch(r"\w[\w.-]{0,63}", name) or name.endswith((".json", ".md")):
        raise ValueError("write a name of up to 64 letters, digits, - and _")
    if name == "agent-planner":
        raise ValueError(f'"{name}" is reserved. Choose another name')
    return name


def _stated(text: str) -> str:
    if not text.strip():
        raise ValueError("it is blank. Fill it in")
    return text.strip()


def _names(value: Any) -> Any:
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise ValueError("write a list of names, like Read, Grep")
    names = [name.strip() for item in items for name in _ITEM.findall(item) if name.strip()]
    if items and not names:
        raise ValueError('it is blank. List the names, or write "*" for all or [] for none')
    return names


def _servers(value: Any) -> Any:
    """A list grants registered servers, a map defines its own, and a list may hold maps."""
    servers: dict[str, Any] = {}
    for item in value if isinstance(value, list) else [value]:
        servers |= item if isinstance(item, dict) else dict.fromkeys(_names(item))
    return servers


def _mode(text: str) -> str:
    if plain(text) == "bypasspermissions":
        raise ValueError("bypassPermissions is refused. Use acceptEdits, or write an envelope")
    return text


def _effort(text: str) -> str:
    return "xhigh" if text.strip().lower() == "max" else parse_think(text)


Names = Annotated[tuple[str, ...], BeforeValidator(_names, json_schema_input_type=str | list[str])]
Stated = Annotated[str, AfterValidator(_stated)]
_Servers = dict[str, ServerFields | None]


class Fields(Authored):
    """The front matter of an agent."""

    model_config = ConfigDict(alias_generator=to_camel, extra="ignore")

    name: Annotated[str, AfterValidator(_name)]
    description: Stated
    tools: Names | None = None
    disallowed_tools: Names = ()
    posture: Stated = ""
    permission_mode: Annotated[str, AfterValidator(_mode)] = ""
    model: str = ""
    effort: Annotated[str, AfterValidator(_effort)] = ""
    max_turns: int | None = Field(None, ge=1)
    mcp_servers: Annotated[
        _Servers,
        BeforeValidator(_servers, json_schema_input_type=str | list[str | _Servers] | _Servers),
    ] = Field(default_factory=dict)
    default: str = ""
    """On a tree's router: the label that takes unmatched answers and failures."""


class Declaration(NamedTuple):
    fields: Fields
    body: str
    document: Document


def read_declaration(path: Path, problems: list[Problem], label: str = "") -> Declaration:
    """Adds to `problems`, and raises `Invalid` if it cannot go on. A `label` stands for a name."""
    markdown = read_markdown(path)
    if markdown.front is None:
        fix = "Start it with a line of ---, then name: and description:, then another ---."
        raise Invalid(Problem(f"there is no front matter. {fix}", str(path), 1))
    document = read_front(markdown)
    problems += settle_keys(document, map(to_camel, Fields.model_fields))
    if label:
        document.data["name"] = "branch"
    if not markdown.body:
        problems.append(document.problem((), "no prompt follows the front matter.", warning=True))
    return Declaration(_salvage(document, problems), markdown.body, document)


def read_prompt(path: Path, problems: list[Problem]) -> str:
    """The body of a tree's `recovery.md` or `failure.md`."""
    markdown = read_markdown(path)
    document = read_front(markdown)
    for key in sorted(document.data.keys() - {"name", "description"}):
        message = "only this file's text is used. Put the field in agent.md."
        problems.append(document.problem((key,), message, warning=True))
    if not markdown.body:
        problems.append(document.problem((), "it is empty. Write a prompt, or remove the file."))
    return markdown.body


def _salvage(document: Document, problems: list[Problem]) -> Fields:
    """The fields that load, so that one pass finds the faults in those too."""
    try:
        return document.parse(Fields)
    except Invalid as invalid:
        problems += invalid.problems
    sound: dict[str, Any] = {"name": "", "description": ""}
    for name, field in Fields.model_fields.items():
        if field.alias in document.data:
            alone = {"name": "a", "description": "a", field.alias: document.data[field.alias]}
            with suppress(ValueError):
                sound[name] = getattr(Fields.model_validate(alone), name)
    with suppress(ValueError):
        # The lists of tools may name a server that did not load.
        names = _servers(document.data.get("mcpServers", []))
        sound.setdefault("mcp_servers", dict.fromkeys(names))
    return Fields.model_construct(**sound)
