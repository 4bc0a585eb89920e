"""The tools that remit brings."""

from typing import Any

from remit.activities.tools import browse, files, git, mission, shell, web
from remit.activities.tools.tool import Tool

BUILTIN: dict[str, Tool[Any]] = {
    f"{tool.toolset}.{tool.name}": tool
    for module in (files, browse, shell, git, web, mission)
    for tool in module.TOOLS
}
QUICK_READS = frozenset(name for name, tool in BUILTIN.items() if tool.kind == "quick_read")
