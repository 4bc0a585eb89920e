"""Keeps GitHub's runner from taking anything that remit prints for a workflow command.

The runner obeys a line that starts with `::`, and `##[` anywhere in one. The last character of
either is written as JSON would escape it, so `--json` output still parses to the same value.
"""

import os
import re
import stat
import sys
from typing import Any, TextIO

# The runner trims a line first, and its comparisons may pass over characters that do not print.
_UNSEEN = r"[^\w -~\r\n]"
_COMMAND = re.compile(
    rf"(?<![^\r\n])[^\w!-~\r\n]*:{_UNSEEN}*:|#{_UNSEEN}*#{_UNSEEN}*\[",
)


class Defused:
    """A text stream. A command is caught even where it is written a character at a time."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._line = ""
        """As much of the unfinished line as could begin a command."""

    def write(self, text: str) -> int:
        safe = _COMMAND.sub(_escape_last, self._line + text)
        self._stream.write(safe[len(self._line) :])
        unfinished = safe[max(safe.rfind("\n"), safe.rfind("\r")) + 1 :]
        line = re.sub(_UNSEEN, "", unfinished).lstrip(" ")
        self._line = line if len(line) <= 2 else f"x{line[-2:]}"
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def defuse_output() -> None:
    """What goes to a file does not reach the runner, and stays as it is."""
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if not stat.S_ISREG(os.fstat(stream.fileno()).st_mode):
            setattr(sys, name, Defused(stream))


def _escape_last(match: re.Match[str]) -> str:
    return f"{match[0][:-1]}\\u{ord(match[0][-1]):04x}"
