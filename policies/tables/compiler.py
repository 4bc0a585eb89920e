"""Turns an envelope's table into its ordered rules."""

from collections.abc import Iterator, Sequence

from pydantic.alias_generators import to_camel

from remit.policies.approvers import Guarded
from remit.policies.documents import Place
from remit.policies.envelope import (
    Attention,
    AttentionTable,
    Compute,
    ComputeTable,
    Condition,
    Envelope,
    Network,
    Operator,
    Rule,
    Word,
)
from remit.policies.tables.form import EnvelopeTable, Grant, PathGrant, ShellGrant, StandingRule

Tools = Sequence[tuple[str, str]]
Placed = Iterator[tuple[Place, Rule]]

_GIT_READS = ("status", "diff", "log", "show", "branch_list", "blame")
_READS = (
    *(("local_fs", tool) for tool in ("read_file", "read_file_range", "list_dir")),
    ("native-fs-browse", "*"),
    *(("native-git", f"git_{verb}") for verb in _GIT_READS),
)
_WRITES = tuple(("local_fs", tool) for tool in ("write_file", "edit_file", "sed"))
_WEB_READS = (("native-web", "web_get"), ("native-web", "web_head"))
_WEB_WRITES = tuple(("native-web", f"web_{verb}") for verb in ("post", "put", "patch", "delete"))
_SHELL = (("local_shell", "local_shell"),)


def compile_table(table: EnvelopeTable) -> Envelope:
    """`table` already holds what it inherits."""
    answer = table.missions.answer.grant if table.missions.answer else "deny"
    attention = {
        "allowAgentAnswers": answer in ("allow", "approve"),
        "allowAgentApprovals": answer == "approve",
    }
    return Envelope(
        default_action=(table.default_action and table.default_action.grant) or "approve",
        rules=tuple(rule for _, rule in placed_rules(table)),
        compute=Compute.model_validate(_camel_case(table.compute)),
        attention=Attention.model_validate(attention | _camel_case(table.attention)),
        network=Network(hosts=table.network.hosts),
        trusted_binaries=table.trusted_binaries,
        approvers=table.approvers,
    )


def placed_rules(table: EnvelopeTable) -> Placed:
    """Each rule in order, with the key that it comes from."""
    files, network = table.files, table.network
    web = (("read", network.read, _WEB_READS), ("write", network.write, _WEB_WRITES))
    for index, standing in enumerate(table.always_deny):
        yield ("always_deny", index), standing_rule(standing, "deny")
    yield from _paths("write", files.write, _WRITES, "deny")
    yield from _paths("read", files.read, _READS, "deny")
    for name, axis, tools in web:
        if axis and axis.deny_hosts:
            when = Condition(key="url", op="host", value=",".join(axis.deny_hosts))
            yield from _rules(("network", name, "deny_hosts"), axis, tools, "deny", when)
    yield from _paths("read", files.read, _READS, "approve")
    yield from _paths("write", files.write, _WRITES, "approve")
    for key, grant in sorted(table.tools.items(), key=_precedence):
        yield from _rules(("tools", key), grant, [_halves(key)])
    for index, standing in enumerate(table.always_allow):
        yield ("always_allow", index), standing_rule(standing, "allow")
    yield from _rules(("missions", "fire"), table.missions.fire, [("mission", "mission_start")])
    yield from _rules(("files", "read"), files.read, _READS)
    yield from _rules(("files", "write"), files.write, _WRITES)
    for name, axis, tools in web:
        yield from _rules(("network", name), axis, tools)
    if table.shell:
        yield from _shell(table.shell)
    if table.default_action and table.default_action.approvers is not None:
        last = table.default_action.model_copy(update={"timeout": 0, "on_timeout": None})
        yield from _rules(("default_action",), last, [("*", "*")])


def standing_rule(standing: StandingRule, action: Word) -> Rule:
    key, op, value = standing.when_key, standing.when_op, standing.when_value
    return Rule(
        tools=standing.tools,
        tool=standing.tool,
        action=action,
        when=(Condition(key=key, op=op, value=value),) if op else (),
        reason=standing.reason,
        examples=standing.examples,
    )


def grants(table: EnvelopeTable) -> Iterator[tuple[Place, Grant]]:
    """Each grant that is set, with its key."""
    found: dict[Place, Grant | None] = {
        ("default_action",): table.default_action,
        ("files", "read"): table.files.read,
        ("files", "write"): table.files.write,
        ("shell",): table.shell,
        ("network", "read"): table.network.read,
        ("network", "write"): table.network.write,
        ("missions", "fire"): table.missions.fire,
        ("missions", "answer"): table.missions.answer,
        **{("tools", key): grant for key, grant in table.tools.items()},
    }
    return ((place, grant) for place, grant in found.items() if grant)


def _paths(name: str, axis: PathGrant | None, tools: Tools, action: Word) -> Placed:
    if axis:
        for index, glob in enumerate(axis.deny_paths if action == "deny" else axis.approve_paths):
            when = Condition(key="path", op="glob", value=glob)
            yield from _rules(("files", name, f"{action}_paths", index), axis, tools, action, when)


def _shell(axis: ShellGrant) -> Placed:
    def tier(key: str, action: Word, op: Operator, entries: Sequence[str] = ()) -> Placed:
        when = Condition(key="command", op=op, value=",".join(entries))
        return _rules(("shell", key), axis, _SHELL, action, when)

    if axis.blacklist:
        yield from tier("blacklist", "deny", "command_blacklist", axis.blacklist)
    if axis.substitution != "off":
        yield from tier("substitution", axis.substitution, "no_command_substitution")
    if entries := axis.prefix_allowlist:
        yield from tier("prefix_allowlist", "allow", "command_prefix_allowlist", entries)
    if axis.ask_always:
        yield from tier("ask_always", "approve", "command_ask_always", axis.ask_always)
    yield from _rules(("shell",), axis, _SHELL)


def _rules(
    place: Place, grant: Grant | None, tools: Tools, action: Word | None = None, *when: Condition
) -> Placed:
    """One rule for each tool, with the grant's own verdict unless `action` is given."""
    if grant and (action := action or grant.grant):
        asking = grant if action == "approve" else Grant()
        for toolset, tool in tools:
            rule = Rule(
                tools=toolset,
                tool=tool,
                action=action,
                when=when,
                timeout_s=asking.timeout,
                on_timeout=asking.on_timeout if asking.on_timeout and asking.timeout >= 0 else "",
                **asking.model_dump(include=set(Guarded.model_fields), exclude_defaults=True),
            )
            yield place, rule


def _halves(key: str) -> tuple[str, str]:
    toolset, _, tool = key.partition(".")
    return toolset, tool or "*"


def _precedence(item: tuple[str, Grant]) -> tuple[int, int, str]:
    key, grant = item
    return _halves(key).count("*"), ("deny", "approve", "allow", None).index(grant.grant), key


def _camel_case(table: ComputeTable | AttentionTable) -> dict[str, object]:
    return {to_camel(name): getattr(table, name) for name in table.model_fields_set}
