import asyncio
import os
from dataclasses import replace

import pytest

from remit.policies.containment import Root
from tests.activities import sandboxed
from tests.activities.sandboxed import (
    AUTO,
    SECRET,
    SHELL,
    bash,
    commit,
    failing,
    git,
    job,
    tree,
    until,
    write,
)

home = sandboxed.home
HOOK = "#!/bin/sh\necho hooked\n"


async def doubt(context, line):
    return await SHELL.caution(SHELL.arguments(command=line, shell=True), context)


def controls(git_dir):
    """Ways to make git run something later, by way of this directory."""
    names = ("config", "config.worktree", "commondir", "hooks/pre-commit")
    return [
        *(f"mkdir -p {git_dir}/hooks; echo x > {git_dir}/{name}" for name in names),
        f"rm {git_dir}/config",
        f"mv {git_dir}/hooks {git_dir}/old",
        f"mv {git_dir} {git_dir}-old",
    ]


@pytest.mark.parametrize("who", [AUTO, {"approved": True}, {}])
async def test_hooks_config_and_dot_remit_can_be_neither_changed_nor_created(
    make_context, workspace, who
):
    commit(workspace, {"a": "a", "kept/.remit/agents.toml": ""})
    commit(workspace / "vendor/lib", {"b": "b"})
    write(workspace, {"vendor/lib/.git/hooks/pre-commit": HOOK})
    attempts = [*controls(".git"), *controls("vendor/lib/.git"), "mv vendor v", "git config a.b c"]
    attempts += ["mkdir -p .remit; touch .remit/x", "rmdir .remit", "touch kept/.remit/x"]
    before = tree(workspace)

    assert await failing(make_context(**who), *attempts) == attempts
    assert tree(workspace) == before


@pytest.mark.parametrize("who", [AUTO, {"approved": True}])
async def test_an_approved_commit_works_under_the_users_name(make_context, workspace, home, who):
    commit(workspace, {"a": "a"})
    write(home, {".config/git/ignore": "*.swp\n"})
    write(workspace, {"b": "b", "b.swp": "", ".git/hooks/pre-commit": HOOK})
    line = (
        "git stash -uq && git stash pop -q && git add -A && git commit -qm New && git switch -c x"
    )
    result = await bash(make_context(**who), line)

    assert result["success"], result
    assert "hooked" in result["stderr"]
    assert git(workspace, "log", "-1", "--format=%an %ae %s") == "Test Üser user@example.com New"
    assert git(workspace, "ls-files") == "a\nb"


async def test_adding_everything_passes_over_masked_files(make_context, workspace):
    commit(workspace, {"a": "a"})
    write(workspace, {"b": "b", "[x] y.key": SECRET, ".aws/credentials": SECRET})
    assert (await bash(make_context(approved=True), "git add -A"))["success"]
    assert git(workspace, "ls-files") == "a\nb"


async def test_an_unapproved_command_writes_to_git_only_if_it_is_git(make_context, workspace):
    commit(workspace, {"a": "a"})
    context = make_context()
    assert not (await bash(context, "git branch one && touch .git/x"))["success"]
    assert (await bash(context, "cd . && git branch two"))["success"]
    assert git(workspace, "branch", "--format=%(refname:short)") == "main\ntwo"


async def test_what_the_configuration_points_at_is_protected_too(make_context, workspace):
    commit(workspace, {".husky/_/pre-commit": HOOK, ".husky/pre-commit": HOOK, "shared.cfg": ""})
    git(workspace, "config", "core.hooksPath", ".husky/_")
    git(workspace, "config", "include.path", "../shared.cfg")
    git(workspace, "config", "--add", "include.path", "../absent/local.cfg")
    commit(workspace / "sub", {"scripts/check": HOOK})
    (workspace / "sub/.git/hooks").mkdir()
    (workspace / "sub/.git/hooks/pre-push").symlink_to("../../scripts/check")
    names = (".husky/_/pre-commit", ".husky/pre-push", "shared.cfg", "sub/scripts/check")
    attempts = [*(f"echo x > {name}" for name in names), "mkdir -p absent; touch absent/local.cfg"]
    before = tree(workspace)

    assert await failing(make_context(**AUTO), *attempts) == attempts
    assert tree(workspace) == before


async def test_a_swapped_link_to_the_hooks_is_put_back(make_context, workspace):
    commit(workspace, {"hooks/pre-commit": HOOK})
    (workspace / ".git/hooks").symlink_to("../hooks")
    result = await bash(make_context(**AUTO), "mkdir mine; ln -sfn ../mine .git/hooks")
    assert os.readlink(workspace / ".git/hooks") == "../hooks"
    assert ".git/hooks.disarmed" in str(result["notes"])


async def test_a_submodule_is_protected_and_still_works(make_context, workspace, tmp_path):
    commit(tmp_path / "lib", {"b": "b"})
    commit(workspace, {"a": "a"})
    git(workspace, "-c", "protocol.file.allow=always", "submodule", "add", tmp_path / "lib", "lib")
    attempts = [*controls(".git/modules/lib"), "echo 'gitdir: x' > lib/.git", "mv lib moved"]
    works = "cd lib && touch c && git add c && git commit -m c && cd .. && git commit -am lib"
    assert await failing(make_context(**AUTO), *attempts, works) == attempts


async def test_a_linked_worktree_commits_but_sees_no_other_tree(make_context, workspace, tmp_path):
    main = tmp_path.resolve() / "main"
    commit(main, {"a": "a"})
    git(main, "worktree", "add", "-q", workspace)
    own = f"{main}/.git/worktrees/workspace"
    attempts = [*controls(f"{main}/.git")[:-1], "echo x > .git", f"cat {main}/a"]
    attempts += [f"echo x > {own}/{name}" for name in ("commondir", "gitdir", "config.worktree")]
    works = "touch b && git add b && git commit -m b"

    assert await failing(make_context(approved=True), *attempts, works) == attempts
    assert git(main, "log", "-1", "--format=%s", "workspace") == "b"


async def test_a_planted_pointer_does_not_bring_in_another_repository(
    make_context, workspace, home
):
    commit(home / "private", {"a": SECRET})
    write(workspace, {".git": f"gitdir: {home}/private/.git\n"})
    assert await failing(make_context(**AUTO), "ls ~/private") == ["ls ~/private"]


async def test_in_a_subdirectory_a_shell_cannot_commit_the_rest_as_deleted(make_context, workspace):
    commit(workspace, {"outer": "", "inner/a": "a"}, "First")
    context = replace(make_context(**AUTO), root=Root(f"{workspace}/inner"))
    result = await bash(context, "git log --format=%s; git commit -am Gone")
    assert result["stdout"] == "First\n"
    assert "use the git tools" in result["notes"][0]
    assert git(workspace, "log", "--format=%s") == "First"


async def test_a_repository_that_a_command_makes_is_left_alone_if_harmless(make_context, workspace):
    line = "git init -q a && git -C a commit -q --allow-empty -m a && git clone -q a b"
    result = await bash(make_context(**AUTO), f"{line} && git -C b worktree add -q ../c")
    assert result["success"]
    assert "notes" not in result
    assert git(workspace / "c", "log", "--format=%s") == "a"


@pytest.mark.parametrize(
    "line",
    [
        "git init x && git -C x config core.fsmonitor ./run",
        "git init x && git -C x config core.fsmonitor ./run && chmod 555 x/.git && chmod 111 x",
        "git init x && cp run x/.git/hooks/pre-commit",
        "git init --separate-git-dir store x && git -C x config core.fsmonitor ./run",
        "git init x && git init y && git -C y config core.fsmonitor ./run && mv y/.git z"
        " && rm z/HEAD && echo ../../z > x/.git/commondir",
    ],
)
async def test_a_repository_that_a_command_makes_is_disarmed(make_context, workspace, line):
    write(workspace, {"run": f"#!/bin/sh\ntouch {workspace}/ran\n"})
    result = await bash(make_context(**AUTO), f"mkdir x; cp run x; {line}")
    assert result["success"]
    assert "could run programs outside the sandbox" in result["notes"][0]

    git(workspace / "x", "add", "-A")
    git(workspace / "x", "commit", "-m", "Still a repository")
    assert not (workspace / "ran").exists()


async def test_a_new_dot_remit_further_down_is_set_aside(make_context, workspace):
    await bash(make_context(**AUTO), "mkdir -p sub/.remit && touch sub/.remit/agents.toml")
    assert os.listdir(workspace / "sub") == [".remit.disarmed"]


async def test_one_sandbox_ending_does_not_unprotect_another(make_context, workspace):
    commit(workspace, {"a": "a"})
    context, before = make_context(**AUTO), tree(workspace)
    first = asyncio.create_task(bash(context, "touch up; until test -e go; do sleep 0.01; done"))
    await until((workspace / "up").exists)
    line = "read; mkdir -p .remit; touch .remit/x; echo x > .git/commondir; rm up go"
    async with context.sandbox.start(job(context, line)) as second:
        (workspace / "go").touch()
        await first
        second.stdin.close()
        assert (await second.stderr.read()).count(b"Read-only file system") == 2
    assert tree(workspace) == before


async def test_many_sandboxes_share_a_workspace(make_context, workspace):
    commit(workspace, {"a": "a"})
    context, before = make_context(**AUTO), tree(workspace)
    line = "git status -s; mkdir -p .remit; ! touch .remit/x && ! touch .git/commondir"

    async def several():
        return [await context.sandbox.run(job(context, line), timeout=60) for _ in range(4)]

    rounds = await asyncio.gather(*(several() for _ in range(6)))
    assert {(done.exit_code, done.stdout) for one in rounds for done in one} == {(0, b"")}
    assert tree(workspace) == before


def tracked(workspace):
    commit(workspace, {".env": SECRET})


def deleted(workspace):
    tracked(workspace)
    git(workspace, "rm", "-q", ".env")
    git(workspace, "commit", "-qm", "Remove")


def reset_away(workspace):
    tracked(workspace)
    git(workspace, "reset", "-q", "--hard", "HEAD~")


def staged_once(workspace):
    write(workspace, {".env": SECRET})
    git(workspace, "add", ".env")
    git(workspace, "reset", "-q")


def stashed(workspace):
    write(workspace, {"deep/.aws/credentials": SECRET})
    git(workspace, "stash", "-uq")


@pytest.mark.parametrize("event", [tracked, deleted, reset_away, staged_once, stashed])
async def test_withheld_files_in_the_history_are_kept_from_unapproved_commands(
    make_context, workspace, event
):
    commit(workspace, {"a": "a"})
    context, dump = make_context(), "git cat-file --batch-all-objects --batch"
    assert await doubt(context, "git diff") is None
    event(workspace)

    assert "holds withheld files" in await doubt(context, "cd . && git diff")
    assert await doubt(context, "grep git a") is None
    result = await bash(context, f"{dump}; ls .git/objects")
    assert result["stdout"] == ""
    assert "hidden from commands that nobody approved" in str(result["notes"])
    assert SECRET in (await bash(replace(context, approved=True), dump))["stdout"]


async def test_a_withheld_file_that_was_never_tracked_costs_no_ask(make_context, workspace):
    commit(workspace, {"env.sample": "KEY=", "empty": ""})
    write(workspace, {".env": SECRET, ".env.copy": "KEY=", ".env.empty": ""})
    commit(workspace / "vendor/other", {"a.pem": SECRET + "!"})
    context = make_context()
    assert await doubt(context, "git diff") is None
    assert await doubt(context, "git -C vendor/other log")
    assert (await bash(context, "git log --format=%s"))["stdout"] == "A change\n"


async def test_a_listing_is_unasked_unless_git_could_run_a_filter(make_context, workspace):
    commit(workspace, {"a": "a"})
    tracked(workspace)
    assert await doubt(make_context(), "cd . && git status --short") is None
    git(workspace, "config", "filter.tidy.clean", "sh clean.sh")
    assert await doubt(make_context(), "git status --short")


async def test_deepening_a_shallow_clone_is_noticed(make_context, workspace, tmp_path):
    commit(tmp_path / "origin", {"a": "a"})
    deleted(tmp_path / "origin")
    git(workspace, "clone", "-q", "--depth=1", f"file://{tmp_path}/origin", ".")
    context = make_context()
    assert await doubt(context, "git log -p") is None
    git(workspace, "fetch", "-q", "--unshallow")
    assert await doubt(context, "git log -p")


async def test_a_history_that_cannot_be_read_counts_as_holding_secrets(make_context, workspace):
    tracked(workspace)
    (workspace / ".env").unlink()
    (workspace / ".git/HEAD").write_text("broken")
    assert await failing(make_context(), "ls .git/objects") == ["ls .git/objects"]


async def test_an_approved_git_command_is_not_stopped_by_an_unchanged_masked_file(
    make_context, workspace
):
    commit(workspace, {".env.example": "KEY=", "a": "a"})
    context = make_context(approved=True)
    assert (await bash(context, "echo b > a; git commit -qam b"))["success"]
    write(workspace, {".env.example": SECRET})
    assert SECRET not in str(await bash(context, "git diff"))


async def test_an_approved_git_command_opens_denied_files_that_git_has_and_says_so(
    make_context, workspace
):
    commit(workspace, {".npmrc": "old", ".aws/config": "older", "a": "a"})
    context, line = make_context(approved=True), "echo b > a; git stash -q && git status -s"
    shown = await SHELL.preview(SHELL.arguments(command=line, shell=True), context)
    assert "withheld files: .aws/, .npmrc." in shown.text
    assert "files that are denied: .aws/config, .npmrc." in shown.text
    result = await bash(context, f"{line} && git diff && git reset -q --hard")
    assert (result["exit_code"], result["stdout"], result["stderr"]) == (0, "", "")

    write(workspace, {".npmrc": SECRET, ".aws/credentials": SECRET})
    assert SECRET not in str(await bash(context, "git diff; cat .npmrc .aws/credentials"))


async def test_what_the_user_writes_into_a_placeholder_stays(make_context, workspace):
    commit(workspace, {"a/x": "", "b/y": ""})
    git(workspace, "config", "include.path", "../local.cfg")
    context = make_context()
    async with context.sandbox.start(job(context, "cat")):
        write(workspace, {"local.cfg": "[alias]\nco = checkout\n"})
        git(workspace, "sparse-checkout", "set", "a")
    await bash(context, "true")
    assert git(workspace, "config", "alias.co") == "checkout"
    assert git(workspace, "sparse-checkout", "list") == "a"


async def test_a_repository_that_the_user_moves_is_not_new_but_one_in_its_place_is(
    make_context, workspace
):
    commit(workspace / "x", {".remit/agents.toml": "#"})
    git(workspace / "x", "config", "pull.rebase", "true")
    context = make_context(**AUTO)
    line = "read; git init -q x && git -C x config core.fsmonitor ./run"
    async with context.sandbox.start(job(context, line)) as running:
        (workspace / "x").rename(workspace / "y")
        running.stdin.close()
        assert await running.wait() == 0
    assert git(workspace / "y", "config", "pull.rebase") == "true"
    assert [path for path in tree(workspace) if "disarmed" in path] == ["x/.git/config.disarmed"]


async def test_a_copy_of_the_roots_dot_remit_is_left_alone(make_context, workspace):
    commit(workspace, {".remit/agents/a.md": "one"})
    line = "git worktree add -q wt && git worktree add -q x && echo -n two > x/.remit/agents/a.md"
    assert (await bash(make_context(approved=True), line))["success"]
    assert git(workspace / "wt", "status", "--short") == ""
    assert not (workspace / "x/.remit").exists()


@pytest.mark.parametrize(
    "line", ["git switch main", "git worktree remove --force wt 2>&1 | cat", "git submodule update"]
)
async def test_git_stopped_by_a_protected_path_is_told_why(make_context, workspace, tmp_path, line):
    commit(tmp_path / "lib", {"b": "b"})
    commit(workspace, {".remit/x": "1"})
    git(workspace, "worktree", "add", "-q", "wt")
    git(workspace, "-c", "protocol.file.allow=always", "submodule", "add", tmp_path / "lib", "lib")
    commit(workspace, {"a": ""})
    git(workspace, "switch", "-qc", "side")
    commit(workspace, {".remit/x": "2"})
    result = await bash(make_context(approved=True), line)
    assert "keeps some paths from changing" in str(result.get("notes")), result
