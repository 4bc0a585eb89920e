import hashlib
import os
import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.activities.tools.files import read as files_read
from remit.activities.tools.files import toolset as files
from remit.activities.tools.files.access import after_lines
from remit.activities.tools.tool import MAX_OUTPUT_BYTES, ToolError
from tests.policies.test_containment import swapping

READ, RANGE, *_ = files.TOOLS


@pytest.fixture
def limited(make_context):
    return lambda **keys: make_context(settings={"local_fs": keys})


def numbered(count):
    return "".join(f"line {number}\n" for number in range(1, count + 1))


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (b"", ""),
        (b"a\nb", "a\nb"),
        (b"\xef\xbb\xbfgr\xc3\xbc\xc3\x9f\r\n", "grüß\r\n"),
        (b"caf\xe9\n", "caf\ufffd\n"),
    ],
)
async def test_a_read_gives_plain_content_and_notes_the_version(
    workspace, run_tool, seen, data, text
):
    (workspace / "a").write_bytes(data)
    assert await run_tool(READ, path="./a") == text
    assert (seen["a"].sha256, seen["a"].whole) == (hashlib.sha256(data).hexdigest(), True)


@pytest.mark.parametrize(
    ("start", "end", "text", "whole"),
    [
        (2, 2, "b\x0c\n", False),
        (2, 9, "b\x0c\nc", False),
        (0, 1, "a\n", False),
        (1, 3, "a\nb\x0c\nc", True),
        (1, 10**30, "a\nb\x0c\nc", True),
    ],
)
async def test_a_range_includes_both_ends(workspace, run_tool, seen, start, end, text, whole):
    (workspace / "a").write_text("a\nb\x0c\nc")
    assert await run_tool(RANGE, path="a", start_line=start, end_line=end) == text
    assert seen["a"].whole is whole


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ({"path": "none"}, "does not exist"),
        ({"path": "none/a"}, "does not exist"),
        ({"path": "a/b"}, "is a file, not a directory"),
        ({"path": "."}, "is a directory"),
        ({"path": "pipe"}, "not a regular file"),
        ({"path": "../x"}, "outside the workspace"),
        ({"path": "~/x"}, "outside the workspace"),
        ({"path": "a\0"}, "NUL"),
        ({"path": "a", "start_line": 3}, "ends at line 2"),
        ({"path": "a", "start_line": 10**30}, "ends at line 2"),
        ({"path": "a", "start_line": 2, "end_line": 1}, "before start_line"),
    ],
)
async def test_a_bad_read_names_its_cause(workspace, run_tool, args, cause):
    (workspace / "a").write_text("1\n2\n")
    os.mkfifo(workspace / "pipe")
    with pytest.raises(ToolError, match=cause):
        await run_tool(READ, **args)


async def test_a_binary_file_needs_force(workspace, run_tool):
    (workspace / "a").write_bytes(b"a\0b")
    with pytest.raises(ToolError, match="force"):
        await run_tool(READ, path="a")
    assert await run_tool(READ, path="a", force=True) == "a\ufffdb"


async def test_following_the_notes_of_cut_reads_gives_the_whole_file(
    workspace, run_tool, limited, seen, monkeypatch
):
    monkeypatch.setattr(files_read, "BLOCK_BYTES", 37)
    (workspace / "a").write_text(numbered(200))
    pages, start = [], 1
    while start:
        text = await run_tool(READ, limited(_max_output_bytes="100"), path="a", start_line=start)
        page, _, note = text.partition("[")
        assert len(page) <= 100
        pages.append(page)
        start = note and int(re.search(r"start_line=(\d+)", note)[1])
    assert "".join(pages) == numbered(200)
    assert not seen["a"].whole


async def test_an_overlong_line_is_cut_and_says_so(workspace, run_tool):
    (workspace / "a").write_text("x" * 40_000 + "\nnext\n")
    head, note = (await run_tool(READ, path="a")).split("\n")
    assert head == "x" * 32768
    assert "Line 1 is cut" in note
    assert "start_line=2" in note


async def test_a_large_file_is_read_only_by_range(workspace, run_tool):
    (workspace / "a").write_text(numbered(300_000))
    with pytest.raises(ToolError, match="start_line and end_line"):
        await run_tool(READ, path="a")
    assert await run_tool(READ, path="a", start_line=299_999) == "line 299999\nline 300000\n"
    os.truncate(workspace / "a", files_read.MAX_FILE_BYTES + 1)
    with pytest.raises(ToolError, match="256 MiB"):
        await run_tool(READ, path="a", start_line=1)


async def test_no_limit_still_stops_at_what_any_tool_may_hold(workspace, run_tool, limited):
    (workspace / "a").write_text("x" * (MAX_OUTPUT_BYTES + 1))
    context = limited(_max_read_bytes="0", _max_output_bytes="-1")
    text = await run_tool(READ, context, path="a", start_line=1)
    assert text.index("\n") == MAX_OUTPUT_BYTES


async def test_the_model_s_window_sizes_the_output_when_nothing_else_does(
    workspace, run_tool, limited
):
    (workspace / "a").write_text("x" * 1000)
    assert "after 300 bytes" in await run_tool(READ, limited(_model_context_tokens="400"), path="a")


async def test_a_small_read_never_leaves_the_event_loop(workspace, make_context):
    (workspace / "a").write_text("text")
    with pytest.raises(StopIteration) as finished:
        READ.run(READ.arguments(path="a"), make_context()).send(None)
    assert finished.value.value.value == "text"


async def test_settings_narrow_the_paths_also_through_links(workspace, run_tool, limited):
    for name in ("src/a", "src/dist/b", "src2/c"):
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).write_text(name)
    (workspace / "src/out").symlink_to("../src2/c")
    (workspace / "src/in").symlink_to("dist/b")
    context = limited(_allowed_dir="src", _denied_path_substrings=" /dist/ , .lock")
    assert await run_tool(READ, context, path="src/a") == "src/a"
    for path, key in [("src2/c", "_allowed"), ("src/out", "_allowed"), ("src/in", "_denied")]:
        with pytest.raises(ToolError, match=key):
            await run_tool(READ, context, path=path)


async def test_an_allowed_dir_above_the_workspace_does_not_widen_it(workspace, run_tool, limited):
    (workspace / "a").write_text("inside")
    (workspace.parent / "b").write_text("outside")
    assert await run_tool(READ, limited(_allowed_dir=".."), path="a") == "inside"
    with pytest.raises(ToolError, match="outside the workspace"):
        await run_tool(READ, limited(_allowed_dir=".."), path="../b")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"_max_read_bytes": "1MB"}, 'local_fs._max_read_bytes: "1MB" is not valid'),
        ({"_alowed_dir": "src"}, '_alowed_dir: unknown key. Did you mean "_allowed_dir"'),
    ],
)
async def test_a_bad_setting_is_named(run_tool, limited, keys, message):
    with pytest.raises(ToolError, match=message):
        await run_tool(READ, limited(**keys), path="a")


async def test_a_range_is_no_way_round_a_rule_on_read_file(workspace, run_tool, make_context):
    (workspace / "a").write_text("private")
    when = [{"key": "path", "op": "eq", "value": "a"}]
    rule = {"tool": "read_file", "action": "deny", "when": when}
    context = make_context({"default_action": "allow", "rules": [rule]}, approved=True)
    with pytest.raises(ToolError, match="withholds"):
        await run_tool(RANGE, context, path="a", start_line=1, end_line=1)


async def test_a_race_with_a_swapped_link_never_reads_a_secret(workspace, make_context):
    (workspace / "a").write_text("plain")
    (workspace / ".env").write_text("secret")
    (workspace / "link").symlink_to(".env")
    judge, outcomes = make_context().judge, Counter()
    with swapping(workspace / "a", workspace / "link"):
        while min(outcomes["plain"], outcomes["asked"]) < 100:
            context = make_context(judge=judge)
            if judge.withheld(context.root.locate("a").resolved):
                outcomes["asked"] += 1
                continue
            try:
                outcomes[(await READ.run(READ.arguments(path="a"), context)).value] += 1
            except (ToolError, OSError):
                outcomes["refused"] += 1
            assert "secret" not in outcomes


@given(st.text("a\n", max_size=8).map(str.encode), st.integers(0, 10))
def test_skipping_lines_agrees_with_splitting_them(data, count):
    assert after_lines(data, count) == len(b"".join(data.splitlines(keepends=True)[:count]))
