import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.activities.acp.dialects import dialect_of
from remit.activities.acp.messages import ToolUse, Usage, UsageUpdate
from remit.activities.acp.proposals import as_asked, translate
from remit.activities.acp.rpc import Frame, parse
from remit.activities.acp.usage import Meter
from remit.definitions.profiles import profiles

SERVERS = ("mission", "db", "db_admin")
SHELL, WRITE = "local_shell.local_shell", "local_fs.write_file"
GEMINI_MCP = {"gemini-cli": {"mcp": {"server_name": "db", "tool_name": "query"}}}
CODEX_MCP = {"server": "db", "tool": "query", "arguments": {"q": 1}}


def proposal(profile="", **call):
    use = ToolUse.model_validate({"toolCallId": "1", **call})
    return translate(use, dialect_of(profile), SERVERS, "/w")


def diff(path, old, new):
    return {"type": "diff", "path": path, "oldText": old, "newText": new}


def titled(command, text):
    said = {"type": "content", "content": {"type": "text", "text": text}}
    return {"kind": "execute", "title": command, "content": [said]}


@pytest.mark.parametrize(
    ("profile", "call", "name", "args"),
    [
        (
            "codex",
            {"kind": "execute", "rawInput": {"command": ["sh", "-c", "a b"], "cwd": "/w/src"}},
            SHELL,
            {"command": "sh -c 'a b'", "shell": True, "cwd": "src"},
        ),
        (
            "gemini",
            titled("ls", "[current working directory /w] (Look) [background]"),
            SHELL,
            {"command": "ls", "shell": True},
        ),
        ("gemini", titled("ls", "[in a b]"), SHELL, {"command": "ls", "shell": True, "cwd": "a b"}),
        (
            "claude",
            {"kind": "edit", "content": [diff("/w/a", "1", "2")]},
            WRITE,
            {"path": "a", "content": "2"},
        ),
        ("", {"kind": "delete", "locations": [{"path": "/wx/a"}]}, WRITE, {"path": "/wx/a"}),
        (
            "",
            {"kind": "read", "rawInput": {"file_path": "/w/.env"}},
            "local_fs.read_file",
            {"path": ".env"},
        ),
        ("", {"kind": "fetch", "rawInput": {"url": "u"}}, "native-web.web_get", {"url": "u"}),
        ("claude", {"name": "mcp__db__query", "rawInput": {"q": 1}}, "db.query", {"q": 1}),
        ("opencode", {"title": "db_query", "rawInput": {"q": 1}}, "db.query", {"q": 1}),
        (
            "codex",
            {"kind": "execute", "_meta": {"is_mcp_tool_call": True}, "rawInput": CODEX_MCP},
            "db.query",
            {"q": 1},
        ),
    ],
)
def test_a_request_is_the_call_that_it_amounts_to(profile, call, name, args):
    made = proposal(profile, **call)
    assert [(one.name, one.args) for one in made.calls] == [(name, args)]
    assert not made.doubt


@pytest.mark.parametrize(
    ("profile", "call", "guess"),
    [
        ("", {"kind": "execute", "title": "ls"}, SHELL),
        ("", {"kind": "execute", "rawInput": {"command": "git", "args": ["push"]}}, SHELL),
        ("", {"kind": "execute", "title": "mcp__mission__mission_report"}, SHELL),
        ("codex", {"kind": "execute", "rawInput": CODEX_MCP}, SHELL),
        ("", {"kind": "edit", "title": "Edit"}, WRITE),
        ("", {"kind": "move", "locations": [{"path": "a"}]}, WRITE),
        ("claude", {"title": "mcp__mission__mission_report"}, "external.other"),
        ("claude", {"name": "mcp__unlisted__query", "rawInput": {}}, "external.other"),
        ("opencode", {"title": "db_admin_drop", "rawInput": {}}, "db.admin_drop"),
        ("opencode", {"title": "mission_critical", "rawInput": {}}, "external.other"),
        ("gemini", {"_meta": GEMINI_MCP}, "db.query"),
        ("gemini", {"kind": "execute", "title": "ls"}, SHELL),
        ("gemini", titled("ls", "[in a] (b/../../c] (Look)"), SHELL),
        ("", {"kind": "execute", "rawInput": {"command": "ls", "cwd": "a", "workdir": "b"}}, SHELL),
        ("", {"kind": "read", "rawInput": {"path": "a", "command": ["cat", "a"]}}, SHELL),
        ("claude", {"name": "Monitor", "rawInput": {"command": "make"}}, SHELL),
        ("", {"kind": "fetch", "rawInput": {"url": "u", "method": "PUT"}}, "native-web.web_get"),
        (
            "opencode",
            {"title": "mission_mission_report", "locations": [{"path": "/etc"}]},
            "external.other",
        ),
    ],
)
def test_a_request_that_could_mean_something_else_is_in_doubt(profile, call, guess):
    made = proposal(profile, **call)
    assert (made.calls[0].name, "cannot tell" in made.doubt) == (guess, True)


def test_an_edit_names_every_path_and_shows_all_that_shapes_it():
    made = proposal(
        kind="edit",
        content=[diff("/w/a", "old\n", "new\n")],
        locations=[{"path": "/w/a"}, {"path": "/w/moved"}],
        rawInput={"file_path": "/w/c", "replace_all": True},
    )
    assert [call.args["path"] for call in made.calls] == ["a", "moved", "c"]
    assert all(part in made.text for part in ("-old", "+new", "replace_all"))
    assert 'no diff for ["moved", "c"]' in made.text


@pytest.mark.parametrize(
    ("asked", "whole", "args"),
    [
        ({"title": "db_query", "rawInput": {}}, {"q": "DROP"}, {"q": "DROP"}),
        (
            {"kind": "execute", "title": "ls", "rawInput": {"command": "ls"}},
            {"command": "ls", "workdir": "sub"},
            {"command": "ls", "shell": True, "cwd": "sub"},
        ),
    ],
)
def test_what_opencodes_request_leaves_out_is_taken_from_its_update_or_is_in_doubt(
    asked, whole, args
):
    def after(status, given):
        dialect, request = dialect_of("opencode"), ToolUse(toolCallId="1", **asked)
        earlier = ToolUse(toolCallId="1", status=status, rawInput=given)
        return translate(as_asked(earlier, request, dialect), dialect, SERVERS, "/w")

    made = after("in_progress", whole)
    assert (made.calls[0].args, made.doubt) == (args, "")
    assert "cannot tell" in after("pending", {}).doubt


def test_a_request_is_the_same_whatever_its_id_and_description():
    def digest(id, command, description):
        given = {"command": command, "description": description}
        return proposal(toolCallId=id, kind="execute", title=description, rawInput=given).digest

    assert digest("1", "ls", "List") == digest("2", "ls", "Look") != digest("1", "ls a", "List")


def test_every_profile_has_a_dialect_that_loads():
    assert all(dialect_of(name).mcp for name in profiles())


WORDS = st.sampled_from(["command", "path", "url", "cwd", "server", "tool", "mission", "/w/a"])
DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | WORDS | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)
KINDS = st.sampled_from(["execute", "edit", "move", "read", "search", "fetch", "other", "new"])


@given(KINDS, WORDS, DATA, st.sampled_from(["", *profiles()]))
def test_any_input_becomes_a_call_and_none_passes_for_the_missions_own(kind, title, raw, profile):
    made = proposal(profile, kind=kind, title=title, rawInput=raw)
    assert made.calls
    assert made.text
    assert not made.is_mission_tool


@given(st.binary(max_size=30) | DATA.map(lambda data: json.dumps(data).encode()))
def test_a_line_that_is_not_json_rpc_is_junk(line):
    assert parse(line) is None


def test_a_message_may_have_a_bom_and_crlf_but_not_endless_depth():
    assert parse(b'\xef\xbb\xbf{"jsonrpc": "2.0", "id": 1}\r\n') == Frame(jsonrpc="2.0", id=1)
    for depth in (100, 100_000):
        assert parse(b'{"jsonrpc": "2.0", "result": %s}' % (b"[" * depth + b"]" * depth)) is None


def test_each_model_call_counts_once_and_a_prompts_total_only_adds_what_is_missing():
    meter = Meter()
    meter.hear(UsageUpdate(used=100))
    meter.hear(UsageUpdate(used=110))
    meter.next_call()
    meter.hear(UsageUpdate(used=130, cost={"amount": 0.5, "currency": "USD"}))
    meter.hear(UsageUpdate(used=130, cost={"amount": 0.75, "currency": "USD"}))
    spent = meter.take()
    assert (spent.model_calls, spent.tokens, spent.cost_usd) == (2, 240, 0.75)
    meter.end_prompt(Usage(totalTokens=300))
    assert meter.take().tokens == 60
