"""The `local_fs` toolset."""

from functools import partial
from typing import Any

from remit.activities.tools.files.access import FILES, ask_if_withheld
from remit.activities.tools.files.read import (
    ReadFile,
    ReadFileRange,
    read_file,
    read_file_range,
    screen_read,
)
from remit.activities.tools.files.write import (
    EditFile,
    Sed,
    WriteFile,
    change_file,
    preview_change,
    screen_change,
)
from remit.activities.tools.tool import Tool

_change = partial(
    Tool, FILES, run=change_file, kind="effect", screen=screen_change, preview=preview_change
)
_KEPT = "The file keeps its mode, its line ends and its BOM, so write plain LF line ends."

TOOLS: tuple[Tool[Any], ...] = (
    Tool(
        FILES,
        "read_file",
        "Read a text file, or some of its lines. Returns the content without line numbers.",
        ReadFile,
        read_file,
        "quick_read",
        screen=screen_read,
        details="A long result is cut at the end of a line, and says where to go on from.",
    ),
    Tool(
        FILES,
        "read_file_range",
        "Read a text file from start_line to end_line, both included.",
        ReadFileRange,
        read_file_range,
        "quick_read",
        screen=screen_read,
        caution=ask_if_withheld,
        details="An end_line past the end of the file reads to the end.",
    ),
    _change(
        "write_file",
        "Create a file, or replace one that you have read whole. To change a part, use edit_file.",
        WriteFile,
        details=_KEPT,
    ),
    _change(
        "edit_file",
        "Replace exact text in a file that you have read.",
        EditFile,
        details=f"Include enough surrounding text to make old_string unique. {_KEPT}",
    ),
    _change(
        "sed",
        "Replace literal text in a file that you have read, optionally within a range of lines.",
        Sed,
        details=f"No character is special in pattern or in replacement. {_KEPT}",
    ),
)
