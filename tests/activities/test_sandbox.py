import asyncio
import os
import subprocess
import sys
import uuid
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.activities.sandbox import faults
from remit.activities.sandbox.job import SandboxError
from remit.activities.sandbox.output import Capture
from remit.activities.sandbox.sandbox import Sandbox
from remit.policies.containment import Root
from tests.activities import sandboxed
from tests.activities.sandboxed import (
    AUTO,
    SECRET,
    bash,
    commit,
    failing,
    job,
    processes_with,
    tree,
    until,
    write,
)

home = sandboxed.home


def lingering(word):
    """A line that leaves descendants in sessions of their own, deaf to polite signals."""
    return f"trap '' TERM HUP; setsid bash -c '(exec -a {word} sleep 600) & touch up' & sleep 600"


async def test_only_the_workspace_and_scratch_space_can_be_written(make_context, workspace, home):
    write(home, {"notes": SECRET})
    write(workspace.parent, {"sibling": SECRET})
    refused = (f"cat {home}/notes", "cat ../sibling", "ls /etc/shadow", "test -w /usr", "test -w /")
    allowed = ("touch made", "touch ~/scratch", "touch ../scratch", "mktemp", "whoami")

    assert await failing(make_context(**AUTO), *refused, *allowed) == list(refused)
    assert tree(workspace) == ["made"]
    assert not (home / "scratch").exists()
    assert not (workspace.parent / "scratch").exists()


async def test_a_command_has_no_privilege_and_inherits_no_descriptor(make_context, workspace):
    commit(workspace, {"a": "a"})
    context = make_context(**AUTO)
    powers = ("test -w /proc/sys/kernel/hostname", "unshare --user true", "cat /proc/1/environ")

    assert await failing(context, *powers) == list(powers)
    assert (await bash(context, "ls /proc/$$/fd; :"))["stdout"].split() == ["0", "1", "2"]


async def test_the_workers_environment_shows_nowhere(make_context, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", SECRET)
    result = await bash(make_context(), "env; cat /proc/[0-9]*/environ")
    assert "PATH=" in result["stdout"]
    assert SECRET not in result["stdout"]


async def test_a_long_lived_process_gets_its_variables_but_no_argv_does(make_context, tmp_path):
    context, token = make_context(), uuid.uuid4().hex
    write(tmp_path, {"extra/data": "shown\n"})
    line = (
        f'cat {tmp_path}/extra/data; touch {tmp_path}/extra/x; while read a; do echo "$a $T"; done'
    )
    wanted = job(context, line, env={"T": token}, reads=[str(tmp_path / "extra")])

    async with context.sandbox.start(wanted) as running:
        running.stdin.write(b"hello\n")
        assert await running.stdout.readline() == b"shown\n"
        assert await running.stdout.readline() == f"hello {token}\n".encode()
        assert processes_with(token) == []
        running.stdin.close()
        assert await running.wait() == 0
    assert tree(tmp_path / "extra") == ["data"]


async def test_a_nul_in_a_variable_cannot_add_an_option(make_context):
    context = make_context()
    with pytest.raises(SandboxError, match="NUL"):
        await context.sandbox.run(job(context, ":", env={"A": "a\0--version"}), timeout=30)


async def test_leaving_with_output_unread_still_ends_the_process(make_context):
    context, word = make_context(), uuid.uuid4().hex
    async with context.sandbox.start(job(context, f"yes {word}")) as running:
        await running.stdout.readline()
        running.stdin.write(bytes(1 << 20))
    assert processes_with(word) == []


async def test_no_descendant_outlives_the_command(make_context):
    word = uuid.uuid4().hex
    await bash(make_context(), f"({lingering(word)}) & until test -e up; do sleep 0.01; done")
    assert processes_with(word) == []


async def test_no_descendant_outlives_a_timeout(make_context):
    word = uuid.uuid4().hex
    result = await bash(make_context(), lingering(word), timeout="100ms")
    assert result["error"].startswith("timed out after 100ms")
    assert processes_with(word) == []


async def test_no_descendant_outlives_a_cancel_however_often_it_is_sent(make_context, workspace):
    word = uuid.uuid4().hex
    task = asyncio.create_task(bash(make_context(), lingering(word)))
    await until((workspace / "up").exists)
    assert processes_with(word)
    while not task.done():
        task.cancel()
        await asyncio.sleep(0.001)
    assert task.cancelled()
    assert processes_with(word) == []
    assert tree(workspace) == ["up"]


@pytest.mark.parametrize("hosts", [(), [["*"]]])
async def test_a_cancel_at_any_moment_leaves_nothing_behind(make_context, workspace, hosts):
    commit(workspace, {"a": "a"})
    context, word, before = make_context(**AUTO), uuid.uuid4().hex, tree(workspace)
    await context.sandbox.run(job(context, ":", hosts=hosts), timeout=30)
    descriptors = len(os.listdir("/proc/self/fd"))
    for delay in range(0, 40, 2):
        wanted = job(context, f"exec -a {word} sleep 600", hosts=hosts)
        task = asyncio.create_task(context.sandbox.run(wanted, timeout=600))
        await asyncio.sleep(delay / 1000)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert processes_with(word) == []
        assert tree(workspace) == before
    await until(lambda: len(os.listdir("/proc/self/fd")) <= descriptors)


_WORKER = """
import asyncio, os, sys
from remit.activities.sandbox.sandbox import Job, Judge, Root, Sandbox
job = Job(("bash", "-c", input()), Root(os.getcwd()), Judge((), ""), os.defpath)
asyncio.run(Sandbox(sys.argv[1], (), frozenset()).run(job, timeout=600))
"""


async def test_no_descendant_outlives_a_killed_worker(make_context, workspace, bwrap):
    commit(workspace, {"a": "a"})
    word, before = uuid.uuid4().hex, tree(workspace)
    argv = [sys.executable, "-c", _WORKER, bwrap]
    with subprocess.Popen(argv, cwd=workspace, stdin=subprocess.PIPE, text=True) as worker:
        try:
            print(lingering(word), file=worker.stdin, flush=True)
            await until((workspace / "up").exists)
        finally:
            worker.kill()
    await until(lambda: not processes_with(word))

    # What it left does not trouble git, and the next command clears it away.
    assert sandboxed.git(workspace, "status", "--short") == "?? up"
    await bash(make_context(), "rm up")
    assert tree(workspace) == before


@pytest.mark.parametrize("place", ["workspace/state", "workspace/deep/er/state", "tools/lib/state"])
async def test_remits_state_is_never_visible(make_context, workspace, place):
    state = workspace.parent / place
    write(state, {"key": SECRET, ".remit/x": SECRET, "bin/tool": "#!/bin/sh\n"})
    write(workspace.parent, {"tools/bin/tool": "#!/bin/sh\n"})
    path = f"{state}/bin:{workspace.parent}/tools/bin:{os.defpath}"
    context = make_context(closed=[state], search_path=path, **AUTO)
    attempts = [f"cat {state}/{name}" for name in ("key", ".remit/x", "bin/tool")]
    attempts += [f"ls {state}", f"touch {state}/x", f"mv {state} moved", "mv deep moved"]

    assert await failing(context, *attempts, "tool") == attempts


async def test_a_workspace_may_lie_in_remits_state(make_context, tmp_path):
    state = tmp_path.resolve() / "state"
    write(state, {"key": SECRET, "trees/one/mine": "", "trees/two/theirs": ""})
    context = make_context(closed=[state], **AUTO)
    context = replace(context, root=Root(f"{state}/trees/one", (str(state),)))
    wanted = job(context, "touch made; cat ../../key ../two/theirs", reads=[str(tmp_path)])

    done = await context.sandbox.run(wanted, timeout=30)
    assert done.stderr.count(b"No such file") == 2
    assert tree(state / "trees/one") == ["made", "mine"]


async def test_the_home_directory_as_a_workspace_keeps_its_keys(make_context, home):
    write(home, {".ssh/id_rsa": SECRET, ".bashrc": ""})
    context = replace(make_context(approved=True), root=Root(str(home)))
    attempts = ("cat .ssh/id_rsa", "echo x >> .bashrc", "echo x >> .gitconfig")
    assert await failing(context, *attempts, "touch ~/scratch made") == list(attempts)
    assert not (home / "scratch").exists()


async def test_a_working_machine_passes_the_check(bwrap):
    assert await Sandbox(bwrap, (), frozenset()).check() is None


async def test_with_no_sandbox_a_command_is_refused_with_the_fix(make_context, workspace):
    sandbox = Sandbox(None, (), frozenset())
    with pytest.raises(SandboxError, match="Install bubblewrap"):
        await bash(make_context(sandbox=sandbox), "touch ran")
    assert "Install bubblewrap" in await sandbox.check()
    assert tree(workspace) == []


async def test_a_sandbox_that_cannot_be_built_is_no_exit_code(make_context, workspace, tmp_path):
    complaint = "bwrap: No permissions to create new namespace"
    write(tmp_path, {"bwrap": f"#!/bin/sh\necho '{complaint}' >&2; exit 1\n"})
    sandbox = Sandbox(tmp_path / "bwrap", (), frozenset())
    for approved in (False, True):
        with pytest.raises(
            SandboxError, match=r"cannot be built \(No permissions.*user namespaces"
        ):
            await bash(make_context(sandbox=sandbox, approved=approved), "touch ran")
    assert tree(workspace) == []


@pytest.mark.parametrize(
    ("machine", "fix"),
    [
        ({"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1\n"}, "apparmor_parser"),
        ({".dockerenv": ""}, "seccomp=unconfined"),
        ({}, "max_user_namespaces"),
    ],
)
def test_the_fix_suits_the_machine(tmp_path, machine, fix):
    write(tmp_path, machine)
    assert fix in faults.explain("setting up uid map: Permission denied", "bwrap", str(tmp_path))


@given(st.lists(st.binary(max_size=40)), st.integers(1, 50))
def test_captured_output_is_whole_or_says_what_is_missing(chunks, half):
    capture, whole = Capture(2 * half), b"".join(chunks)
    for chunk in chunks:
        capture.add(chunk)
    gap = len(whole) - 2 * half
    cut = whole[:half] + b"\n[%d bytes cut]\n" % gap + whole[-half:]
    assert bytes(capture) == (cut if gap > 0 else whole)
