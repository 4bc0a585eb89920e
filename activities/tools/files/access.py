"""Which files a call may use, and how one is opened and shown."""

import io
import json
import os
import stat

from pydantic import Field

from remit.activities.tools.settings import CommaList, Settings, settings
from remit.activities.tools.tool import MAX_OUTPUT_BYTES, Arguments, Context, ToolError
from remit.policies.containment import Escape, Root, under
from remit.policies.verdicts import Action

FILES = "local_fs"
BROWSE = "native-fs-browse"
BLOCK_BYTES = 1 << 20

_BYTES_PER_TOKEN = 3
_OWN_KEYS = {"max_read_bytes", "max_output_bytes"}


class AtPath(Arguments):
    path: str
    """Relative to the workspace."""


class FileSettings(Settings):
    """One model serves both toolsets, since older chains set the browse keys under `local_fs`."""

    allowed_dir: str = "."
    denied_path_substrings: CommaList = ()
    max_read_bytes: int = 1 << 20
    max_output_bytes: int | None = None
    model_context_tokens: int = Field(0, ge=0)
    verbose_tool_descriptions: bool = False
    max_list_depth: int = Field(6, ge=1)
    max_list_scan: int = Field(100_000, ge=1)
    max_grep_matches: int = Field(500, ge=1)
    max_find_results: int = Field(200, ge=1)
    max_find_depth: int = Field(24, ge=1)
    use_gitignore: bool = True
    skip_dir_names: CommaList = (".hg", ".svn", ".venv", "__pycache__", "node_modules")
    list_extensions: CommaList = ()

    @property
    def read_limit(self) -> int:
        return _capped(self.max_read_bytes)

    @property
    def output_limit(self) -> int:
        if self.max_output_bytes is not None:
            return _capped(self.max_output_bytes)
        return _capped(self.model_context_tokens * _BYTES_PER_TOKEN // 4 or 32 << 10)

    def denied_part(self, path: str) -> str | None:
        whole = f"/{path}/"
        return next((part for part in self.denied_path_substrings if part in whole), None)


def _capped(limit: int) -> int:
    return min(limit, MAX_OUTPUT_BYTES) if limit > 0 else MAX_OUTPUT_BYTES


def file_settings(context: Context, toolset: str) -> FileSettings:
    """Browsing keeps to what is set for `local_fs`, bar its sizes, unless it has its own value."""
    files = settings(context, FILES, FileSettings)
    if toolset == FILES:
        return files
    own = settings(context, toolset, FileSettings)
    inherited = files.model_fields_set - own.model_fields_set - _OWN_KEYS
    return own.model_copy(update={key: getattr(files, key) for key in inherited})


def admit(path: str, root: Root, limits: FileSettings) -> str:
    """The resolved path, if it lies in the workspace and the chain's settings let it be used."""
    if path.partition("/")[0] == "~":
        raise ToolError(f"{path} is outside the workspace. Use a path inside it")
    try:
        resolved = root.contain(path)
    except Escape as escape:
        raise ToolError(str(escape)) from None
    allowed = root.locate(limits.allowed_dir).resolved
    if not under(_absolute(root, resolved), _absolute(root, allowed)):
        raise ToolError(f"{path} is outside _allowed_dir. Use a path in {limits.allowed_dir}")
    for form in root.locate(path):
        if not form.startswith("/") and (part := limits.denied_part(form)):
            raise ToolError(f'{path} is refused: _denied_path_substrings lists "{part}"')
    return resolved


def _absolute(root: Root, path: str) -> str:
    return os.path.normpath(os.path.join(root.path, path))


def withheld(path: str, context: Context) -> Action:
    """What the envelope says of reading `path`, as written or as resolved."""
    return max(map(context.judge.withheld, set(context.root.locate(path))))


async def ask_if_withheld(args: AtPath, context: Context) -> str | None:
    """An envelope that allows a tool does not thereby hand over what `read_file` would ask for."""
    if not context.approved and withheld(args.path, context) is Action.APPROVE:
        return f"the envelope asks before {shown(args.path)} is read"
    return None


def refuse_withheld(path: str, context: Context) -> None:
    if withheld(path, context) > (Action.APPROVE if context.approved else Action.ALLOW):
        raise ToolError(f"the envelope withholds {path}. Only an approved read_file can show it")


def open_file(root: Root, path: str) -> io.BufferedReader:
    try:
        # Looked at first, since merely opening a device can set it going.
        with root.parent(path) as (directory, name):
            mode = os.lstat(name, dir_fd=directory).st_mode
    except FileNotFoundError:
        raise Missing(path) from None
    except NotADirectoryError:
        raise ToolError(f"part of {path} is a file, not a directory") from None
    if stat.S_ISDIR(mode):
        raise ToolError(f"{path} is a directory. Name a file, or use list_dir")
    if stat.S_ISREG(mode) or stat.S_ISLNK(mode):
        descriptor = root.open(path)
        if stat.S_ISREG(os.fstat(descriptor).st_mode):
            return open(descriptor, "rb")
        os.close(descriptor)
    raise ToolError(f"{path} is not a regular file")


class Missing(ToolError):
    def __init__(self, path: str) -> None:
        super().__init__(f"{path} does not exist. Paths are relative to the workspace")


def check_range(start_line: int | None, end_line: int | None) -> None:
    if start_line and end_line and end_line < start_line:
        raise ToolError(f"end_line {end_line} is before start_line {start_line}. Swap them")


def after_lines(data: bytes, count: int) -> int:
    """The offset that follows the first `count` lines, or the end."""
    parts = data.split(b"\n", min(max(count, 0), len(data)))
    return len(data) - len(parts[-1]) if len(parts) > count else len(data)


def looks_binary(start: bytes) -> bool:
    return start.find(0, 0, 8192) >= 0


def as_text(data: bytes) -> str:
    return data.decode(errors="replace").replace("\0", "\ufffd")


def shown(path: str) -> str:
    """On one line: a name may hold line breaks, or bytes that are not text."""
    return path if path.isprintable() else json.dumps(path)
