import asyncio
import threading
from dataclasses import replace

import pytest

from remit.activities.tools.git.repository import Git
from remit.activities.tools.tool import ToolError
from remit.policies.containment import Root
from tests.activities import sandboxed
from tests.activities.sandboxed import AUTO, GIT, SECRET, commit, git, until, write

home = sandboxed.home


@pytest.fixture
def approved(make_context):
    return make_context(approved=True)


@pytest.fixture
def call(run_tool, approved):
    return lambda verb, context=approved, **args: run_tool(GIT[verb], context, **args)


@pytest.fixture
def preview(approved):
    async def preview(verb, **args):
        return (await GIT[verb].preview(GIT[verb].arguments(**args), approved)).text

    return preview


async def test_changes_are_previewed_staged_and_committed(call, preview, workspace):
    commit(workspace, {"a": "one\n", "gone": "x", "was-file": "y", ".gitignore": "*.log"})
    for name in ("gone", "was-file"):
        (workspace / name).unlink()
    write(workspace, {"a": "two\n", "-n *": "", "was-file/b": "", "x.log": "", ".env": SECRET})

    shown = await preview("add", paths=["."])
    assert "Stage:\n  -n *\n  a\n  gone\n  was-file\n  was-file/b\n" in shown
    assert git(workspace, "diff", "--cached") == ""
    assert (await call("add", paths=".")).startswith(
        "[Left out, as the envelope withholds them: .env]"
    )

    shown = await preview("commit", message="--amend\n\nWhy.")
    assert shown.startswith("Commit on main as Test Üser <user@example.com>:\n  A -n *\n  M a\n")
    assert "Message:\n--amend\n\nWhy." in shown
    assert "-one\n+two" in shown
    assert (await call("commit", message="--amend\n\nWhy.")).startswith("Committed")
    assert git(workspace, "log", "--format=%cn: %s") == "Test Üser: --amend\nTest Üser: A change"
    assert git(workspace, "status", "--short") == "?? .env"


async def test_the_first_commit_and_an_unstage_before_it_work(call, workspace):
    git(workspace, "init", "-q")
    write(workspace, {"a": "", "b": ""})
    await call("add", paths=["a", "b"])
    await call("restore", paths=["b"], staged=True)
    await call("commit", message="First")
    assert git(workspace, "ls-tree", "--name-only", "HEAD") == "a"


async def test_a_secret_is_staged_only_if_the_approval_names_it(call, workspace, make_context):
    commit(workspace, {"a": ""})
    write(workspace, {".env": SECRET})
    with pytest.raises(ToolError, match="withholds them"):
        await call("add", make_context(), paths=[".env"])
    await call("add", paths=[".env"])
    assert git(workspace, "show", ":.env") == SECRET


async def test_a_commit_leaves_a_masked_tracked_file_as_it_was(call, preview, workspace):
    commit(workspace, {".npmrc": "old", "a": "one"})
    write(workspace, {".npmrc": SECRET, "a": "two"})
    git(workspace, "add", "-A")
    assert SECRET not in await preview("commit", message="Both")
    await call("commit", message="Both")
    assert git(workspace, "status", "--short") == ""


@pytest.mark.parametrize(
    ("verb", "args", "cause"),
    [
        ("add", {"paths": ["*.py"]}, "does not exist"),
        ("add", {"paths": ["a"]}, "nothing to stage"),
        ("add", {"paths": ["../x"]}, "outside the workspace"),
        ("commit", {"message": "m"}, "Call git_add first"),
        ("restore", {"paths": ["a"]}, "nothing to restore"),
        ("checkout_branch", {"branch": "a"}, "no branch a"),
        ("checkout_branch", {"branch": "main", "create": True}, "exists"),
        ("checkout_branch", {"branch": "--orphan=x", "create": True}, "not a valid branch"),
        ("checkout_branch", {"branch": "@{-1}"}, "not a valid branch"),
    ],
)
async def test_a_call_that_cannot_succeed_spares_an_ask(preview, workspace, verb, args, cause):
    commit(workspace, {"a": ""})
    with pytest.raises(ToolError, match=cause):
        await preview(verb, **args)


async def test_a_commit_needs_an_identity_and_follows_conditional_includes(call, workspace, home):
    commit(workspace, {"a": ""})
    git(workspace, "rm", "-q", "a")
    write(home, {".gitconfig": "", "work": '[user]\nname = "A \\"B\\" C"\nemail = w@example.com\n'})
    with pytest.raises(ToolError, match=r"git config --global user\.name"):
        await call("commit", message="m")
    write(home, {".gitconfig": f'[includeIf "gitdir:{workspace}/"]\npath = work\n'})
    await call("commit", message="m")
    assert git(workspace, "log", "-1", "--format=%an %ae") == 'A "B" C w@example.com'


async def test_a_commit_hook_runs_confined_and_may_refuse(call, workspace, make_context):
    commit(workspace, {"a": ""})
    git(workspace, "rm", "-q", "a")
    write(workspace, {".env": SECRET, ".git/hooks/pre-commit": "#!/bin/sh\ncat .env\n"})
    with pytest.raises(ToolError, match=r"\.env: Permission denied"):
        await call("commit", message="m")

    tool = GIT["commit"]
    assert await tool.caution(tool.arguments(message="m"), make_context()) is None
    git(workspace, "add", ".env")
    assert "its hooks can read" in await tool.caution(tool.arguments(message="m"), make_context())


async def test_a_cancelled_commit_leaves_no_lock(call, workspace):
    commit(workspace, {"a": ""})
    git(workspace, "rm", "-q", "a")
    hook = '#!/bin/sh\ntest "$1" = prepared && touch up && sleep 600\nexit 0\n'
    write(workspace, {".git/hooks/reference-transaction": hook})
    task = asyncio.create_task(call("commit", message="m"))
    await until((workspace / "up").exists)
    assert list(workspace.rglob("*.lock"))
    task.cancel()
    await asyncio.wait([task])
    assert list(workspace.rglob("*.lock")) == []


async def test_switching_branches_is_previewed_and_keeps_changes(call, preview, workspace):
    commit(workspace, {"a": "main", "b": "", ".env": "main"})
    await call("checkout_branch", branch="fix/ü", create=True)
    commit(workspace, {"a": "fix", ".env": "fix"})
    write(workspace, {"b": "unsaved"})

    shown = await preview("checkout_branch", branch="main")
    assert shown == "Switch from fix/ü to main. These files change:\n  M .env\n  M a"
    await call("checkout_branch", branch="main")
    assert [(workspace / n).read_text() for n in ("a", ".env", "b")] == [
        "main",
        "main",
        "unsaved",
    ]


async def test_a_remote_branch_can_be_checked_out(call, workspace):
    commit(workspace, {"a": ""})
    git(workspace, "update-ref", "refs/remotes/origin/theirs", "HEAD")
    await call("checkout_branch", branch="theirs")
    assert git(workspace, "branch", "--show-current") == "theirs"


@pytest.mark.parametrize(
    ("who", "name"),
    [({"approved": True}, "dots/.bashrc"), (AUTO, ".remit/agents.toml"), (AUTO, "hooks/pre-push")],
)
async def test_checkout_and_restore_respect_the_wall(call, workspace, make_context, who, name):
    commit(workspace, {"a": ""})
    git(workspace, "config", "core.hooksPath", "hooks")
    git(workspace, "switch", "-qc", "side")
    commit(workspace, {name: "committed"})
    context = make_context(**who)

    write(workspace, {name: "edited"})
    with pytest.raises(ToolError, match="no tool may"):
        await call("restore", context, paths=["."])
    git(workspace, "switch", "-qf", "main")
    with pytest.raises(ToolError, match="no tool may"):
        await call("checkout_branch", context, branch="side")
    assert not (workspace / name).exists()


async def test_restore_shows_what_is_lost_and_spares_withheld_files(call, preview, workspace):
    commit(workspace, {"a": "one\n", "sub/b": "b", ".env": "old"})
    write(workspace, {"a": "two\n", ".env": SECRET})
    (workspace / "sub/b").unlink()
    shown = await preview("restore", paths=["."])
    assert "Discard for good the changes to:\n  a\n  sub/b\n" in shown
    assert "+two" in shown
    assert SECRET not in shown
    await call("restore", paths=["."])
    assert git(workspace, "status", "--short") == "M .env"


async def test_a_read_only_envelope_refuses_every_change(call, workspace, make_context):
    commit(workspace, {"a": ""})
    with pytest.raises(ToolError, match="denies every write"):
        await call("checkout_branch", make_context("read_only", approved=True), branch="x")


async def test_in_a_subdirectory_nothing_beyond_it_changes(call, workspace, approved):
    commit(workspace, {"outer": "one", "in/a": "one", ".gitignore": "*.log"})
    git(workspace, "branch", "old")
    commit(workspace, {"outer": "two"})
    write(workspace, {"in/a": "two", "in/x.log": ""})
    inner = replace(approved, root=Root(f"{workspace}/in"))

    await call("checkout_branch", inner, branch="new", create=True)
    await call("add", inner, paths=["."])
    await call("commit", inner, message="Inner")
    assert git(workspace, "show", "--format=", "--name-status", "new") == "M\tin/a"
    await call("checkout_branch", inner, branch="main")
    assert git(workspace, "status", "--short") == ""
    with pytest.raises(ToolError, match=r"\.\./outer, outside the workspace"):
        await call("checkout_branch", inner, branch="old")
    git(workspace, "rm", "-q", "outer")
    with pytest.raises(ToolError, match=r"\.\./outer, outside the workspace"):
        await call("commit", inner, message="Outer")


async def test_a_linked_worktree_works(call, workspace, tmp_path):
    commit(tmp_path / "main", {"a": "one", ".env": SECRET})
    git(tmp_path / "main", "worktree", "add", "-q", workspace)
    write(workspace, {"a": "two"})
    await call("add", paths=["a"])
    await call("commit", message="Linked")
    assert await call("status") == "## workspace\nThe working tree is clean."
    assert SECRET not in await call("show", ref="HEAD~")
    assert git(tmp_path / "main", "show", "workspace:a") == "two"


async def test_adding_previews_what_new_files_hold(preview, workspace):
    commit(workspace, {".npmrc": SECRET})
    write(workspace, {"new.py": "fresh\n", "blob": "\0", "copy": SECRET, ".env": SECRET + "!"})
    (workspace / "link").symlink_to(".env")
    shown = await preview("add", paths=["."])
    assert "+++ b/new.py\n@@ -0,0 +1,1 @@\n+fresh" in shown
    assert "blob is binary" in shown
    assert "link is a link to .env" in shown
    assert SECRET not in shown


async def test_adding_sifts_its_paths_off_the_event_loop(call, workspace, monkeypatch):
    commit(workspace, {"a": ""})
    write(workspace, {"a": "changed", "b": ""})
    threads, withholds = set(), Git.withholds
    monkeypatch.setattr(
        Git, "withholds", lambda *args: threads.add(threading.get_ident()) or withholds(*args)
    )
    await call("add", paths=["."])
    assert threads
    assert threading.get_ident() not in threads


@pytest.mark.parametrize(
    ("tracked", "work"),
    [("notes", "notes/work"), ("notes/deep/a", "notes"), ("notes", "notes/x.log")],
)
async def test_untracked_work_in_a_tracked_paths_place_is_kept(call, workspace, tracked, work):
    commit(workspace, {tracked: "one", ".gitignore": "*.log"})
    git(workspace, "branch", "old")
    commit(workspace, {tracked: "two"})
    (workspace / "notes").rename(workspace.parent / "away")
    write(workspace, {work: "days of work"})
    with pytest.raises(ToolError, match="would delete notes"):
        await call("restore", paths=["."])
    with pytest.raises(ToolError, match="notes"):
        await call("checkout_branch", branch="old")
    assert (workspace / work).read_text() == "days of work"


async def test_a_switch_may_turn_a_tracked_file_into_a_directory_and_back(call, workspace):
    commit(workspace, {"notes": "file"})
    git(workspace, "switch", "-qc", "side")
    git(workspace, "rm", "-q", "notes")
    commit(workspace, {"notes/a": "inner"})
    await call("checkout_branch", branch="main")
    await call("checkout_branch", branch="side")
    assert (workspace / "notes/a").read_text() == "inner"
