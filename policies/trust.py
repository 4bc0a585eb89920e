"""Trusted binaries: which file a program's name stands for, and whether it is the pinned one."""

import hashlib
import os
import shutil
import time
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from remit.policies.containment import under
from remit.policies.envelope import Envelope, TrustedBinaries
from remit.policies.problems import Invalid
from remit.policies.wording import entries, shown

_SETTLED_NS = 2 * 10**9


class Untrusted(Exception):
    """The text says why, and how to mend it."""


class Program(NamedTuple):
    found: str
    """Where `PATH` has it."""
    real: str


class Trust:
    def __init__(self, trusted: TrustedBinaries, search_path: str) -> None:
        self._trusted, self._search_path = trusted, search_path

    def check(self, word: str) -> Program:
        """Raises `Untrusted`."""
        program = resolve(word, self._search_path)
        if not program:
            cause = "is a relative path" if word.find("/") > 0 else "was not found"
            raise Untrusted(f"{shown(word)} {cause}, so trusted_binaries cannot vouch for it")
        dirs, hashes, real = self._trusted.dirs, self._trusted.hashes, program.real
        if dirs and not any(under(real, os.path.realpath(directory)) for directory in dirs):
            raise Untrusted(f"{shown(real)} is in none of the directories of trusted_binaries")
        if hashes and (real not in hashes or digest(real) != hashes[real]):
            cause = "has changed since it was pinned" if real in hashes else "is not pinned"
            raise Untrusted(f"{shown(real)} {cause} in trusted_binaries (see `remit policy trust`)")
        return program


def resolve(word: str, search_path: str) -> Program | None:
    """Relative paths resolve to nothing, and relative entries of `PATH` are passed over."""
    if "\0" in word or ("/" in word and not word.startswith("/")):
        return None
    absolute = ":".join(entry for entry in search_path.split(":") if entry.startswith("/"))
    found = shutil.which(word, path=absolute)
    return Program(found, os.path.realpath(found)) if found else None


def name_of(word: str, search_path: str) -> str:
    """An absolute path counts as its basename only if that name leads to the same file."""
    if not word.startswith("/"):
        return word
    name = os.path.basename(word)
    written, named = resolve(word, search_path), resolve(name, search_path)
    return name if written and named and written.real == named.real else word


def digest(path: str) -> str | None:
    """The file's SHA-256, or None if it cannot be read."""
    try:
        if not os.path.isfile(path):
            return None
        stat = os.stat(path)
        # File times are coarse: a file that just changed could change again and look the same.
        settled = time.time_ns() - stat.st_ctime_ns > _SETTLED_NS
        read = _digest if settled else _digest.__wrapped__
        return read(path, (stat.st_dev, stat.st_ino, stat.st_size, stat.st_ctime_ns))
    except OSError:
        return None


@lru_cache(maxsize=1024)
def _digest(path: str, _version: tuple[int, ...]) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def pins_for(programs: Iterable[str], search_path: str) -> dict[str, str]:
    """Entries for `trusted_binaries.hashes`. Raises `Invalid` for a program that cannot be read."""
    pins, missing = {}, []
    for word in programs:
        program = resolve(word, search_path)
        if program and (sha256 := digest(program.real)):
            pins[program.real] = sha256
        else:
            missing.append(f"{shown(word)} is no readable program on PATH. Give its absolute path.")
    if missing:
        raise Invalid(*missing)
    return pins


def allowlisted_programs(envelope: Envelope, search_path: str) -> tuple[list[str], list[str]]:
    """The programs that the envelope's allowlists name: those that are installed, and the rest."""
    names = sorted(
        {
            entry.split()[0]
            for rule in envelope.rules
            for condition in rule.when
            if rule.action == "allow" and condition.op == "command_prefix_allowlist"
            for entry in entries(condition.value)
        }
    )
    installed = [name for name in names if resolve(name, search_path)]
    return installed, [name for name in names if name not in installed]
