"""A tool as an MCP server lists it, and its result, in remit's terms."""

import functools
import json
import re
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import mcp.types
import regex
from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import best_match
from pydantic import ConfigDict, model_validator
from referencing import Registry

from remit.activities.tools.browse.patterns import compile_regex
from remit.activities.tools.tool import (
    MAX_OUTPUT_BYTES,
    Arguments,
    Context,
    Output,
    Tool,
    ToolError,
)

_PATTERN_SECONDS = 0.1
_SCALAR = re.compile(r"true|false|-?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]+)?(?:e[-+]?[0-9]{1,2})?")
_OPENERS = {"patternProperties", "unevaluatedProperties", "allOf", "anyOf", "oneOf", "$ref", "if"}


class McpArguments(Arguments):
    model_config = ConfigDict(extra="allow")


def as_tool(
    server: str, listed: mcp.types.Tool, run: Callable[[McpArguments, Context], Awaitable[Output]]
) -> Tool[McpArguments]:
    class Typed(McpArguments):
        @model_validator(mode="before")
        @classmethod
        def _convert(cls, given: Any) -> Any:
            return _typed(listed.input_schema, given) if isinstance(given, dict) else given

    def screen(args: McpArguments, context: Context) -> None:
        _check(listed.input_schema, args.model_extra or {})

    return Tool(
        server,
        listed.name,
        listed.description or listed.title or listed.name,
        Typed,
        run,
        "effect",  # whatever the server's hints say
        screen=screen,
        schema=listed.input_schema,
    )


def _typed(schema: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """A chain's `args` are all text. Where the schema refuses that, it may take what it spells."""
    texts = {key: value.strip().lower() for key, value in given.items() if isinstance(value, str)}
    spelt = {key: json.loads(text) for key, text in texts.items() if _SCALAR.fullmatch(text)}
    if not spelt:
        return given
    try:
        before, after = _faults(schema, given), _faults(schema, given | spelt)
    except ToolError:
        return given  # the screen says why

    def is_better(key: str) -> bool:
        was, now = ({f.validator for f in one if [*f.path] == [key]} for one in (before, after))
        return bool(was and not now) or "type" in was - now

    return given | {key: value for key, value in spelt.items() if is_better(key)}


def _faults(schema: dict[str, Any], arguments: dict[str, Any]) -> list[ValidationError]:
    own = {key: value for key, value in schema.items() if key != "$schema"}
    # Most servers drop an unknown argument in silence, and so would run a misspelt dry run.
    if "properties" in own and not _OPENERS & own.keys():
        own.setdefault("additionalProperties", False)
    try:
        dialect = _bounded(validators.validator_for(schema, Draft202012Validator))
        # With an empty registry, a `$ref` to a URL is not fetched.
        return list(dialect(own, registry=Registry()).iter_errors(arguments))
    except Exception as error:  # a schema that is not valid fails in any number of ways
        raise ToolError(
            f"the server's schema for this tool cannot be checked: {str(error)[:200]}"
        ) from None


def _check(schema: dict[str, Any], arguments: dict[str, Any]) -> None:
    if fault := best_match(_faults(schema, arguments)):
        place = ".".join(map(str, fault.absolute_path)) or "arguments"
        message = fault.message
        message = f"{message[:150]} … {message[-150:]}" if len(message) > 300 else message
        takes = ", ".join(schema.get("properties", ())) or "no named arguments"
        raise ToolError(f"{place}: {message}. This tool takes: {takes}")


@functools.cache
def _bounded(dialect: Any) -> Any:
    return validators.extend(dialect, {"pattern": _pattern})  # type: ignore[no-untyped-call]


@functools.lru_cache(maxsize=64)
def _compiled(pattern: str) -> regex.Pattern[str] | None:
    try:
        return compile_regex(pattern, by_line=False)
    except ToolError:
        return None  # written for another engine, so the server is left to check it


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    """In place of a match by `re`, which has no timeout, on the worker's event loop."""
    compiled = isinstance(value, str) and _compiled(pattern)
    if compiled and not compiled.search(value, timeout=_PATTERN_SECONDS):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def value_of(result: mcp.types.CallToolResult) -> Any:
    text = "\n".join(map(_text, result.content))
    if len(encoded := text.encode()) > MAX_OUTPUT_BYTES:
        kept = encoded[:MAX_OUTPUT_BYTES].decode(errors="ignore")
        text = f"{kept}\n[Cut after {MAX_OUTPUT_BYTES} of {len(encoded)} bytes.]"
    if result.is_error:
        raise ToolError(text or "the tool failed, and its server gave no reason")
    return text if text or result.structured_content is None else result.structured_content


def _text(block: mcp.types.ContentBlock) -> str:
    match block:
        case mcp.types.TextContent(text=text):
            return text
        case mcp.types.EmbeddedResource(resource=mcp.types.TextResourceContents(text=text)):
            return text
        case mcp.types.EmbeddedResource(resource=resource):
            return f"[A binary resource is left out: {resource.uri}]"
        case mcp.types.ResourceLink():
            return f"[{block.name}: {block.uri}]"
        case _:
            return f"[Content of type {block.mime_type} is left out.]"
