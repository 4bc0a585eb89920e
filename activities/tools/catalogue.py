"""Which tools a task offers to its model, and which it may run."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from remit.activities.journal import Journal
from remit.activities.models.prompt import Offer
from remit.activities.pinned import PinnedMission
from remit.activities.tools import delegation
from remit.activities.tools.builtin import BUILTIN
from remit.activities.tools.mcp.toolset import McpSessions
from remit.activities.tools.mission import FINISH
from remit.activities.tools.tool import Tool, ToolError
from remit.definitions.chain import Task
from remit.definitions.servers import McpServer
from remit.definitions.toolsets import granted
from remit.policies.problems import suggest
from remit.store.ledger import Entry


class Catalogue:
    def __init__(self, sessions: McpSessions, journal: Journal) -> None:
        self._sessions, self._journal = sessions, journal

    async def offers(self, mission: PinnedMission, task: Task) -> tuple[Offer, ...]:
        """Fixed on first use, since a list that changes defeats the provider's prompt cache."""
        if task.id not in mission.offers:
            tools = [*BUILTIN.values(), *await self._served(mission, task)]
            mission.offers[task.id] = tuple(
                _offer(mission, tool, task)
                for tool in tools
                if _offered(mission, task, tool)
                and (mission.roster or tool not in delegation.TOOLS)
            )
        return mission.offers[task.id]

    async def find(self, mission: PinnedMission, task: Task, name: str) -> Tool[Any]:
        """`name` is `toolset.tool`, or a bare name that only one tool has."""
        if tool := BUILTIN.get(name):
            found = [tool]
        elif server := next(
            (s for s in mission.charter.mcp_servers if name.startswith(f"{s.name}.")), None
        ):
            # A server that the task may not use is not even started.
            usable = _may_use(mission, task, server.name)
            served = await self._list(mission, task, server) if usable else ()
            found = [tool for tool in served if _name(tool) == name]
        else:
            tools = [*BUILTIN.values(), *await self._served(mission, task)]
            found = [tool for tool in tools if tool.name == name]
        runnable = [tool for tool in found if _may_run(mission, task, tool)]
        if len(runnable) == 1:
            return runnable[0]
        if runnable:
            raise ToolError(f'"{name}" is ambiguous. Use {" or ".join(map(_name, runnable))}')
        if found:
            raise ToolError(f'{_name(found[0])} is not among the tools of task "{task.id}"')
        known = [tool.name for tool in BUILTIN.values() if _may_run(mission, task, tool)]
        raise ToolError(f'unknown tool "{name[:200]}".{suggest(name.split(".")[-1], known)}')

    async def _served(self, mission: PinnedMission, task: Task) -> list[Tool[Any]]:
        tools: list[Tool[Any]] = []
        for server in mission.charter.mcp_servers:
            if not _may_use(mission, task, server.name):
                continue
            try:
                tools += await self._list(mission, task, server)
            except ToolError as error:
                # A broken server fails the tasks that name it, not every one that says "*".
                if server.name in (task.execute_config.tools or ()):
                    raise
                text = self._journal.excerpt(f"{server.name} is left out: {error}", 2000)
                notice = Entry(key=f"mcp/{server.name}", kind="notice", data={"text": text})
                await self._journal.note(mission.id, [notice])
        return tools

    async def _list(
        self, mission: PinnedMission, task: Task, server: McpServer
    ) -> tuple[Tool[Any], ...]:
        judge, search_path = mission.stacks[task.id].judge, mission.charter.search_path
        return await self._sessions.tools(mission.id, server, mission.root(), judge, search_path)


def qualify(name: str, offers: Iterable[Offer]) -> str:
    """`toolset.tool` for a bare name that just one offer has."""
    names = [offer.name for offer in offers if offer.tool == name]
    return names[0] if len(names) == 1 else name


def _granters(mission: PinnedMission, task: Task) -> Sequence[Task]:
    if task.handler == "execute_tool_calls" and task.execute_config.tools is None:
        return mission.chain.tasks
    return [task]


def _grants(mission: PinnedMission, task: Task, toolset: str) -> bool:
    patterns = list(task.execute_config.tools or ())
    if patterns and mission.charter.is_agent:
        patterns.append("mission")
    return granted(patterns, toolset)


def _hides(mission: PinnedMission, task: Task, tool: Tool[Any]) -> bool:
    if tool is FINISH and mission.charter.converses:
        return True
    hidden = task.execute_config.hide_tools
    return _name(tool) in hidden or tool.name in hidden


def _offered(mission: PinnedMission, task: Task, tool: Tool[Any]) -> bool:
    return _grants(mission, task, tool.toolset) and not _hides(mission, task, tool)


def _may_use(mission: PinnedMission, task: Task, toolset: str) -> bool:
    if task.handler == "tools":
        return granted(["*", *(task.execute_config.tools or ())], toolset)
    return any(_grants(mission, granter, toolset) for granter in _granters(mission, task))


def _may_run(mission: PinnedMission, task: Task, tool: Tool[Any]) -> bool:
    if _hides(mission, task, tool):
        return False
    if task.handler == "tools":
        return _may_use(mission, task, tool.toolset)
    return any(_offered(mission, granter, tool) for granter in _granters(mission, task))


def _name(tool: Tool[Any]) -> str:
    return f"{tool.toolset}.{tool.name}"


def _offer(mission: PinnedMission, tool: Tool[Any], task: Task) -> Offer:
    settings = task.execute_config.tools_policies.get(tool.toolset, {})
    verbose = settings.get("_verbose_tool_descriptions", "").lower() in ("true", "1", "yes", "on")
    arguments: Any = tool.arguments
    description = f"{tool.description} {tool.details}".strip() if verbose else tool.description
    if tool is delegation.START and (roster := mission.roster):
        agents = (f"- {name}: {role.description}" for name, role in roster.agents.items())
        description += "\n".join(
            [" The agents:", *agents, f"The envelopes: {', '.join(roster.envelopes)}."]
        )
    return Offer(
        toolset=tool.toolset,
        tool=tool.name,
        description=description,
        parameters=tool.schema or _schema(arguments),
    )


@cache
def _schema(arguments: Any) -> dict[str, Any]:
    schema: dict[str, Any] = arguments.model_json_schema()
    return schema
