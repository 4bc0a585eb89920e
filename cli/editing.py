"""Lets the user change a text in their own editor."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from remit.policies.documents import read_text
from remit.policies.problems import Invalid


def edited(text: str, name: str, store: Callable[[str, str], None]) -> None:
    """`store` takes the new text and its path. If it refuses them, the file is kept."""
    editor = os.environ.get("EDITOR") or os.environ.get("VISUAL")
    if not editor and not sys.stdin.isatty():
        raise Invalid("there is no terminal and no $EDITOR. Pass --config-file F, or - for stdin.")
    path = Path(tempfile.mkdtemp(prefix="remit-"), name)
    path.write_text(text, encoding="utf-8")
    try:
        # Through a shell, as git does: the variable may hold arguments.
        if code := subprocess.call(f"{editor or 'vi'} {shlex.quote(str(path))}", shell=True):
            raise Invalid(f"the editor exited with {code}, so nothing was changed.")
        store(read_text(path), str(path))
    except Invalid as invalid:
        if path.is_file() and path.read_bytes() != text.encode():
            fault = str(invalid.problems[0]).removeprefix(f"{path}:")
            fault = ("line " * fault[0].isdigit() + fault).strip().rstrip(".")
            raise Invalid(f"{fault}. Your text is kept in {path}, for --config-file.") from None
        shutil.rmtree(path.parent)
        raise
    shutil.rmtree(path.parent)
