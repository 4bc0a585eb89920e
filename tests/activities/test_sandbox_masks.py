import os
import socket
import time
from dataclasses import replace

import pytest

from remit.activities.sandbox import mounts, stamps
from remit.activities.sandbox.job import SandboxError
from remit.activities.sandbox.survey import Survey
from remit.policies.envelope import Envelope
from remit.policies.judge import Judge
from tests.activities import sandboxed
from tests.activities.sandboxed import AUTO, SECRET, SHELL, bash, failing, job, tree, write

home = sandboxed.home


def envelope(*rules, otherwise="allow"):
    def rule(tool, action, pattern):
        when = [{"key": "path", "op": "glob", "value": pattern}]
        return {"tools": "local_fs", "tool": tool, "action": action, "when": when}

    return {"default_action": otherwise, "rules": [rule(*one) for one in rules]}


async def test_withheld_files_are_unreadable_and_the_result_names_them(make_context, workspace):
    names = (".env", "api/tls.key", ".aws/credentials", ".npmrc", "ünï code/a b.pem")
    write(workspace, dict.fromkeys(names, SECRET) | {"plain": "plain"})
    (workspace / "link").symlink_to(".env")
    result = await bash(make_context(), "cat .env link .aws/credentials; grep -r '' .; ln .env l2")

    assert SECRET not in str(result)
    assert result["stdout"] == "./plain:plain\n"
    assert result["stderr"].startswith("cat: .env: Permission denied")
    masked = ".aws/, .env, .npmrc, api/tls.key, ünï code/a b.pem"
    assert result["notes"][0] == f"Masked, so unreadable to this command: {masked}."


@pytest.mark.parametrize(
    ("line", "readable"),
    [
        ("cat .env", {".env"}),
        ("cat ./.env api/.env", {".env", "api/.env"}),
        ("cat api/.env", {"api/.env"}),
        ("cat $PWD/.en*", set()),
        ("cat .env.local", {".env.local"}),
        ("(cd api && cat .env)", {".env", "api/.env"}),
        ("cat a\\ b.key", {"a b.key"}),
        ("echo --env-file='.env'", {".env"}),
        ("cat .npmrc", set()),
        ("cat .env.linked", set()),
    ],
)
async def test_an_approval_unmasks_only_what_it_names(make_context, workspace, line, readable):
    names = (".env", ".env.local", "api/.env", "a b.key", ".npmrc")
    write(workspace, {name: f"{name}\n" for name in names})
    (workspace / ".env.linked").symlink_to(".npmrc")
    result = await bash(make_context(approved=True), f"{line} >/dev/null; cat .[en]* */.e* *y")
    assert set(result["stdout"].splitlines()) == readable


async def test_naming_a_file_without_an_approval_unmasks_nothing(make_context, workspace):
    write(workspace, {".env": SECRET})
    assert await failing(make_context(), "cat .env") == ["cat .env"]
    assert await failing(make_context(**AUTO), "cat .env") == []


async def test_a_withheld_directory_opens_for_the_named_file_alone(make_context, workspace):
    write(workspace, {"vault/a": "a", "vault/b": "b", "vault/deep/c": "c"})
    context = make_context(envelope(("read_file", "approve", "vault/**")), approved=True)
    assert (await bash(context, "cat vault/* vault/*/*"))["stdout"] == ""
    assert (await bash(context, "cat vault/a vault/[b-z] vault/*/*"))["stdout"] == "a"


async def test_a_link_with_a_withheld_name_is_masked_at_its_target(make_context, workspace):
    write(workspace, {"config/live": SECRET})
    (workspace / ".env").symlink_to("config/live")
    assert await failing(make_context(), "cat .env") == ["cat .env"]
    assert await failing(make_context(approved=True), "cat .env") == []


async def test_a_masked_path_cannot_be_moved_out_of_its_rules_reach(make_context, workspace):
    write(workspace, {"a/b/secret": SECRET, "a/b/plain": "", "other/x": ""})
    context = make_context(envelope(("read_file", "deny", "a/b/secret")), approved=True)
    attempts = ("mv a z", "mv a/b a/z", "mv a/b/secret s", "rm a/b/secret")
    # A hard link, since `mv` would hide a mount boundary by copying.
    allowed = ("mv other moved", "ln a/b/plain linked")
    assert await failing(context, *attempts, *allowed) == list(attempts)


async def test_a_directory_made_unlistable_does_not_hide_its_secret(make_context, workspace):
    write(workspace, {"a/.env": SECRET})
    context = make_context()
    await bash(context, "chmod 111 a")
    assert await failing(context, "chmod 755 a; cat a/.env") == ["chmod 755 a; cat a/.env"]


async def test_a_socket_in_the_workspace_is_masked(make_context, workspace, monkeypatch):
    monkeypatch.chdir(workspace)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("db.sock")
        assert await failing(make_context(**AUTO), "test -S db.sock") == ["test -S db.sock"]


async def test_a_packages_list_of_public_roots_is_swapped_for_the_systems(make_context, workspace):
    bundle = ".venv/lib/python3/site-packages/certifi/cacert.pem"
    write(workspace, {bundle: SECRET})
    result = await bash(make_context(), f"cat {bundle}")
    assert "BEGIN CERTIFICATE" in result["stdout"]
    assert SECRET not in result["stdout"]


async def test_the_wall_is_read_only_even_when_approved(make_context, workspace):
    write(workspace, {"dots/.bashrc": "", "hitl-policy-ci.json": "", ".config/autostart/a": ""})
    attempts = ("echo x > dots/.bashrc", "rm hitl-policy-ci.json", "touch .config/autostart/b")
    context = make_context(approved=True)
    assert await failing(context, *attempts, "cat dots/.bashrc", "touch dots/x") == list(attempts)
    assert "denies writing: .zshrc" in str((await bash(context, "echo x > .zshrc"))["notes"])


async def test_an_envelope_that_lists_what_may_be_written_holds_a_shell(make_context, workspace):
    write(workspace, {"docs/a": "", "src/a": "", "NOTES": "", "other": ""})
    rules = envelope(("read_file", "allow", "**"), ("write_file", "allow", "{docs/**,NOTES}"))
    context = make_context(rules | {"default_action": "deny"}, approved=True)
    attempts = ("touch new", "touch src/new", "echo x > other")
    assert await failing(context, *attempts, "touch docs/new", "echo x > NOTES") == list(attempts)


async def test_a_read_only_envelope_makes_the_workspace_read_only(make_context, workspace):
    result = await bash(make_context("read_only", approved=True), "touch made")
    assert "Read-only file system" in result["stderr"]
    assert tree(workspace) == []


async def test_masks_are_never_stale(make_context, workspace):
    write(workspace, {"a/b/plain": ""})
    context = make_context()
    for number in range(5):
        await bash(context, "true")
        write(workspace, {f"a/b/{number}.key": SECRET})
        os.utime(workspace / "a/b", (0, 0))
        assert SECRET not in str(await bash(context, "cat a/b/*"))
    (workspace / "a").rename(workspace / "z")
    assert SECRET not in str(await bash(context, "cat z/b/*"))
    assert not (workspace / "a").exists()


def test_only_directories_that_changed_are_read_again(make_context, workspace, monkeypatch):
    write(workspace, {"a/x": "", "b/x": ""})
    survey, listed, scandir = Survey(str(workspace), make_context().judge), [], os.scandir
    settled = time.time_ns() + 10**10
    monkeypatch.setattr(time, "time_ns", lambda: settled)
    survey.marks()
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
    write(workspace, {"b/.env": ""})
    os.utime(workspace / "b", (0, 0))

    assert [mark.path for mark in survey.marks()] == [f"{workspace}/b/.env"]
    assert listed == [f"{workspace}/b"]


def test_a_time_within_the_last_tick_is_not_trusted(workspace):
    changed = workspace.stat().st_ctime_ns
    assert stamps.stamp(workspace, changed) != stamps.stamp(workspace, changed)
    assert stamps.stamp(workspace, changed + 10**10) == stamps.stamp(workspace, changed + 10**10)


async def test_a_long_lived_process_knows_when_its_masks_are_outdated(make_context, workspace):
    write(workspace, {"a b/.env": SECRET})
    context = make_context()
    for change in ("a b/.env", "new.key"):
        async with context.sandbox.start(job(context, "cat")) as running:
            write(workspace, {"draft": SECRET})
            assert not await running.outdated()
            (workspace / "draft").rename(workspace / change)
            assert await running.outdated()


async def test_too_many_masks_are_refused_with_the_fix(make_context, workspace):
    write(workspace, {f"{number}.pem": "" for number in range(mounts.MAX_MOUNTS)})
    with pytest.raises(SandboxError, match="whole directories"):
        await bash(make_context(), "true")


async def test_the_strictest_of_stacked_envelopes_masks(make_context, workspace):
    write(workspace, {"a": "a", "b": "b", "c": "c"})
    stack = [(n, Envelope.model_validate(envelope(("read_file", "deny", n)))) for n in "ab"]
    context = replace(make_context(), judge=Judge(stack, ""))
    assert (await bash(context, "cat a b c"))["stdout"] == "c"


async def test_an_approved_command_can_remove_installed_packages(make_context, workspace):
    names = ("v/site-packages/pip/cacert.pem", "node_modules/p/test/k.pem", "node_modules/p/.env")
    write(workspace, dict.fromkeys((*names, "k.pem", "b/node_modules/.npmrc"), SECRET))
    assert SECRET not in str(await bash(make_context(), "grep -r '' ."))
    context, line = make_context(approved=True), "rm -rf v node_modules && cat *.pem b/*/.n*"
    shown = await SHELL.preview(SHELL.arguments(command=line, shell=True), context)
    assert "files of installed packages: node_modules/p/.env" in shown.text
    assert (await bash(context, line))["stdout"] == ""
    assert sorted(os.listdir(workspace)) == ["b", "k.pem"]


async def test_a_directory_shown_beyond_the_workspace_has_masks(make_context, home):
    secrets = dict.fromkeys((".ssh/id_rsa", "api/.env", "live", "node_modules/.npmrc"), SECRET)
    write(home / "proj", secrets | {"plain": "a", "site-packages/certifi/cacert.pem": "b"})
    (home / "proj/.env").symlink_to("live")
    context = make_context()
    line = "grep -rh '' ~/proj | sort; read"
    async with context.sandbox.start(job(context, line, reads=[f"{home}/proj"])) as running:
        assert await running.stdout.readline() + await running.stdout.readline() == b"a\nb\n"
        assert not await running.outdated()
        write(home, {"proj/new.key": SECRET})
        assert await running.outdated()
        running.stdin.close()
        assert await running.stdout.read() == b""
