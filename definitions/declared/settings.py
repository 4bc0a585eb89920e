"""`agents.toml`: what a declaration cannot say, and how its layers add up for one agent."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, Field, StrictBool

from remit.definitions.chain import Attempts, RetryPolicy, Text, ToolsPolicies
from remit.definitions.envelopes import Envelopes
from remit.definitions.knobs import parse_max_tokens, parse_think
from remit.definitions.macros import MACRO
from remit.definitions.places import Tier
from remit.definitions.toolsets import doubt, vet_settings
from remit.policies.documents import Authored, Document, Place
from remit.policies.envelope import AttentionTable, ComputeTable, Word
from remit.policies.problems import Problem
from remit.policies.tables.form import StandingRule, merge

POSTURES = ("read_only", "ask_always", "auto_edit")

Positive = Annotated[int, Field(gt=0, lt=10**9, strict=True)]


def _think(text: str) -> str:
    return text if MACRO.search(text) else parse_think(text)


def _max_tokens(text: str) -> str:
    return text if MACRO.search(text) else str(parse_max_tokens(text) or "")


def _tool(text: str) -> str:
    if not all(text.partition(".")):
        raise ValueError('write it like "toolset.tool"')
    return text


def _model(text: str) -> str:
    if not all(text.partition(":")):
        raise ValueError('write it like "provider:model"')
    return text


_RETRY = {"max_attempts": 10, "initial_backoff": "1s", "max_backoff": "60s", "jitter": 0.25}
_MACHINE_COMMANDS = (
    "fdisk,halt,iptables,mkfs,mount,parted,passwd,poweroff,reboot,shred,shutdown,su,sudo,"
    "systemctl,umount,useradd,usermod"
)
_TOOLS_POLICIES = {
    "local_shell": {"_denied_commands": _MACHINE_COMMANDS},
    "local_fs": {"_allowed_dir": ".", "_max_read_bytes": "262144", "_max_output_bytes": "131072"},
}


class ChainTable(Authored):
    token_limit: Positive = 131072
    main_rounds: Positive = 60
    recovery_rounds: Positive = 10
    retry_on_failure: Attempts = 0
    think: Annotated[Text, AfterValidator(_think)] = "{{var:think}}"
    max_tokens: Annotated[Text, AfterValidator(_max_tokens)] = "{{var:max_tokens|16384}}"
    shift: StrictBool = True
    retry_policy: RetryPolicy = Field(default_factory=lambda: RetryPolicy.model_validate(_RETRY))


class Routing(Authored):
    model: str = "{{var:model}}"
    provider: str = "{{var:provider}}"
    alt_model: str = "{{var:alt_model|var:model}}"
    alt_provider: str = "{{var:alt_provider|var:provider}}"
    router_model: str = "{{var:router_model|var:model}}"
    router_provider: str = "{{var:router_provider|var:provider}}"
    pin_model: StrictBool = False


class Posture(Authored):
    local_fs_read: Word = "allow"
    local_fs_write: Word = "approve"
    local_shell: Word = "approve"


class Policy(Authored):
    default_action: Word | None = None
    compute: ComputeTable = Field(default_factory=ComputeTable)
    attention: AttentionTable = Field(default_factory=AttentionTable)
    always_deny: tuple[StandingRule, ...] = ()
    always_allow: tuple[StandingRule, ...] = ()
    postures: dict[str, Posture] = Field(default_factory=dict)


class Naming(Authored):
    scope_with_dialect: StrictBool = True


class Section(Authored):
    """The tables that hold for every agent, or under `[agents.<name>]` for one."""

    chain: ChainTable = Field(default_factory=ChainTable)
    routing: Routing = Field(default_factory=Routing)
    tools_policies: ToolsPolicies = Field(default_factory=dict)
    policy: Policy = Field(default_factory=Policy)
    tools: dict[str, Annotated[str, AfterValidator(_tool)]] = Field(default_factory=dict)
    models: dict[str, Annotated[str, AfterValidator(_model)]] = Field(default_factory=dict)


class SettingsFile(Section):
    version: Literal[1] = 1
    naming: Naming = Field(default_factory=Naming)
    agents: dict[str, Section] = Field(default_factory=dict)
    envelopes: Any = None
    """Judged by `remit.policies.tables`."""


class Layer(NamedTuple):
    tier: Tier
    document: Document
    place: Place
    section: Section


def layers_of(tier: Tier, document: Document) -> list[Layer]:
    """The file's own tables, then each agent's. Raises `Invalid` if it is malformed."""
    file = document.parse(SettingsFile)
    sections: Mapping[Place, Section] = {
        (): file,
        **{("agents", name): section for name, section in file.agents.items()},
    }
    return [Layer(tier, document, place, section) for place, section in sections.items()]


def layers_for(
    name: str, shelf: Envelopes, problems: list[Problem], last: Tier = Tier.WORKSPACE
) -> list[Layer]:
    """What the files up to the tier `last` say to one agent, the weakest first."""
    documents = {tier: toml for tier in Tier if tier <= last and (toml := shelf.toml(tier))}
    every = [layer for tier, document in documents.items() for layer in layers_of(tier, document)]
    problems += (problem for layer in every for problem in vet_layer(layer) if not problem.warning)
    return [layer for place in ((), ("agents", name)) for layer in every if layer.place == place]


def vet_layer(layer: Layer) -> Iterator[Problem]:
    tier, document, place, section = layer
    yield from vet_settings(document, (*place, "tools_policies"), section.tools_policies)
    for key in ("always_deny", "always_allow"):
        for n, rule in enumerate(getattr(section.policy, key)):
            at = (*place, "policy", key, n)
            if not re.fullmatch(r"(\*|[\w-]*) (\*|[^\s*]*)", f"{rule.tools} {rule.tool}", re.ASCII):
                fix = 'Write a whole toolset in "tools" and a whole tool in "tool", or "*" alone.'
                yield document.problem(at, f"this rule matches nothing. {fix}")
            elif message := doubt(rule.tools):
                yield document.problem(at, message, warning=True)
    if tier == Tier.HOME and section.policy.default_action == "allow":
        message = "this holds only under a posture that sets no default, and the shipped ones do."
        yield document.problem((*place, "policy", "default_action"), message, warning=True)
    for name in section.policy.postures:
        if name in POSTURES or tier == Tier.WORKSPACE:
            cause = "its envelope defines it" if name in POSTURES else "a workspace only tightens"
            message = f"ignored: {cause}. Write an [envelopes.*] table instead."
            yield document.problem((*place, "policy", "postures", name), message, warning=True)


def settle(layers: list[Layer], tier: Tier) -> Section:
    """The settings of an agent that `tier` defines. A workspace's `policy` is not among them."""
    compute = ComputeTable(max_tool_calls=300, max_tokens=2_000_000)
    settled = Section(tools_policies=_TOOLS_POLICIES, policy=Policy(compute=compute))
    for layer in layers:
        if layer.tier > max(tier, Tier.HOME):
            continue
        section, earlier = layer.section, settled.tools_policies
        keys = section.model_fields_set & Section.model_fields.keys()
        over = {key: getattr(section, key) for key in keys}
        over["tools_policies"] = {
            name: earlier.get(name, {}) | table for name, table in section.tools_policies.items()
        }
        if layer.tier == Tier.WORKSPACE:
            over.pop("policy", None)
        settled = merge(settled, Section.model_construct(**over), whole_axes=False)
    return settled
