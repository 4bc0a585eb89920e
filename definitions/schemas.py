"""JSON Schemas for editors, from the models that load the files.

`python -m remit.definitions.schemas DIR` writes them.
"""

import json
import sys
from pathlib import Path
from typing import Any

from pydantic import Field, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import CoreSchema, core_schema

from remit.definitions.carveouts import CarveOuts
from remit.definitions.chain import Chain
from remit.definitions.declared.declaration import Fields
from remit.definitions.declared.settings import SettingsFile
from remit.definitions.external import RunConfig
from remit.definitions.script import Script, Turn
from remit.definitions.triggers import Trigger
from remit.policies.documents import Authored
from remit.policies.envelope import Envelope
from remit.policies.tables.form import EnvelopeTable, Grant


class AgentsToml(SettingsFile):
    envelopes: dict[str, EnvelopeTable] = Field(default_factory=dict)


_NULL = {"type": "null"}
_MODELS: dict[str, Any] = {
    "chain": Chain,
    "envelope": Envelope,
    "script": Script | tuple[Turn, ...],
    "declaration": Fields,
    "agents-toml": AgentsToml,
    "trigger": Trigger,
    "run-config": RunConfig,
    "sandbox-carveouts": CarveOuts,
}


class _AsAuthored(GenerateJsonSchema):
    """Adds what the loaders take before a model sees it: comments, nulls and bare verdicts."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        # A loaded default is not always how it is written: a duration loads as a number.
        inner: CoreSchema = schema["schema"]
        converted = inner["type"] == "function-before"
        written = self.generate_inner(inner) if converted else super().default_schema(schema)
        if isinstance(written.get("type"), str) and "enum" not in written:
            return written | {"type": [written["type"], "null"]}
        choices = written.pop("anyOf") if "anyOf" in written else None
        if choices is None:
            return {"anyOf": [written, _NULL]}
        return written | {"anyOf": [*(choice for choice in choices if choice != _NULL), _NULL]}

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        written, model = super().model_schema(schema), schema["cls"]
        if issubclass(model, Authored) and model.takes_comments:
            written["patternProperties"] = {r"^(//|\$schema)": {}}
        if issubclass(model, Grant):
            return {"anyOf": [{"enum": ["allow", "approve", "deny"]}, written]}
        return written


def schemas() -> dict[str, str]:
    """Each file's name and text."""
    texts = {}
    for name, model in _MODELS.items():
        schema = TypeAdapter(model).json_schema(schema_generator=_AsAuthored)
        schema = {"$schema": _AsAuthored.schema_dialect, **schema, "title": f"remit {name}"}
        texts[f"{name}.schema.json"] = json.dumps(schema, indent=2, ensure_ascii=False) + "\n"
    return texts


def main(arguments: list[str]) -> None:
    if len(arguments) != 1:
        sys.exit("Name the directory to write to: python -m remit.definitions.schemas DIR")
    directory = Path(arguments[0])
    directory.mkdir(parents=True, exist_ok=True)
    for name, text in schemas().items():
        (directory / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
