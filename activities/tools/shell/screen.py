"""`tools_policies` for `local_shell`: limits that come before the envelope, and nobody can lift."""

import os
import re
import shutil
from collections.abc import Mapping
from typing import Any

from remit.activities.tools.settings import CommaList, Settings, settings
from remit.activities.tools.tool import Context, ToolError
from remit.policies.containment import under
from remit.policies.shell.invocation import Analysis

TOOLSET = "local_shell"
_COMPUTED = re.compile(r"[$`*?{]|\[.*\]")


class ShellSettings(Settings):
    denied_commands: CommaList = ()
    allowed_commands: CommaList = ()
    allowed_dir: str = ""


def screen_programs(args: Mapping[str, Any], context: Context) -> None:
    limits = settings(context, TOOLSET, ShellSettings)
    if not limits.model_fields_set:
        return
    analysis = Analysis(args)
    if isinstance(analysis.script, str) and not analysis.findings.complete:
        raise ToolError(f"tools_policies cannot be checked, as {analysis.script}. Write it simpler")
    moves = any(words[0] in ("cd", "pushd") for words in analysis.commands)
    for program, *rest in analysis.commands:
        name = os.path.basename(program)
        if entry := _entry(limits.denied_commands, [name, *rest], [program, *rest]):
            raise ToolError(f"_denied_commands lists {entry}. Do without it")
        if _COMPUTED.search(program):
            raise ToolError(
                f"tools_policies cannot be checked for {program[:80]}. Name the program"
            )
        path = _locate(program, None if moves else analysis.invocation.cwd, context)
        # `./ls` is not the `ls` that the list means.
        usual = path is not None and path == _locate(name, None, context)
        spellings = [program, *rest], [name if usual else program, *rest]
        if limits.allowed_commands and not _entry(limits.allowed_commands, *spellings):
            raise ToolError(
                f"{program[:80]} is not in _allowed_commands. "
                f"Use one of: {', '.join(limits.allowed_commands)}"
            )
        if limits.allowed_dir and program != "cd":
            allowed = os.path.realpath(os.path.join(context.root.path, limits.allowed_dir))
            if not path or not under(path, allowed):
                raise ToolError(
                    f"{program[:80]} is not a program in _allowed_dir. "
                    f"Use one in {limits.allowed_dir}"
                )
    if (limits.allowed_commands or limits.allowed_dir) and not analysis.findings.complete:
        raise ToolError("tools_policies cannot be checked: it runs programs that it does not name")


def _entry(entries: tuple[str, ...], *spellings: list[str]) -> str | None:
    for entry in entries:
        words = entry.split()
        if any(spelling[: len(words)] == words for spelling in spellings):
            return entry
    return None


def _locate(program: str, cwd: str | None, context: Context) -> str | None:
    """The real path. `cwd` is None where it cannot be known."""
    if "\0" in program or (cwd is None and "/" in program and not program.startswith("/")):
        return None
    if "/" in program:
        return os.path.realpath(os.path.join(context.root.path, cwd or "", program))
    found = shutil.which(program, path=context.search_path)
    return os.path.realpath(found) if found else None
