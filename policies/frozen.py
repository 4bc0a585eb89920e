"""The base of every value that crosses a layer."""

from pydantic import BaseModel, ConfigDict


class Frozen(BaseModel):
    # Deferred, so that a command pays only for the models that it uses.
    model_config = ConfigDict(frozen=True, defer_build=True)
