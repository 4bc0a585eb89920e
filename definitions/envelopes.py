"""Finds an envelope by its name or path. A workspace adds names, and never redefines one."""

import hashlib
import json
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Self

from remit.definitions.places import Tier, named, regular
from remit.policies.documents import MAX_FILE_BYTES, Document, decode, parse_json
from remit.policies.envelope import Envelope
from remit.policies.frozen import Frozen
from remit.policies.problems import Invalid, Problem, refuse, suggest
from remit.policies.shipped import shipped_envelopes
from remit.policies.tables.layers import Layers, tables_in
from remit.policies.toml import read_toml

PREFIX = "hitl-policy-"
SHIPPED = "shipped"


class NamedEnvelope(Frozen):
    name: str
    source: str
    """The file that defines it, or `shipped`."""
    envelope: Envelope
    body: bytes
    """The JSON to pin: a JSON file's own bytes. It loads back to `envelope`."""

    @property
    def text(self) -> str:
        return self.body.decode("utf-8-sig")

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.body).hexdigest()

    @classmethod
    def compiled(cls, name: str, source: str, envelope: Envelope) -> Self:
        data = {"version": 1, "default_action": envelope.default_action}
        data |= envelope.model_dump(mode="json", by_alias=True, exclude_defaults=True)
        text = json.dumps(data, indent=2, ensure_ascii=False) + "\n"
        return cls(name=name, source=source, envelope=envelope, body=text.encode())

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with path.open("rb") as file:
                raw = file.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            message = f"{str(error.strerror).lower()}. Check the envelope's path."
            raise Invalid(Problem(message, str(path))) from None
        document = parse_json(decode(raw, str(path)), str(path))
        return cls(
            name=path.name.removeprefix(PREFIX).removesuffix(".json"),
            source=str(path),
            envelope=document.parse(Envelope),
            body=raw,
        )


class Envelopes:
    """Within one directory, a JSON file comes before a table of `agents.toml`."""

    def __init__(self, directories: dict[Tier, Path]) -> None:
        self._directories = {t: path for t, path in directories.items() if t != Tier.SHIPPED}
        self._tomls: dict[Tier, Document | None] = {}
        self._layers: dict[Tier, Layers] = {}

    def resolve(self, reference: str) -> NamedEnvelope:
        """`reference` is a name, a file name or a path."""
        name = reference.removeprefix(PREFIX).removesuffix(".json")
        is_file_name = reference == f"{PREFIX}{name}.json"
        if "/" in reference or (reference.lower().endswith(".json") and not is_file_name):
            return NamedEnvelope.read(Path(reference))
        found = self.find(name)
        if not is_file_name or not os.path.isfile(reference):
            if found is None:
                raise Invalid(f'unknown envelope "{reference}".{suggest(name, self.names())}')
            return found
        here = NamedEnvelope.read(Path(reference))
        if found and found.envelope != here.envelope:
            raise Invalid(
                f"{reference} is both a file here and another envelope ({found.source}). "
                f"Write ./{reference} for the file, or {name} for the other."
            )
        return found or here

    def find(self, name: str, last: Tier = Tier.WORKSPACE) -> NamedEnvelope | None:
        """Looks no further than the tier `last`. A broken file is an error, not passed over."""
        for tier in (tier for tier in self._directories if tier <= last):
            if path := self.files[tier].get(name):
                return NamedEnvelope.read(regular(path))
            if name in self.layers(tier):
                toml = self.toml(tier)
                source = toml.source if toml and name in tables_in(toml) else SHIPPED
                return NamedEnvelope.compiled(name, source, self.layers(tier)[name])
        return None

    def names(self, last: Tier = Tier.WORKSPACE) -> list[str]:
        """Without those of an `agents.toml` that does not load."""
        names = set(shipped_envelopes())
        for tier in (tier for tier in self._directories if tier <= last):
            names.update(self.files[tier])
            try:
                names.update(self.layers(tier))
            except Invalid:
                continue
        return sorted(names)

    def ignored(self) -> Iterator[Problem]:
        """The files and tables whose name belongs to another envelope."""
        taken = self.names(Tier.HOME)
        for name, path in self.files.get(Tier.WORKSPACE, {}).items():
            if name in taken:
                message = f'ignored: a workspace cannot redefine "{name}". Rename the file.'
                yield Problem(message, str(path), warning=True)
        files = self.files[Tier.HOME]
        for tier in self._directories:
            files = self.files[tier] | files
            try:
                if not (toml := self.toml(tier)):
                    continue
                written = tables_in(toml)
            except Invalid:
                continue  # whoever needs the file is told
            for name in sorted(written.keys() & files.keys()):
                message = f"ignored: {files[name]} has this name. Rename or remove one."
                yield toml.problem(("envelopes", name), message, warning=True)

    @cached_property
    def files(self) -> dict[Tier, dict[str, Path]]:
        return {tier: dict(named(path, PREFIX)) for tier, path in self._directories.items()}

    def toml(self, tier: Tier) -> Document | None:
        """The tier's `agents.toml`, if it has one."""
        if tier in self._directories and tier not in self._tomls:
            path = self._directories[tier] / "agents.toml"
            self._tomls[tier] = read_toml(regular(path)) if os.path.lexists(path) else None
        return self._tomls.get(tier)

    def layers(self, tier: Tier) -> Layers:
        """The envelopes written as tables, up to and including the tier's own."""
        if tier == Tier.SHIPPED:
            return shipped_envelopes()
        if tier not in self._layers:
            below, toml = self.layers(Tier(tier - 1)), self.toml(tier)
            refuse(self.json_parents(toml, tier) if toml else ())
            self._layers[tier] = below.with_file(toml, tier == Tier.HOME) if toml else below
        return self._layers[tier]

    def json_parents(self, toml: Document, tier: Tier) -> Iterator[Problem]:
        """Each `extends` of a name that a JSON file owns. It would get a table in its place."""
        below = self.layers(Tier(tier - 1))
        own = {name: path for name, path in self.files.get(tier, {}).items() if name not in below}
        owners = own | self.files[Tier.HOME]
        for name, table in tables_in(toml).items():
            if path := owners.get(table.extends):
                fix = "Write that envelope as a table and remove the file, or extend another."
                message = f'"{table.extends}" is {path}, and JSON cannot be extended. {fix}'
                yield toml.problem(("envelopes", name, "extends"), message)
