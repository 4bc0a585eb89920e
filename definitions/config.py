"""The user's settings, in `config.json` under `REMIT_HOME`."""

import fcntl
import json
import os
from pathlib import Path

from pydantic import Field, field_validator

from remit.policies.documents import Authored, Document, read_json
from remit.policies.durations import parse_duration
from remit.policies.problems import Invalid, suggest


class Config(Authored):
    """An absent key has its default. An empty one was unset on purpose."""

    default_backend: str = Field("", alias="default-backend")
    default_model: str = Field("", alias="default-model")
    default_alt_model: str = Field("", alias="default-alt-model")
    default_mission_policy: str = Field("default", alias="default-mission-policy")
    workspace_variables: str = Field("", alias="workspace-variables")
    headless_drivers: str = Field("", alias="headless-drivers")
    inbox_url: str = Field("", alias="inbox-url")
    approval_ceiling: str = Field("7d", alias="approval-ceiling")

    @field_validator("approval_ceiling")
    @classmethod
    def _is_a_duration(cls, text: str) -> str:
        if parse_duration(text or "7d") < 1:
            raise ValueError("an ask must stay open for at least 1s")
        return text or "7d"

    @field_validator("headless_drivers")
    @classmethod
    def _are_drivers(cls, text: str) -> str:
        for name in text.replace(",", " ").split():
            if name not in (known := ("claude-cli", "codex-cli")):
                raise ValueError(f'unknown driver "{name[:80]}".{suggest(name, known)}')
        return text

    @property
    def ceiling_s(self) -> float:
        return parse_duration(self.approval_ceiling)

    def envelope(self, chosen: str | None) -> str:
        """An empty `chosen` is an unset variable in a script, and must not mean the default."""
        if not (name := self.default_mission_policy if chosen is None else chosen):
            raise Invalid(
                "no envelope is chosen. Pass --policy NAME, "
                "or run `remit config set default-mission-policy default`."
            )
        return name

    def get(self, key: str) -> str:
        values: dict[str, str] = self.model_dump(by_alias=True)
        if key not in values:
            raise Invalid(f'unknown setting "{key}".{suggest(key, values)}')
        return values[key]


def read_config(home: Path) -> Config:
    path = home / "config.json"
    return read_json(path).parse(Config) if path.exists() else Config()


def write_config(home: Path, changes: dict[str, str]) -> Config:
    """Keeps the other keys, comments included. A bad value leaves the file as it was."""
    for key in changes:
        Config().get(key)
    Document("", "", changes).parse(Config)
    path, draft = home / "config.json", home / "config.json.new"
    with (home / "config.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        stored = read_json(path) if path.exists() else Document(str(path), "", {})
        if isinstance(stored.data, dict):
            stored.data.update(changes)
        config = stored.parse(Config)
        with draft.open("w", encoding="utf-8") as file:
            print(json.dumps(stored.data, indent=2, ensure_ascii=False), file=file, flush=True)
            os.fsync(file.fileno())
        draft.replace(path)
    return config
