"""Lends an agent a copy of its login, and takes back nothing but refreshed credentials."""

import json
import os
import re
import stat
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from remit.activities.sandbox.job import SandboxError
from remit.activities.sandbox.stays import clear_way
from remit.policies.containment import Root, under

MAX_FILES = 1000
MAX_BYTES = 32 << 20
_LARGEST_LOGIN = 1 << 20

# An API key is never refreshed, so it is not among them.
_CREDENTIAL = re.compile(
    r"(token|jwt|expir(es|y|ation)(_?(at|in|on|date))?|^access|refresh)$", re.I
)
_CONFIGURATION = re.compile(r"mcp|hook|env|command|plugin|extension|server", re.I)
_TOKEN_FILE = re.compile(r"(token|credentials?|auth)(\.txt)?$", re.I)
_TOKEN = re.compile(r"[\w.~+/=:|@-]+\s?", re.ASCII)


class _Lent(NamedTuple):
    source: str
    text: str
    """As both sides last had it, in Latin-1. Empty if it is too large to be a credential."""
    keys: Sequence[str]


class Loan:
    """`directory` holds the agent's `home`, and out of its reach a record of what was lent."""

    def __init__(self, directory: Path) -> None:
        self._home, self._record = str(directory / "home"), directory / "lent.json"

    def lend(
        self, places: Mapping[str, Path], closed: Collection[str], keys: Sequence[str] = ()
    ) -> None:
        """`places` are paths in the agent's home, each with the user's file or directory.

        With `keys`, a JSON file's other keys are left out.
        """
        lent, size = dict[str, _Lent](), 0
        try:
            for name, source in _files(places, closed):
                size += source.stat().st_size
                if len(lent) >= MAX_FILES or size > MAX_BYTES:
                    raise SandboxError(
                        f"the login around {source.parent} is over {MAX_FILES} files or "
                        f'{MAX_BYTES >> 20} MiB. Name its files in "login_paths"'
                    )
                content = _part(source.read_bytes(), keys)
                put(self._home, name, content)
                text = content.decode("latin-1") if len(content) <= _LARGEST_LOGIN else ""
                lent[name] = _Lent(str(source), text, keys)
        finally:
            replace_file(self._record, json.dumps(lent).encode())

    def exchange(self) -> None:
        """A refresh may void the token in every other copy, so each side hears of the other's.

        Safe while the agent runs.
        """
        before = self._lent()
        after = dict(before)
        for name, lent in before.items():
            with suppress(OSError, ValueError, RecursionError):
                if lent.text:
                    after[name] = lent._replace(text=self._settle(name, lent).decode("latin-1"))
        if after != before:
            replace_file(self._record, json.dumps(after).encode())

    def recall(self) -> None:
        """Once the agent is gone: no copy stays on disk."""
        self.exchange()
        for name in self._lent():
            clear_way(self._home, name)
        self._record.unlink(missing_ok=True)

    def _settle(self, name: str, lent: _Lent) -> bytes:
        """The login as it now stands. If both have changed, the user's is the one that counts."""
        given, users = lent.text.encode("latin-1"), Path(lent.source).read_bytes()
        if (theirs := _part(users, lent.keys)) != given != refreshed(name, given, theirs):
            with Root(self._home).parent(name) as (directory, file):
                replace_file(Path(f"/proc/self/fd/{directory}/{file}"), theirs)
            return theirs
        fresh = refreshed(name, given, self._read(name))
        if fresh != given and (whole := refreshed(name, users, fresh)) != users:
            replace_file(Path(lent.source), whole)
        return fresh

    def _lent(self) -> dict[str, _Lent]:
        rows = json.loads(self._record.read_bytes()) if self._record.exists() else {}
        return {name: _Lent(*row) for name, row in rows.items()}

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


def _part(content: bytes, keys: Sequence[str]) -> bytes:
    if keys and content.strip():
        with suppress(ValueError, AttributeError):
            return json.dumps({k: v for k, v in json.loads(content).items() if k in keys}).encode()
        return b"{}"
    return content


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


def replace_file(path: Path, content: bytes) -> None:
    """Whole or not at all, and for its owner alone."""
    draft = path.with_name(f".remit-{os.urandom(6).hex()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
