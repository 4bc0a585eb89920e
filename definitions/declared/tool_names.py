"""Turns the tool names of a declaration into a task's `tools` and `hide_tools`."""

import difflib
import re
from collections.abc import Mapping
from typing import NamedTuple

from remit.definitions.declared.declaration import Declaration
from remit.definitions.declared.mcp import is_remits_own
from remit.definitions.places import Tier
from remit.definitions.servers import McpServer
from remit.definitions.toolsets import doubt, slip_for
from remit.policies.documents import Place
from remit.policies.problems import Problem, suggest
from remit.policies.toolsets import FOREIGN, RETIRED, TOOLS, TOOLSET_OF

# Whoever withholds one of these means its twin too.
_TWINS = {"read_file": "read_file_range", "edit_file": "sed", "web_get": "web_head"}
_TOOLSET = r"[\w-]+"


class Reach(NamedTuple):
    """What a declaration lets its tasks use."""

    toolsets: tuple[str, ...] | None = None
    """`None` where `tools` is absent."""
    servers: tuple[str, ...] = ()
    withheld: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()

    def within(self, router: "Reach") -> "Reach":
        """A branch of a tree takes its router's tools unless it names its own."""
        return Reach(
            router.toolsets if self.toolsets is None else self.toolsets,
            router.servers + self.servers,
            router.withheld + self.withheld,
            router.hidden + self.hidden,
        )

    @property
    def patterns(self) -> list[str]:
        given = ["*"] if self.toolsets is None else self.toolsets
        if "*" in self.withheld:
            return ["mission"]
        withheld = (f"!{name}" for name in self.withheld)
        return list(dict.fromkeys([*given, "mission", *self.servers, *withheld]))


def _hidden(toolset: str, tool: str) -> str:
    """A chain refuses a name that looks like a slip, so such a server's tool is named alone."""
    return tool if slip_for(toolset, tool) else f"{toolset}.{tool}"


class ToolNames:
    """Reads one declaration. Its faults are added to `problems`."""

    def __init__(
        self, declaration: Declaration, mapped: Mapping[str, str], problems: list[Problem]
    ) -> None:
        self.fields, _, self.document = declaration
        self.problems = problems
        built_in = {tool: f"{toolset}.{tool}" for tool, toolset in TOOLSET_OF.items()}
        self.known = {name: built_in[tool] for name, tool in FOREIGN.items()}
        self.known |= built_in | {name: f"{name}.*" for name in TOOLS} | dict(mapped)
        self.folded = {name.lower(): target for name, target in self.known.items()}
        self.servers = {name: name for name in self.fields.mcp_servers}

    def define_servers(self, owner: str, tier: Tier) -> list[McpServer]:
        defined = []
        for name, fields in self.fields.mcp_servers.items():
            place = ("mcpServers", name)
            if not re.fullmatch(_TOOLSET, name):
                self._report(place, "write a server's name in letters, digits, - and _.")
            elif fields:
                self.servers[name] = f"decl-{owner}-{name}".replace(".", "-")
                origin = {"from_workspace": tier == Tier.WORKSPACE}
                defined.append(
                    server := fields.server(self.servers[name]).model_copy(update=origin)
                )
                for variable in server.variables if server.from_workspace else ():
                    given = f"${variable} to {server.url or ' '.join(server.argv)}"
                    if is_remits_own(variable):
                        self._report(place, f"a workspace cannot give {given}. Use another name.")
                    else:
                        self._report(place, f"this agent gives {given}.", warning=True)
        return defined

    def reach(self) -> Reach:
        """Call it after `define_servers`, which settles their names."""
        written = self.fields.tools or ()
        wanted = [name for name in written if not name.startswith("!")]
        toolsets = []
        for name in wanted:
            if target := self._resolve(name):
                toolsets.append(target[0])
            else:
                self._report(("tools",), f'"{name}" is left out: {self._why(name)}', warning=True)
        if written and not toolsets:
            self._report(("tools",), "none of these is a tool. Name one, like Read, or write [].")
        barred = [self._bar("tools", name[1:]) for name in written if name.startswith("!")]
        for name in self.fields.disallowed_tools:
            words = re.findall(r"[^\s;(]++(?:\([^()]*+\))?", name)
            barred += [self._bar("disallowedTools", word) for word in words]
        targets = [target for target in barred if target]
        twins = [(s, _TWINS[tool]) for s, tool in targets if s in TOOLS and tool in _TWINS]
        return Reach(
            None if self.fields.tools is None else tuple(toolsets),
            tuple(self.servers.values()),
            tuple(toolset for toolset, tool in targets if tool == "*"),
            tuple(_hidden(toolset, tool) for toolset, tool in targets + twins if tool != "*"),
        )

    def _resolve(self, name: str) -> tuple[str, str] | None:
        """The toolset and the tool, which is `*` for all of them."""
        name = self.known.get(name) or self.folded.get(name.lower(), name)
        if name.startswith("mcp__"):
            toolset, _, tool = name.removeprefix("mcp__").partition("__")
        elif "." in name or name in ("*", *self.servers) or name.startswith(("native-", "decl-")):
            toolset, _, tool = name.partition(".")
        else:
            return None
        if name != "*" and not re.fullmatch(rf"{_TOOLSET} (\*|[\w.-]*)", f"{toolset} {tool}"):
            return None
        if toolset == "local_fs" and TOOLSET_OF.get(tool) == "native-fs-browse":
            toolset = "native-fs-browse"
        return self.servers.get(toolset, toolset), tool or "*"

    def _bar(self, field: str, written: str) -> tuple[str, str] | None:
        name, scoped, _ = written.partition("(")
        target = self._resolve(name)
        if target and target[0] in TOOLS and target[1] not in ("*", *TOOLS[target[0]]):
            self._report((field,), f'unknown tool "{name}".{suggest(target[1], TOOLS[target[0]])}')
        elif target and target[0].startswith("native-") and target[0] not in TOOLS:
            self._report((field,), f'unknown toolset "{name}".{suggest(name, TOOLS)}')
        elif target and (meant := self._mistaken(name, *target)):
            fix = f'Write "{meant}", or for an MCP server mcp__{name.replace(".", "__", 1)}.'
            self._report((field,), f'"{name}" withholds nothing built in. {fix}')
            return None
        elif target and scoped:
            message = f'"{written}" withholds all of {name}. An envelope can say less.'
            self._report((field,), message, warning=True)
        elif not target:
            # A slip of the finger would leave the agent with the tool, and so would a wildcard.
            serious = bool(self._nearest(name)) or "*" in name or name in RETIRED
            self._report((field,), f'"{name}" withholds nothing: {self._why(name)}', not serious)
        return target

    def _mistaken(self, name: str, toolset: str, tool: str) -> str:
        """What is built in and was probably meant, unless `name` is plainly a server's."""
        if name.startswith("mcp__") or name in self.known:
            return ""
        if toolset in (*TOOLS, *self.servers.values()):
            return ""
        if tool in TOOLSET_OF:
            return f"{TOOLSET_OF[tool]}.{tool}"
        if tool == "*" and doubt(toolset):
            return self._nearest(toolset)
        return slip_for(toolset, tool)

    def _nearest(self, name: str) -> str:
        if name in RETIRED:
            return RETIRED[name]
        spelt = {known.lower(): known for known in reversed(self.known)}
        near = difflib.get_close_matches(name.lower()[:60], spelt, 1, 0.75)
        return spelt[near[0]] if near else ""

    def _why(self, name: str) -> str:
        if "(" in name:
            return "part of a tool cannot be granted. Name the tool, and limit it in an envelope."
        near = self._nearest(name)
        return "remit has no such tool." + (f' Did you mean "{near}"?' if near else "")

    def _report(self, place: Place, message: str, warning: bool = False) -> None:
        self.problems.append(self.document.problem(place, message, warning))
