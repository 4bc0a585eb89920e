import socket

import pytest
from mcp import types

from remit.activities.tools.mcp.schema import as_tool, value_of
from remit.activities.tools.tool import ToolError

DRAFT_7 = "http://json-schema.org/draft-07/schema#"


def screen(schema, arguments):
    tool = as_tool("s", types.Tool(name="t", input_schema={"type": "object"} | schema), None)
    args = tool.arguments.model_validate(arguments)
    tool.screen(args, None)
    return args.model_dump(mode="json", by_alias=True, exclude_unset=True)


def one(**schema):
    return {"properties": {"a": schema}}


@pytest.mark.parametrize(
    ("schema", "arguments"),
    [
        ({}, {"_x": None, "model_config": 1, "a-b": [{}]}),
        (one() | {"additionalProperties": True}, {"b": 1}),
        (one() | {"allOf": [{"properties": {"b": {}}}]}, {"b": 1}),
        (one(pattern=r"^\p{L}+$"), {"a": "é"}),
        (one(pattern="(unfinished"), {"a": "x"}),
    ],
)
def test_what_the_schema_allows_reaches_the_envelope_unchanged(schema, arguments):
    assert screen(schema, arguments) == arguments


@pytest.mark.parametrize(
    ("schema", "arguments", "cause"),
    [
        (one() | {"required": ["a"]}, {}, "'a' is a required property. This tool takes: a"),
        (one(), {"b": 1}, "'b' was unexpected"),
        (one(type="boolean"), {"a": "yes"}, "a: 'yes' is not of type 'boolean'"),
        (one(type="boolean"), {"a": "1"}, "a: '1' is not of type 'boolean'"),
        (one(type="integer", minimum=5), {"a": "1"}, "a: 1 is less than the minimum"),
        (one(type="number"), {"a": "1e999"}, "is not of type 'number'"),
        (one(items=[{"type": "string"}]) | {"$schema": DRAFT_7}, {"a": [1]}, "a.0: 1 is not"),
        (one(pattern="^x$"), {"a": "y\nx"}, "does not match"),
        (one(pattern="(a|aa)+$"), {"a": "a" * 80 + "!"}, "cannot be checked: regex timed out"),
        (one(type="nonsense"), {"a": 1}, "cannot be checked"),
        ({"$ref": "#"}, {}, "cannot be checked"),
    ],
)
def test_what_the_schema_does_not_allow_is_refused(schema, arguments, cause):
    with pytest.raises(ToolError, match=cause):
        screen(schema, arguments)


def test_a_schema_cannot_make_the_worker_fetch_a_url():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        with pytest.raises(ToolError, match="cannot be checked"):
            screen({"$ref": f"http://127.0.0.1:{listener.getsockname()[1]}/"}, {})
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_result_is_its_text_or_else_its_data():
    content = [
        {"type": "text", "text": "one"},
        {"type": "resource", "resource": {"uri": "x://a", "text": "two"}},
        {"type": "resource", "resource": {"uri": "x://b", "blob": "AA=="}},
        {"type": "resource_link", "name": "c", "uri": "x://c"},
        {"type": "image", "data": "AA==", "mimeType": "image/png"},
    ]
    assert value_of(types.CallToolResult.model_validate({"content": content})).splitlines() == [
        *("one", "two", "[A binary resource is left out: x://b]", "[c: x://c]"),
        "[Content of type image/png is left out.]",
    ]
    assert value_of(types.CallToolResult(content=[], structured_content={"n": 1})) == {"n": 1}


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        (one(type="integer"), "-1", -1),
        (one(type="number"), "2.5", 2.5),
        (one(type="boolean"), "False", False),
        (one(enum=[1, 2]), "2", 2),
        (one(anyOf=[{"type": "integer"}, {"type": "null"}]), "1", 1),
        (one(**{"$ref": "#/$defs/n"}) | {"$defs": {"n": {"type": "integer"}}}, "1", 1),
        (one(type=["string", "integer"]), "1", "1"),
        (one(), "true", "true"),
    ],
)
def test_text_becomes_a_number_or_boolean_only_where_text_is_refused(schema, text, value):
    judged = screen(schema, {"a": text})["a"]
    assert (judged, type(judged)) == (value, type(value))
