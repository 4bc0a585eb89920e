"""Writes `trusted_binaries` pins into the file that defines an envelope, and keeps all else."""

import codecs
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit

from remit.definitions.envelopes import SHIPPED, NamedEnvelope
from remit.policies.documents import read_text

_KEY = "trusted_binaries"


def write_pins(named: NamedEnvelope, pins: Mapping[str, str], home: Path) -> Path:
    """A shipped envelope is amended in the home's `agents.toml`. Returns the file."""
    path = (home / "agents.toml" if named.source == SHIPPED else Path(named.source)).resolve()
    exists = path.exists()
    text = read_text(path) if exists else ""
    hashes = {**named.envelope.trusted_binaries.hashes, **pins}
    plain = text.replace("\r\n", "\n")
    new = _in_toml(plain, named.name, hashes) if path.suffix == ".toml" else _in_json(plain, hashes)
    draft = path.with_name(f".{path.name}.new")
    marked = exists and path.read_bytes().startswith(codecs.BOM_UTF8)
    draft.write_text(new, "utf-8-sig" if marked else "utf-8", newline="\r\n" * (plain != text))
    if exists:
        os.chmod(draft, path.stat().st_mode)
    draft.replace(path)
    return path


def _in_toml(text: str, name: str, hashes: Mapping[str, str]) -> str:
    document = tomlkit.parse(text)
    table: Any = document
    for key in ("envelopes", name, _KEY, "hashes"):
        if key not in table:
            table[key] = {}
        table = table[key]
    table.update(hashes)
    return tomlkit.dumps(document)


def _in_json(text: str, hashes: Mapping[str, str]) -> str:
    """Splices, since writing the data back would lose the layout and repeated comment keys."""
    decoder, at = json.JSONDecoder(), text.index("{") + 1
    end = at

    def spelt(trusted: Mapping[str, Any]) -> str:
        return json.dumps({**trusted, "hashes": hashes}, indent=2).replace("\n", "\n  ")

    while text[at := _skip(text, end, ", \t\r\n")] != "}":
        key, after = decoder.raw_decode(text, at)
        start = _skip(text, after, ": \t\r\n")
        value, end = decoder.raw_decode(text, start)
        if key == _KEY:
            return text[:start] + spelt(value or {}) + text[end:]
    comma = "" if text[end - 1] == "{" else ","
    return f'{text[:end]}{comma}\n  "{_KEY}": {spelt({})}\n{text[at:]}'


def _skip(text: str, at: int, characters: str) -> int:
    while text[at] in characters:
        at += 1
    return at
