import os
import subprocess
import threading

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from remit.activities.tools.browse import patterns as browse_patterns
from remit.activities.tools.browse.walk import Walk
from remit.activities.tools.files.access import FileSettings
from tests.activities.test_browse import FIND, plant

FILES = ("a.py", "b", "#c", "a/a.py", "a/b/a", "a/b/c.py", "a/c/b", "c/a/b.log", "c/b/a.py")
SEGMENTS = ("a", "b", "c", "*", "**", "*.py", "?", "[ab]", "[!a]*", r"\#c", "#c", "[z-a]")

patterns = st.tuples(
    st.sampled_from(["", "", "!"]),
    st.sampled_from(["", "", "/"]),
    st.lists(st.sampled_from(SEGMENTS), min_size=1, max_size=3).map("/".join),
    st.sampled_from(["", "", "/", " "]),
).map("".join)
ignore_files = st.lists(patterns, max_size=4)


def git(directory, *args):
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", "-C", directory, *args]
    return subprocess.run(command, env=environment, capture_output=True, check=True).stdout.decode()


def test_a_walk_ignores_what_git_ignores(workspace, make_context):
    plant(workspace, dict.fromkeys(FILES, ""))
    git(workspace, "init")
    context = make_context()

    @settings(max_examples=150)
    @given(ignore_files, ignore_files, ignore_files)
    @example(["*", "!*/", "!*.py"], [], [])
    @example(["a/**", "!a/b/", "!a/b/a"], [], [])
    @example(["[", "b\\"], [], [])
    @example(["*.py"], ["!a.py"], ["b"])
    def check(top, nested, excluded):
        plant(workspace, {".gitignore": "\r\n".join(top).encode("utf-8-sig")})
        plant(workspace, {"a/.gitignore": "\n".join(nested)})
        plant(workspace, {".git/info/exclude": "\n".join(excluded)})
        walk = Walk(context, FileSettings(), threading.Event())
        found = {entry.path for entry in walk.entries(".", 9) if entry.kind == "file"}
        assert found == set(git(workspace, "ls-files", "--others", "--exclude-standard").split())

    check()


@pytest.mark.parametrize(
    ("path", "keys", "found"),
    [
        ("a/b", {}, "a/b/kept.c"),
        ("a/b/build", {}, "a/b/build/out.c"),
        ("a/b", {"_use_gitignore": "false"}, "a/b/build/out.c a/b/kept.c a/b/x.c a/b/y.c"),
    ],
)
async def test_ignore_files_above_the_start_apply_below_it(
    workspace, run_tool, make_context, path, keys, found
):
    plant(workspace, {".gitignore": "build/\na/b/x.c", "a/.gitignore": "/b/y.c"})
    plant(workspace, dict.fromkeys(("a/b/kept.c", "a/b/x.c", "a/b/y.c", "a/b/build/out.c"), ""))
    context = make_context(settings={"native-fs-browse": keys})
    assert (await run_tool(FIND, context, pattern="*.c", path=path)).split() == found.split()


async def test_no_ignore_file_can_hang_a_walk(workspace, run_tool, monkeypatch):
    monkeypatch.setattr(browse_patterns, "MATCH_SECONDS", 0.05)
    plant(workspace, {".gitignore": "*[ab]" * 30 + "[cd]", "a" * 200: ""})
    (workspace / "A").mkdir()
    os.mkfifo(workspace / "A/.gitignore")
    assert "A/.gitignore" in await run_tool(FIND, pattern="*")
