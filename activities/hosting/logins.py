"""Lends an agent a copy of its login, and takes back nothing but refreshed credentials."""

import json
import os
import re
import stat
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from remit.activities.sandbox.job import SandboxError
from remit.activities.sandbox.stays import clear_way
from remit.policies.containment import Root, under

MAX_FILES = 1000
MAX_BYTES = 32 << 20
_LARGEST_LOGIN = 1 << 20

_CREDENTIAL = re.compile(
    r"(token|secret|api_?key|jwt|expir(es|y|ation)(_?(at|in|on|date))?|^key|^access|refresh)$", re.I
)
_CONFIGURATION = re.compile(r"mcp|hook|env|command|plugin|extension|server", re.I)
_TOKEN_FILE = re.compile(r"(token|credentials?|api[_-]?key|auth)(\.txt)?$", re.I)
_TOKEN = re.compile(r"[\w.~+/=:|@-]+\s?", re.ASCII)


class Loan:
    """`directory` holds the agent's `home`, and out of its reach a record of what was lent."""

    def __init__(self, directory: Path) -> None:
        self._home, self._record = str(directory / "home"), directory / "lent.json"

    def lend(self, places: Mapping[str, Path], closed: Collection[str]) -> None:
        """`places` are paths in the agent's home, each with the user's file or directory."""
        lent, size = dict[str, tuple[str, str]](), 0
        for name, source in _files(places, closed):
            size += source.stat().st_size
            if len(lent) >= MAX_FILES or size > MAX_BYTES:
                raise SandboxError(
                    f"the login around {source.parent} is over {MAX_FILES} files or "
                    f'{MAX_BYTES >> 20} MiB. Name its files in "login_paths"'
                )
            content = source.read_bytes()
            put(self._home, name, content)
            refreshable = len(content) <= _LARGEST_LOGIN
            lent[name] = (str(source), content.decode("latin-1") if refreshable else "")
        _replace(self._record, json.dumps(lent).encode())

    def collect(self) -> None:
        """Safe while the agent runs."""
        lent = self._lent()
        before = dict(lent)
        for name, (source, text) in before.items():
            with suppress(OSError, ValueError, RecursionError):
                given, returned = text.encode("latin-1"), self._read(name)
                # If the user's file has changed too, theirs is the login that counts.
                if returned != given and Path(source).read_bytes() == given:
                    fresh = refreshed(name, given, returned)
                    if fresh != given:
                        _replace(Path(source), fresh)
                        lent[name] = (source, fresh.decode("latin-1"))
        if lent != before:
            _replace(self._record, json.dumps(lent).encode())

    def recall(self, others: Collection[str] = ()) -> None:
        """Once the agent is gone: no copy stays on disk, nor any of `others` that it made."""
        self.collect()
        for name in (*self._lent(), *others):
            clear_way(self._home, name)
        self._record.unlink(missing_ok=True)

    def _lent(self) -> dict[str, tuple[str, str]]:
        return json.loads(self._record.read_bytes()) if self._record.exists() else {}

    def _read(self, name: str) -> bytes:
        with open(Root(self._home).open(name), "rb") as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise ValueError(name)
            return file.read(_LARGEST_LOGIN)


def refreshed(name: str, given: bytes, returned: bytes) -> bytes:
    """`given`, with each credential that it already held as it now stands. Raises `ValueError`."""
    if given.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{"):
        old = json.loads(given)
        new = _merged(old, json.loads(returned), "")
        return given if new == old else json.dumps(new, indent=2, allow_nan=False).encode()
    bare = all(_TOKEN.fullmatch(text.decode("ascii")) for text in (given, returned))
    return returned if bare and _TOKEN_FILE.search(name) else given


def _merged(old: Any, new: Any, key: str) -> Any:
    if _CONFIGURATION.search(key):
        return old
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: _merged(value, new.get(name), name) for name, value in old.items()}
    texts = isinstance(old, str) and isinstance(new, str) and _TOKEN.fullmatch(new)
    numbers = {type(old), type(new)} <= {int, float}
    return new if (texts or numbers) and _CREDENTIAL.search(key) else old


def put(home: str, name: str, content: bytes) -> None:
    """Whatever the agent left in the way. It must not be running."""
    path = Path(clear_way(home, name))
    if path.is_dir():
        path.rename(f"{path}.{os.urandom(4).hex()}")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o600)
    path.write_bytes(content)


def _files(places: Mapping[str, Path], closed: Collection[str]) -> Iterator[tuple[str, Path]]:
    for name, place in places.items():
        top = Path(os.path.realpath(place))
        inner = (Path(d, file) for d, _, files in os.walk(top) for file in files)
        for path in inner if top.is_dir() else [top]:
            plain = path.is_file() and not path.is_symlink()
            if plain and not any(under(str(path), one) for one in closed):
                yield str(name / path.relative_to(top)), path


def _replace(path: Path, content: bytes) -> None:
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
        draft.write(content)
        draft.flush()
        os.fsync(draft.fileno())
    os.replace(draft.name, path)
