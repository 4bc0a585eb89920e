from dataclasses import replace

import pytest

from remit.activities.tools.tool import ToolError
from remit.policies.containment import Root
from tests.activities import sandboxed
from tests.activities.sandboxed import AUTO, GIT, SECRET, commit, git, tree, write

home = sandboxed.home
LEFT_OUT = "[Left out, as the envelope withholds them: {}]\n"


@pytest.fixture
def call(run_tool, make_context):
    usual = make_context()
    return lambda verb, context=usual, **args: run_tool(GIT[verb], context, **args)


async def test_the_read_tools_describe_a_repository(call, workspace):
    commit(workspace, {"a": "one\n", "old": "moved\n"}, "First")
    commit(workspace, {"a": "one\ntwo\n"}, "Second\n\nThe body.")
    git(workspace, "tag", "-am", "A tag", "v1")
    git(workspace, "branch", "side", "HEAD~")
    git(workspace, "mv", "old", "né w")
    write(workspace, {"a": "one\ntwo\nthree\n", "fresh/b": ""})

    assert await call("status") == "## main\n M a\nR  old -> né w\n?? fresh/"
    assert "+three" in await call("diff")
    assert "rename to né w" in await call("diff")
    assert "né w" not in await call("diff", path="a")
    assert (await call("log", n=1)).endswith("Test Üser: Second\n")
    assert "Second" not in await call("log", path="old")
    assert "    The body.\n\ndiff --git a/a b/a" in await call("show", ref="v1")
    assert "+moved" in await call("show", ref="side")
    assert await call("show", ref="HEAD^{/First}:a") == "one\n"
    assert await call("show", ref="HEAD:") == "a\nold"
    assert [line[:6] for line in (await call("branch_list")).splitlines()] == ["* main", "  side"]
    lines = (await call("blame", path="a")).splitlines()
    assert lines[0].startswith(git(workspace, "rev-parse", "side")[:8])
    assert lines[1].endswith("Test Üser 2: two")


async def test_a_repository_with_no_commits_is_no_error(call, workspace):
    with pytest.raises(ToolError, match="not a git repository"):
        await call("status")
    git(workspace, "init", "-q")
    write(workspace, {"a": "one\n"})
    git(workspace, "add", "a")
    assert "+one" in await call("diff")
    assert await call("log") == "There are no commits yet."


async def test_withheld_files_are_left_out_and_the_result_says_so(call, workspace, make_context):
    commit(workspace, {".env": SECRET, "a": "one\n", ".aws/config": SECRET + "!"})
    write(workspace, {".env": SECRET + "2", "a": "two\n"})

    assert await call("status") == LEFT_OUT.format(".env") + "## main\n M a"
    for context in (make_context(), make_context(approved=True)):
        changes, first = await call("diff", context), await call("show", context, ref="HEAD")
        assert SECRET not in changes + first
        assert changes.startswith(LEFT_OUT.format(".env") + "diff --git a/a b/a")
        assert first.startswith(LEFT_OUT.format(".aws/config, .env"))
    assert await call("show", ref="HEAD:") == LEFT_OUT.format(".aws, .env") + "a"
    assert SECRET in await call("diff", make_context(**AUTO))


async def test_no_spelling_of_a_ref_reaches_a_withheld_file(call, workspace):
    commit(workspace, {".env": SECRET, ".aws/config": SECRET + "!", "sub/a": ""})
    blob, folder = (git(workspace, "rev-parse", f"HEAD:{name}") for name in (".env", ".aws"))
    git(workspace, "tag", "-am", "A blob", "tagged", blob)
    refs = ("HEAD:.env", "HEAD:./.env", "HEAD:sub/../.env", f"HEAD:{workspace}/.env", ":.env")
    for ref in (*refs, ":0:.env", blob, blob[:8], "tagged", folder, f"{folder}:config"):
        with pytest.raises(ToolError) as refusal:
            await call("show", ref=ref)
        assert SECRET not in str(refusal.value)
    with pytest.raises(ToolError, match="withholds"):
        await call("blame", path=".env")


async def test_a_rename_does_not_carry_a_withheld_file_into_view(call, workspace):
    commit(workspace, {'q"é/.env': f"{SECRET}\n" * 9})
    git(workspace, "mv", 'q"é/.env', "notes")
    assert SECRET not in await call("diff") + await call("diff", path="notes")
    git(workspace, "commit", "-qm", "Rename")
    assert SECRET not in await call("show", ref="HEAD")
    with pytest.raises(ToolError, match="withholds"):
        await call("show", ref="HEAD:notes")

    commit(workspace, {"notes": f"{SECRET}\n" * 9 + "mine\n"})
    blamed = await call("blame", path="notes")
    assert SECRET not in blamed
    assert blamed.endswith("10: mine")


async def test_naming_a_secret_asks_and_only_then_shows_it(call, workspace, make_context):
    commit(workspace, {".env": SECRET, ".npmrc": "token"})
    show, approved = GIT["show"], make_context(approved=True)
    assert await show.caution(show.arguments(ref="HEAD:.env"), make_context())
    assert await show.caution(show.arguments(ref="HEAD"), make_context()) is None
    assert await call("show", approved, ref="HEAD:.env") == SECRET
    assert SECRET in await call("blame", approved, path=".env")
    with pytest.raises(ToolError, match="withholds"):
        await call("show", approved, ref="HEAD:.npmrc")


async def test_arguments_are_never_options_or_pathspec_magic(call, workspace):
    commit(workspace, {"a": "1\n", "--stat": "1\n", "*": "1\n"})
    write(workspace, {"a": "plain\n", "--stat": "dashes\n", "*": "star\n"})
    before = tree(workspace)
    for path, line in (("--stat", "+dashes"), ("*", "+star")):
        patch = await call("diff", path=path)
        assert line in patch
        assert "+plain" not in patch
    assert await call("diff", path=":(glob)**") == "No tracked file differs from HEAD."
    assert (await call("blame", path="--stat")).endswith("dashes")
    for ref in ("--output=made", "--all", "HEAD\nHEAD", "HEAD..HEAD", "", "a\0"):
        with pytest.raises(ToolError, match="is not a commit"):
            await call("show", ref=ref)
    assert tree(workspace) == before


async def test_no_program_that_the_repository_names_is_run(call, workspace):
    commit(workspace, {"a": "one\n", ".gitattributes": "a diff=x filter=x=y\n"})
    write(workspace, {"a": "two\n", "run": "#!/bin/sh\necho INTRUDER; echo INTRUDER >&2\n"})
    keys = ("core.fsmonitor", "core.pager", "diff.external", "diff.x.textconv", "diff.x.command")
    for key in (*keys, "filter.x=y.clean", "gpg.program"):
        git(workspace, "config", key, f"{workspace}/run")
    assert "INTRUDER" in git(workspace, "diff")
    git(workspace, "config", "filter.x=y.required", "true")

    assert "-one\n+two\n" in await call("diff")
    assert "+one\n" in await call("show", ref="HEAD")
    assert (await call("blame", path="a")).endswith("two")
    assert await call("status") == "## main\n M a\n?? run"


async def test_a_subdirectory_shows_itself_alone(call, workspace, make_context):
    commit(workspace, {"outer": SECRET, ".gitignore": "*.log", "in/a": "one\n"}, "Both")
    commit(workspace, {"outer": SECRET + "2"}, "Outer")
    write(workspace, {"in/a": "two\n", "in/x.log": ""})
    inner = replace(make_context(), root=Root(f"{workspace}/in"))

    assert await call("status", inner) == "## main\n M a"
    assert (await call("diff", inner)).startswith("diff --git a/a b/a")
    assert "Outer" not in await call("log", inner)
    assert SECRET not in await call("show", inner, ref="HEAD~")
    assert await call("show", inner, ref="HEAD:a") == "one\n"
    assert (await call("blame", inner, path="a")).endswith("two")
    with pytest.raises(ToolError, match="outside the workspace"):
        await call("show", inner, ref="HEAD:../outer")


@pytest.mark.parametrize("toolset", ["native-git", "local_fs"])
async def test_allowed_dir_narrows_every_tool(call, workspace, make_context, toolset):
    commit(workspace, {"outer": SECRET, "in/a": "one\n"})
    write(workspace, {"outer": "", "in/a": "two\n"})
    context = make_context(settings={toolset: {"_allowed_dir": "in"}})
    assert await call("status", context) == "## main\n M in/a"
    assert SECRET not in await call("diff", context) + await call("show", context, ref="HEAD")
    with pytest.raises(ToolError, match="outside _allowed_dir"):
        await call("blame", context, path="outer")


async def test_allowed_dir_may_pick_a_repository_in_the_workspace(call, workspace, make_context):
    commit(workspace / "app", {"a": "one\n"})
    write(workspace, {"app/a": "two\n"})
    context = make_context(settings={"native-git": {"_allowed_dir": "app"}})
    assert (await call("diff", context, path="app/a")).startswith("diff --git a/app/a b/app/a")


@pytest.mark.parametrize("also", [{}, {".kube/config": "old\n"}], ids=["untracked", "tracked"])
async def test_a_directory_swapped_for_a_link_leads_to_no_withheld_file(call, workspace, also):
    commit(workspace, {"deploy/config": "x\n"} | also)
    write(workspace, {".kube/config": SECRET})
    (workspace / "deploy").rename(workspace / "moved")
    (workspace / "deploy").symlink_to(".kube")
    with pytest.raises(ToolError, match="beyond a link"):
        await call("blame", path="deploy/config")
    assert SECRET not in await call("diff") + await call("diff", path="deploy/config")
    assert await call("show", ref=":deploy/config") == "x\n"


@pytest.mark.parametrize("tracked", [False, True])
@pytest.mark.parametrize("verb", ["status", "diff", "branch_list"])
async def test_no_error_of_git_quotes_a_withheld_file(call, workspace, verb, tracked):
    git(workspace, "init", "-q")
    write(workspace, {".env": f"K={SECRET}\n"})
    if tracked:
        git(workspace, "add", ".env")
    (workspace / ".git/packed-refs").symlink_to("../.env")
    with pytest.raises(ToolError, match="packed-refs") as failure:
        await call(verb)
    assert SECRET not in str(failure.value)


async def test_masks_do_not_make_tracked_files_look_changed(call, workspace):
    names = (".npmrc", ".aws/config", "live", "site-packages/certifi/cacert.pem")
    commit(workspace, {name: name for name in names})
    (workspace / ".env").symlink_to("live")
    write(workspace, {".git/info/exclude": ".env"})
    assert await call("status") == "## main\nThe working tree is clean."
    assert await call("diff") == "No tracked file differs from HEAD."
