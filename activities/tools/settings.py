"""A toolset's `tools_policies`, which a chain writes as strings, as a typed model."""

import functools
from collections.abc import Mapping
from typing import Annotated, TypeVar, cast

from pydantic import BeforeValidator, ConfigDict, ValidationError

from remit.activities.tools.tool import Context, ToolError
from remit.policies.frozen import Frozen
from remit.policies.problems import suggest


def _split(value: str | tuple[str, ...]) -> tuple[str, ...]:
    parts = value.split(",") if isinstance(value, str) else value
    return tuple(filter(None, map(str.strip, parts)))


CommaList = Annotated[tuple[str, ...], BeforeValidator(_split)]


class Settings(Frozen):
    """The field `max_bytes` reads the key `_max_bytes`."""

    model_config = ConfigDict(alias_generator=lambda name: f"_{name}", extra="forbid")


S = TypeVar("S", bound=Settings)


def settings(context: Context, toolset: str, model: type[S]) -> S:
    return parse_settings(context.settings.get(toolset, {}), toolset, model)


def parse_settings(written: Mapping[str, str], toolset: str, model: type[S]) -> S:
    """A blank value is the default. An unknown key is an error: it may be a misspelt limit."""
    return cast(S, _parse(tuple(written.items()), toolset, model))


@functools.lru_cache(maxsize=256)
def _parse(written: tuple[tuple[str, str], ...], toolset: str, model: type[Settings]) -> Settings:
    try:
        return model.model_validate({key: text.strip() for key, text in written if text.strip()})
    except ValidationError as invalid:
        error = invalid.errors()[0]
    key = str(error["loc"][0])
    if error["type"] == "extra_forbidden":
        cause = "unknown key." + suggest(key, (f"_{name}" for name in model.model_fields))
    else:
        cause = f'"{dict(written)[key][:80]}" is not valid. {error["msg"]}.'
    raise ToolError(f"tools_policies.{toolset}.{key}: {cause} The chain's author must mend it")
