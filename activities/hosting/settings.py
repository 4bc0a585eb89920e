"""A known agent's configuration files: the user's choice of model, and remit's own settings."""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from remit.activities.sandbox.job import SandboxError
from remit.definitions.profiles import Settings

Table = dict[str, Any]


def compose(
    settings: Settings, users: Path | None, env: Mapping[str, str], workspace: str
) -> Table:
    table, theirs = Table(), _read(users) if users else {}
    for dotted in settings.keep:
        *way, key = dotted.split(".")
        source = theirs
        for step in way:
            source = source.get(step) if isinstance(source, dict) else None
        if isinstance(source, dict) and key in source:
            target = table
            for step in way:
                target = target.setdefault(step, {})
            target[key] = source[key]
    table |= {key: env[name] for key, name in settings.from_options.items() if name in env}
    return table | _filled(settings.force, workspace)


def spell(table: Table, name: str) -> bytes:
    if name.endswith(".toml"):
        import tomlkit

        return tomlkit.dumps(table).encode()
    return json.dumps(table, default=str).encode()  # which is YAML too


def _filled(table: Table, workspace: str) -> Table:
    return {
        key.replace("{workspace}", workspace): (
            _filled(value, workspace) if isinstance(value, dict) else value
        )
        for key, value in table.items()
    }


def _read(path: Path) -> Any:
    import json5
    import yaml

    try:
        text = path.read_text("utf-8-sig")
        if path.suffix == ".toml":
            return tomllib.loads(text)
        if path.suffix == ".yaml":
            return yaml.safe_load(text)
        try:
            return json.loads(text or "{}")
        except ValueError:  # these agents allow comments, which only a far slower reader takes
            return json5.loads(text)
    except (OSError, ValueError, yaml.YAMLError) as error:
        cause = type(error).__name__  # its text may quote a key
        raise SandboxError(f"{path} cannot be read ({cause}). Mend it, or move it away") from None
