import asyncio
import os
import re
import threading
from collections import Counter

import pytest

from remit.activities.tools.browse import grep as browse_grep
from remit.activities.tools.browse import toolset as browse
from remit.activities.tools.browse import walk as browse_walk
from remit.activities.tools.tool import ToolError
from tests.policies.test_containment import swapping

LIST, GREP, FIND, STAT, COUNT = browse.TOOLS


def plant(directory, tree):
    for name, data in tree.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(data.encode() if isinstance(data, str) else data)


@pytest.fixture
def limited(make_context):
    return lambda **keys: make_context(settings={"native-fs-browse": keys})


@pytest.fixture
def project(workspace):
    names = ("README.md", "src/a.py", "src/b.ts", "src/deep/c.py", "node_modules/m.py", ".git/HEAD")
    plant(workspace, dict.fromkeys(names, "one\nneedle\n"))


@pytest.fixture
def secrets(workspace):
    plant(workspace, dict.fromkeys(("a", ".env", ".ssh/config", "sub/id_rsa", "state/db"), "KEY\n"))
    plant(workspace.parent, {"outside/b": "KEY\n"})
    (workspace / "out").symlink_to("../outside")
    (workspace / "env-link").symlink_to(".env")


async def test_a_listing_is_sorted_and_marks_directories(project, run_tool):
    assert (await run_tool(LIST)).splitlines() == [
        *("README.md", "src/"),
        "[Left out 1 ignored. Name an ignored path to look in it.]",
    ]
    listing = await run_tool(LIST, path="src", recursive=True)
    assert listing == "src/a.py\nsrc/b.ts\nsrc/deep/\nsrc/deep/c.py"
    assert await run_tool(LIST, path="node_modules") == "node_modules/m.py"


async def test_following_offsets_lists_each_entry_once(workspace, run_tool, limited):
    names = [f"file-{number:03}" for number in range(50)]
    plant(workspace, dict.fromkeys(names, ""))
    listed, offset = [], 0
    while offset is not None:
        text = await run_tool(LIST, limited(_max_output_bytes="100"), offset=offset)
        listed += re.findall(r"file-\d+", text)
        offset = int(more[1]) if (more := re.search(r"offset=(\d+)", text)) else None
    assert listed == names


@pytest.mark.parametrize(
    ("tool", "args", "keys", "absent", "note"),
    [
        (LIST, {"max_depth": 9}, {"_max_list_depth": "2"}, "c.py", "to depth 2"),
        (LIST, {"recursive": True}, {"_max_list_scan": "5"}, "b.ts", "_max_list_scan"),
        (LIST, {"recursive": True}, {"_list_extensions": "PY,.md"}, "b.ts", "_list_extensions"),
        (LIST, {"recursive": True}, {"_skip_dir_names": "deep"}, "c.py", "node_modules/m.py"),
        (LIST, {"recursive": True}, {"_denied_path_substrings": "deep/"}, "deep", "Left out 1"),
        (LIST, {}, {"_allowed_dir": "src"}, "README", "src/a.py"),
        (FIND, {"pattern": "*.py"}, {"_max_find_results": "1"}, "c.py", "after 1 files"),
        (FIND, {"pattern": "*.py"}, {"_max_find_depth": "2"}, "c.py", "_max_find_depth"),
        (GREP, {"pattern": "one", "path": "."}, {"_max_grep_matches": "2"}, "b.ts", "after 2"),
        (GREP, {"pattern": "one", "path": "."}, {"_max_output_bytes": "20"}, "a.py", "after 1"),
        (GREP, {"pattern": "one", "path": "."}, {"_max_read_bytes": "5"}, ":one", "Left out 4"),
    ],
)
async def test_each_limit_holds_and_shows(
    project, run_tool, limited, tool, args, keys, absent, note
):
    text = await run_tool(tool, limited(**keys), **args)
    assert absent not in text
    assert note in text


async def test_browsing_keeps_to_the_paths_set_for_local_fs(project, run_tool, make_context):
    keys = {"_denied_path_substrings": "src/", "_max_read_bytes": "1"}
    text = await run_tool(GREP, make_context(settings={"local_fs": keys}), pattern="one", path=".")
    assert text == "README.md:1:one\n[Left out 1 that _denied_path_substrings lists.]"


@pytest.mark.parametrize(
    ("pattern", "path", "found"),
    [
        ("*.py", "", "src/a.py src/deep/c.py"),
        ("**/*.py", "", "src/a.py src/deep/c.py"),
        ("./src/*.{py,ts}", "", "src/a.py src/b.ts"),
        ("src/**", "", "src/a.py src/b.ts src/deep/c.py"),
        ("deep/*", "src", "src/deep/c.py"),
        ("src/deep/*", "src", "src/deep/c.py"),
        ("[A-Z]*.m?", "", "README.md"),
        ("!a.py", "src", "No files match."),
    ],
)
async def test_find_matches_names_or_paths(project, run_tool, pattern, path, found):
    assert (await run_tool(FIND, pattern=pattern, path=path)).replace("\n", " ") == found


@pytest.mark.parametrize(
    ("args", "numbers"),
    [
        ({"pattern": "a.c"}, [1]),
        ({"pattern": "a.c", "regex": True}, [1, 2, 4]),
        ({"pattern": "^a.c$", "regex": True}, [1, 2]),
        ({"pattern": r"\Aabc\Z", "regex": True}, [2]),
        ({"pattern": r"c(?!\s)", "regex": True, "end_line": 2}, [1, 2]),
        ({"pattern": r"c\s+a", "regex": True}, []),
        ({"pattern": "^$", "regex": True}, [3]),
        ({"pattern": "(?i)É", "regex": True}, [4]),
        ({"pattern": "c", "start_line": 2, "end_line": 3}, [2]),
    ],
)
@pytest.mark.parametrize("path", [".", "f"])
async def test_grep_goes_by_line_however_the_file_was_saved(
    workspace, run_tool, monkeypatch, args, numbers, path
):
    monkeypatch.setattr(browse_grep, "BLOCK_BYTES", 4)
    lines = ["a.c", "abc", "", "é abc"]
    expected = "\n".join(f"f:{number}:{lines[number - 1]}" for number in numbers) or "No matches."
    for data in ("\n".join(lines).encode(), "\r\n".join([*lines, ""]).encode("utf-8-sig")):
        plant(workspace, {"f": data})
        assert await run_tool(GREP, path=path, **args) == expected


async def test_grep_skips_what_is_not_text_and_clips_long_lines(workspace, run_tool):
    plant(workspace, {"bin": b"hit\0", "min.js": "x" * 9000 + "hit" + "y" * 9000})
    os.mkfifo(workspace / "pipe")
    text = await run_tool(GREP, pattern="hit", path=".")
    assert text == f"min.js:1:…{'x' * 100}hit{'y' * 297}…"


async def test_odd_names_stay_on_one_line_and_stay_text(workspace, run_tool):
    plant(workspace, {"a\nb": "", "caf\udce9": "", "é": ""})
    assert (await run_tool(LIST)).splitlines() == [r'"a\nb"', r'"caf\udce9"', "é"]


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("(a|aa)+$", "took over"),
        ("(", "not a valid"),
        ("(" * 2000 + ")" * 2000, "not a valid"),
        ("a{999999999}", "too many repeats"),
        ("((a{999}){999}){999}", "too many repeats"),
        ("(" * 40 + "a" + ")+" * 40, "too many repeats"),
        ("(?x)a{99 999 999}", "not supported"),
        ("(?R)", "not supported"),
        ("a\nb", "line break"),
    ],
    ids=lambda value: value[:12],
)
async def test_no_regex_can_hang_the_worker(workspace, run_tool, monkeypatch, pattern, cause):
    monkeypatch.setattr(browse_grep, "MATCH_SECONDS", 0.05)
    plant(workspace, {"f": "a" * 80 + "!"})
    with pytest.raises(ToolError, match=cause):
        await run_tool(GREP, pattern=pattern, path=".", regex=True)


async def test_a_regex_that_is_slow_only_across_lines_still_works(workspace, run_tool, monkeypatch):
    monkeypatch.setattr(browse_grep, "_GLANCE_SECONDS", 0.001)
    plant(workspace, {"f": "aaaaaa\n" * 50 + "!\nab\n"})
    assert await run_tool(GREP, pattern="(a|a[^!b])+[bc]", path="f", regex=True) == "f:52:ab"


async def test_walks_leave_out_what_is_withheld_and_say_so(
    workspace, secrets, run_tool, make_context
):
    context = make_context(closed=[workspace / "state"], approved=True)
    assert (await run_tool(GREP, context, pattern="KEY", path=".")).splitlines() == [
        "a:1:KEY",
        "[Left out 1 that the envelope asks about (use read_file): .env.]",
        "[Left out 2 that the envelope denies.]",
    ]
    assert (await run_tool(LIST, context, recursive=True)).splitlines() == [
        *(".env", "a", "env-link@", "out@", "sub/"),
        "[Left out 2 that the envelope denies.]",
    ]
    assert "id_rsa" not in await run_tool(FIND, context, pattern="*")
    for path in ("out", "state"):
        with pytest.raises(ToolError, match=r"outside the workspace|own state"):
            await run_tool(LIST, context, path=path)


@pytest.mark.parametrize(("tool", "args"), [(GREP, {"pattern": "KEY"}), (COUNT, {})])
@pytest.mark.parametrize("path", [".env", "env-link"])
async def test_a_named_secret_is_read_only_once_approved(
    secrets, run_tool, make_context, tool, args, path
):
    assert await tool.caution(tool.arguments(path=path, **args), make_context())
    assert await tool.caution(tool.arguments(path="a", **args), make_context()) is None
    for context in (make_context(), make_context("acpx", approved=True)):
        with pytest.raises(ToolError, match="withholds"):
            await run_tool(tool, context, path=path, **args)
    read = await run_tool(tool, make_context(approved=True), path=path, **args)
    assert read in (".env:1:KEY", {"lines": 1, "words": 1, "bytes": 4})


async def test_stat_describes_a_file_unless_it_is_denied(workspace, secrets, run_tool):
    os.utime(workspace / ".env", (0, 86400))
    (workspace / ".env").chmod(0o640)
    assert await run_tool(STAT, path="env-link") == {
        "path": ".env",
        "type": "file",
        "size": 4,
        "mode": "0640",
        "modified": "1970-01-02T00:00:00+00:00",
    }
    assert (await run_tool(STAT, path="."))["type"] == "directory"
    for path, cause in [("sub/id_rsa", "withholds"), ("none", "does not exist")]:
        with pytest.raises(ToolError, match=cause):
            await run_tool(STAT, path=path)


async def test_counts_do_not_depend_on_where_blocks_end(workspace, run_tool, monkeypatch):
    plant(workspace, {"f": "one two\r\n\n  three é"})
    for size in range(1, 8):
        monkeypatch.setattr(browse, "BLOCK_BYTES", size)
        assert await run_tool(COUNT, path="f") == {"lines": 3, "words": 4, "bytes": 20}


async def test_a_walk_that_is_out_of_time_says_so(project, run_tool, monkeypatch):
    monkeypatch.setattr(browse_walk, "WALK_SECONDS", -1)
    assert "Use a narrower path" in await run_tool(GREP, pattern="one", path=".")


async def test_a_cancelled_walk_stops_and_closes_what_it_opened(workspace, run_tool, monkeypatch):
    plant(workspace, {f"d/{number}": "" for number in range(20)})
    began, opened, walks = threading.Event(), [], []
    real_open, real_check = browse_grep.open_entry, browse_walk.Walk.check

    def open_until_cancelled(entry):
        opened.append(entry.path)
        began.set()
        walks[0]._stop.wait()
        return real_open(entry)

    monkeypatch.setattr(browse_walk.Walk, "check", lambda w: walks.append(w) or real_check(w))
    monkeypatch.setattr(browse_grep, "open_entry", open_until_cancelled)
    task = asyncio.create_task(run_tool(GREP, pattern="x", path="."))
    await asyncio.to_thread(began.wait)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert opened == ["d/0"]
    held = [os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")]
    assert [path for path in held if path.startswith(str(workspace))] == []


async def test_a_race_with_a_swapped_link_never_searches_outside(workspace, run_tool, make_context):
    plant(workspace.parent, {"workspace/dir/f": "hit inside", "outside/f": "hit outside"})
    (workspace / "link").symlink_to("../outside")
    judge, outcomes = make_context().judge, Counter()
    with swapping(workspace / "dir", workspace / "link"):
        while outcomes.total() < 300 or not outcomes[True]:
            text = await run_tool(GREP, make_context(judge=judge), pattern="hit", path=".")
            assert "hit outside" not in text
            outcomes["hit inside" in text] += 1
