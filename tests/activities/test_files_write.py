import asyncio
import errno
import os
import stat
import threading
from collections import Counter

import pytest

from remit.activities.tools.files import toolset as files
from remit.activities.tools.files import write as files_write
from remit.activities.tools.tool import ToolError
from tests.activities.sandboxed import AUTO, git
from tests.policies.test_containment import swapping

READ, RANGE, WRITE, EDIT, SED = files.TOOLS


@pytest.fixture
def known(workspace, run_tool):
    """Makes a file, and has the mission read it."""

    async def make(data, path="a"):
        (workspace / path).write_bytes(data)
        await run_tool(READ, path=path, force=True)
        return workspace / path

    return make


async def preview(tool, context, **args):
    return await tool.preview(tool.arguments(**args), context)


async def test_a_new_file_gets_its_directories_and_counts_as_read(workspace, run_tool):
    assert await run_tool(WRITE, path="x/y/a", content="é\n") == "Created x/y/a (3 bytes)"
    await run_tool(EDIT, path="x/y/a", old_string="é", new_string="two")
    await run_tool(WRITE, path="x/y/a", content="three\n")
    assert (workspace / "x/y/a").read_text() == "three\n"
    assert os.listdir(workspace / "x/y") == ["a"]


@pytest.mark.parametrize(
    ("tool", "args"),
    [
        (WRITE, {"content": "new"}),
        (EDIT, {"old_string": "old", "new_string": "new"}),
        (SED, {"pattern": "old", "replacement": "new"}),
    ],
)
async def test_a_change_needs_a_read_of_the_current_version(workspace, run_tool, tool, args):
    (workspace / "a").write_text("old")
    with pytest.raises(ToolError, match="has not been read"):
        await run_tool(tool, path="a", **args)
    await run_tool(READ, path="a")
    (workspace / "a").write_text("old!")
    with pytest.raises(ToolError, match="changed since"):
        await run_tool(tool, path="a", **args)
    assert (workspace / "a").read_text() == "old!"


async def test_a_partial_read_is_enough_to_edit_but_not_to_replace(workspace, run_tool):
    (workspace / "a").write_text("one\ntwo\n")
    await run_tool(RANGE, path="a", start_line=1, end_line=1)
    await run_tool(EDIT, path="a", old_string="one", new_string="1")
    with pytest.raises(ToolError, match="only part"):
        await run_tool(WRITE, path="a", content="")
    assert (workspace / "a").read_text() == "1\ntwo\n"


async def test_an_edit_keeps_line_ends_bom_stray_bytes_and_mode(known, run_tool):
    file = await known(b"\xef\xbb\xbfone\r\ntwo\r\ncaf\xe9")
    file.chmod(0o4751)
    await run_tool(EDIT, path="a", old_string="one\ntwo", new_string="1\n2\n3")
    assert file.read_bytes() == b"\xef\xbb\xbf1\r\n2\r\n3\r\ncaf\xe9"
    assert stat.S_IMODE(file.stat().st_mode) == 0o751


async def test_a_rewrite_keeps_line_ends_and_bom(known, run_tool):
    file = await known(b"\xef\xbb\xbfone\r\n")
    await run_tool(WRITE, path="a", content="1\n2\r\n")
    assert file.read_bytes() == b"\xef\xbb\xbf1\r\n2\r\n"


async def test_a_rewrite_may_not_lose_bytes_that_the_read_could_not_show(known, run_tool):
    await known(b"caf\xe9\n")
    with pytest.raises(ToolError, match="not UTF-8"):
        await run_tool(WRITE, path="a", content="caf\ufffd!\n")


@pytest.mark.parametrize(
    ("args", "result"),
    [
        ({"all": True}, r"\1&-\1&|\1&|ab"),
        ({"expect_replacements": 3}, r"\1&-\1&|\1&|ab"),
        ({"start_line": 2, "end_line": 2}, r"a.-a.|\1&|ab"),
        ({"end_line": 1, "all": True}, r"\1&-\1&|a.|ab"),
    ],
)
async def test_sed_is_literal_and_keeps_to_its_lines(known, run_tool, args, result):
    file = await known(b"a.-a.\na.\nab")
    await run_tool(SED, path="a", pattern="a.", replacement=r"\1&", **args)
    assert file.read_text().replace("\n", "|") == result


@pytest.mark.parametrize(
    ("tool", "args", "cause"),
    [
        (EDIT, {"old_string": "z", "new_string": ""}, "old_string was not found"),
        (EDIT, {"old_string": "a", "new_string": ""}, "3 matches.*replace_all"),
        (EDIT, {"old_string": "aa", "new_string": ""}, "2 matches"),
        (EDIT, {"old_string": "b", "new_string": "b"}, "nothing would change"),
        (EDIT, {"old_string": "a", "new_string": "x" * (6 << 20), "replace_all": True}, "16 MiB"),
        (SED, {"pattern": "a", "replacement": "", "expect_replacements": 2}, "has 3 matches"),
        (SED, {"pattern": "a", "replacement": "", "start_line": 2}, "not found in those lines"),
        (WRITE, {"content": "\ud800"}, "surrogate"),
        (WRITE, {"path": "dir", "content": ""}, "is a directory"),
        (WRITE, {"path": "new/", "content": ""}, "names a directory"),
        (WRITE, {"path": "pipe", "content": ""}, "not a regular file"),
        (WRITE, {"path": "a/b", "content": ""}, "not a directory"),
        (EDIT, {"path": "none", "old_string": "a", "new_string": ""}, "does not exist"),
    ],
)
async def test_a_call_that_would_fail_fails_in_its_preview_too(
    workspace, known, run_tool, make_context, tool, args, cause
):
    file = await known(b"aaa\nb\n")
    (workspace / "dir").mkdir()
    os.mkfifo(workspace / "pipe")
    with pytest.raises(ToolError, match=cause):
        await preview(tool, make_context(), **{"path": "a"} | args)
    with pytest.raises(ToolError, match=cause):
        await run_tool(tool, **{"path": "a"} | args)
    assert file.read_bytes() == b"aaa\nb\n"


async def test_a_read_only_file_is_not_replaced(known, run_tool):
    (await known(b"a")).chmod(0o444)
    with pytest.raises(ToolError, match="read-only"):
        await run_tool(WRITE, path="a", content="b")


@pytest.mark.parametrize(
    "path",
    [
        *(".git/config", ".GIT/config", "sub/.git", "sub/.Git./hooks/x", ".remit", ".ReMiT/a.json"),
        *("x/../.git/HEAD", "alias/config", "scripts/pre-commit", "conf/agents.toml"),
    ],
)
async def test_nothing_writes_to_git_or_remit(workspace, run_tool, make_context, path):
    (workspace / ".git").mkdir()
    (workspace / "alias").symlink_to(".git")
    (workspace / ".git/hooks").symlink_to("../scripts")
    (workspace / ".remit").symlink_to("conf")
    context = make_context({"default_action": "allow"}, approved=True)
    with pytest.raises(ToolError, match="no tool may change"):
        await run_tool(WRITE, context, path=path, content="")
    await run_tool(WRITE, context, path=".github/.gitignore", content="")


async def test_nothing_writes_to_the_directory_that_a_git_file_names(workspace, run_tool):
    (workspace / ".git").write_text("gitdir: store\n")
    with pytest.raises(ToolError, match="no tool may change"):
        await run_tool(WRITE, path="store/config", content="")


async def test_a_preview_is_the_diff_names_a_link_s_target_and_changes_nothing(
    workspace, known, run_tool, make_context
):
    file = await known(b"one\ntwo")
    (workspace / "link").symlink_to("a")
    shown = await preview(EDIT, make_context(), path="link", old_string="two", new_string="2\n")
    assert shown.summary == "change link, which leads to a (1 replacement)"
    assert shown.text == (
        "--- a/a\n+++ b/a\n@@ -1,2 +1,2 @@\n one\n-two\n\\ No newline at end of file\n+2\n"
    )
    created = await preview(WRITE, make_context(), path="d/new", content="x\n")
    assert created.text == "--- /dev/null\n+++ b/d/new\n@@ -0,0 +1,1 @@\n+x\n"
    assert (file.read_bytes(), sorted(os.listdir(workspace))) == (b"one\ntwo", ["a", "link"])
    await run_tool(EDIT, path="link", old_string="two", new_string="2")
    assert (file.read_bytes(), (workspace / "link").is_symlink()) == (b"one\n2", True)


@pytest.mark.parametrize("part_read", [False, True])
async def test_edits_are_no_oracle_for_a_withheld_file(
    workspace, run_tool, make_context, part_read
):
    (workspace / ".env").write_text("A=1\nKEY=right\n")
    if part_read:
        await run_tool(READ, path=".env", end_line=1)
    messages = set()
    for guess in ("KEY=right", "KEY=wrong"):
        with pytest.raises(ToolError) as refusal:
            await preview(EDIT, make_context(), path=".env", old_string=guess, new_string="")
        messages.add(str(refusal.value))
    assert len(messages) == 1


async def test_the_diff_of_a_withheld_file_shows_only_what_changes(known, make_context):
    await known(b"KEY=hush\nA=1\n", ".env")
    shown = await preview(EDIT, make_context(), path=".env", old_string="A=1", new_string="A=2")
    assert shown.text.endswith("@@ -2,1 +2,1 @@\n-A=1\n+A=2\n")


async def test_a_failed_write_leaves_the_old_file_and_no_draft(
    workspace, known, run_tool, monkeypatch
):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    file = await known(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        await run_tool(WRITE, path="a", content="new")
    assert (file.read_bytes(), os.listdir(workspace)) == (b"old", ["a"])


async def test_the_draft_is_synced_before_the_rename_and_the_directory_after(
    workspace, known, run_tool, monkeypatch
):
    file, syncs = await known(b"old"), []
    monkeypatch.setattr(
        os, "fsync", lambda fd: syncs.append((stat.S_ISDIR(os.fstat(fd).st_mode), file.read_text()))
    )
    await run_tool(WRITE, path="a", content="new")
    assert syncs == [(False, "old"), (True, "new")]


async def test_a_save_by_someone_else_during_a_write_is_not_lost(known, run_tool, monkeypatch):
    file = await known(b"old")
    monkeypatch.setattr(os, "fsync", lambda fd: file.write_text("theirs"))
    with pytest.raises(ToolError, match="changed while"):
        await run_tool(WRITE, path="a", content="mine")
    assert file.read_text() == "theirs"


async def test_a_write_cancelled_before_it_begins_writes_nothing(workspace, run_tool, monkeypatch):
    planning, cancelled, plan = threading.Event(), threading.Event(), files_write._plan

    def slow_plan(*args):
        planning.set()
        cancelled.wait()
        return plan(*args)

    monkeypatch.setattr(files_write, "_plan", slow_plan)
    task = asyncio.create_task(run_tool(WRITE, path="a", content="x"))
    await asyncio.to_thread(planning.wait)
    task.cancel()
    for _ in range(3):
        await asyncio.sleep(0)
    cancelled.set()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert os.listdir(workspace) == []


async def test_a_race_with_a_swapped_link_never_writes_outside(
    workspace, run_tool, make_context, monkeypatch
):
    outside = workspace.parent / "outside"
    outside.mkdir()
    (workspace / "dir").mkdir()
    (workspace / "link").symlink_to(outside)
    # The name is absent for an instant in each swap. Creating it would end the race.
    monkeypatch.setattr(os, "mkdir", lambda *args, **keywords: None)
    monkeypatch.setattr(os, "fsync", lambda fd: None)
    judge, outcomes = make_context().judge, Counter()
    with swapping(workspace / "dir", workspace / "link"):
        while min(outcomes["written"], outcomes["refused"]) < 50:
            try:
                path = f"dir/{outcomes.total()}"
                await run_tool(WRITE, make_context(judge=judge), path=path, content="x")
                outcomes["written"] += 1
            except (ToolError, OSError):
                outcomes["refused"] += 1
            assert os.listdir(outside) == []


@pytest.mark.parametrize("path", [".githooks/pre-commit", "shared.cfg", "alias", "up.git/config"])
async def test_nothing_writes_to_what_git_would_run_or_read(
    workspace, run_tool, make_context, path
):
    git(workspace, "init", "-q")
    git(workspace, "init", "-q", "--bare", "up.git")
    git(workspace, "config", "core.hooksPath", ".githooks")
    git(workspace, "config", "include.path", "../shared.cfg")
    (workspace / "alias").symlink_to("shared.cfg")
    with pytest.raises(ToolError, match="no tool may change"):
        await preview(WRITE, make_context(), path=path, content="")
    with pytest.raises(ToolError, match="no tool may change"):
        await run_tool(WRITE, make_context(**AUTO), path=path, content="")
    assert await run_tool(WRITE, path=".githooks.md", content="")


async def test_a_draft_has_no_name_while_it_is_written(workspace, known, run_tool, monkeypatch):
    file, listings = await known(b"KEY=old", ".env"), []
    monkeypatch.setattr(os, "fsync", lambda fd: listings.append(os.listdir(workspace)))
    await run_tool(WRITE, path=".env", content="KEY=new")
    assert (listings, file.read_text()) == ([[".env"], [".env"]], "KEY=new")


async def test_a_file_system_without_nameless_files_works(workspace, run_tool, monkeypatch):
    def open_(path, flags, *args, real=os.open, **keywords):
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            raise OSError(errno.EOPNOTSUPP, "Operation not supported")
        return real(path, flags, *args, **keywords)

    monkeypatch.setattr(os, "open", open_)
    await run_tool(WRITE, path="a", content="new")
    assert (os.listdir(workspace), (workspace / "a").read_text()) == (["a"], "new")
