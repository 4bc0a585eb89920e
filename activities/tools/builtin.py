"""The tools that remit brings."""

from typing import Any

from remit.activities.tools import delegation, mission
from remit.activities.tools.browse import toolset as browse
from remit.activities.tools.files import toolset as files
from remit.activities.tools.git import toolset as git
from remit.activities.tools.shell import toolset as shell
from remit.activities.tools.tool import Tool
from remit.activities.tools.web import toolset as web

BUILTIN: dict[str, Tool[Any]] = {
    f"{tool.toolset}.{tool.name}": tool
    for module in (files, browse, shell, git, web, mission, delegation)
    for tool in module.TOOLS
}
QUICK_READS = frozenset(name for name, tool in BUILTIN.items() if tool.kind == "quick_read")
