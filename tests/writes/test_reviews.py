"""From a captured patch to a branch, with `apply` at a real terminal."""

import asyncio
import hashlib
import signal

import pytest

from remit.cli.reviews import deciding
from tests.activities.test_redaction import TOKENS
from tests.cli.test_terminal import Screen
from tests.harness import eventually
from tests.writes.projects import (
    GIT,
    PROMPT,
    apply,
    branches,
    commit,
    digits,
    git,
    in_commit,
    land,
    on_disk,
    project,
    put,
    refused,
    write_run,
)


@pytest.fixture
def run(remit):
    project(remit.cwd)
    return write_run(remit, "echo two > a.txt").json


def state(remit, run):
    return remit.ok("write", "review", run["id"], "--json").json["state"]


def workflow(remit, run):
    return remit.use(lambda client: client.describe(run["id"])).status.name


def test_a_patch_lands_once_a_person_types_its_hash_and_all_else_stays(remit):
    base = project(remit.cwd)
    hooks = ("pre-commit", "post-commit", "reference-transaction", "post-index-change")
    put(remit.cwd, {f".git/hooks/{hook}": f"#!/bin/sh\ntouch {remit.cwd}/ran\n" for hook in hooks})
    put(remit.cwd, {"a.txt": "mine\n", "staged": "s\n"})
    git(remit.cwd, "add", "staged")
    git(remit.cwd, "config", "commit.gpgSign", "true")
    for hook in hooks:
        (remit.cwd / ".git/hooks" / hook).chmod(0o755)
    before = on_disk(remit.cwd, with_git=True)

    result = write_run(remit, r"printf 'two\033[2K\342\200\256\n' >> a.txt; touch $'b\033c'")
    run = result.json
    assert (result.code, run["files"], run["flagged"]) == (0, ["a.txt", "b\x1bc"], [])
    assert "uncommitted changes are left out" in result.err
    assert run["id"] in [each["id"] for each in remit.ok("write", "list", "--json").json]
    patch = remit.ok("write", "review", run["id"], "--patch").out
    assert run["hash"] == f"sha256:{hashlib.sha256(patch.encode()).hexdigest()}"
    review = remit.ok("write", "review", run["id"][:8]).out
    assert all(text in review for text in (base, run["hash"], "Notice", r"+two\x1b[2K\u202e"))
    assert not {"\x1b", "\u202e"} & set(review)
    assert on_disk(remit.cwd, with_git=True) == before

    assert "\x1b[32m+two\\x1b" in land(remit, run)
    branch = f"external/{run['id']}"
    assert in_commit(remit.cwd, branch)["a.txt"][1] == "one\ntwo\x1b[2K\u202e\n".encode()
    assert git(remit.cwd, "log", "-1", "--format=%P %s %G?", branch) == f"{base} tidy up N"
    after = on_disk(remit.cwd, with_git=True)
    assert before.items() <= after.items()
    assert all(branch in new or ".git/objects/" in new for new in after.keys() - before.keys())
    waited, landed = remit.ledger(run["id"], "review")
    assert (waited["state"], landed["state"], landed["hash"]) == ("pending", "landed", run["hash"])
    assert "@" in landed["by"]
    eventually(lambda: workflow(remit, run) == "COMPLETED")
    assert not list((remit.home / "checkouts").glob(f"{run['id']}*"))
    git(remit.cwd, "branch", "-D", branch)
    refused(remit, run, "not-pending")


def test_nothing_but_the_hash_typed_at_a_terminal_lands_it(remit, run):
    piped = remit("write", "apply", run["id"], stdin=f"{digits(run)}\n".encode())
    assert (piped.code, "at a terminal" in piped.err) == (2, True)
    for name, said in [("review", "landed"), ("answer", {"ask": run["id"], "verdict": "approve"})]:
        assert remit.use(lambda client, a=(name, said): client.signal(run["id"], *a))
    for typed in ("", "yes", digits(run)[:11], run["hash"]):
        with pytest.raises(deciding.Cancelled):
            remit.use(lambda client, typed=typed: deciding.apply(client, run["id"], typed))
    screen = Screen(remit, "write", "apply", run["id"])
    screen.type(f"{digits(run)}\n")  # before anything is shown
    screen.expect(PROMPT)
    screen.type("\x04")
    screen.expect("cancelled: nothing landed")
    assert screen.process.wait() == 1
    assert (branches(remit.cwd), state(remit, run)) == (["main"], "pending")
    assert workflow(remit, run) == "RUNNING"

    async def cancel(client):
        await (await client.temporal()).get_workflow_handle(run["id"]).cancel()

    remit.ok("mission", "stop", run["id"])
    remit.use(cancel)
    eventually(lambda: workflow(remit, run) != "RUNNING")
    land(remit, run)


def test_flagged_paths_need_the_option(remit):
    project(remit.cwd, {".gitignore": "*.yml\n"})
    git(remit.cwd, "config", "user.name", "")
    run = write_run(remit, "mkdir -p x/.GitHub; echo on > x/.GitHub/ci.yml").json
    assert run["flagged"] == ["x/.GitHub/ci.yml"]
    refused(remit, run, "flagged")
    shown = land(remit, run, "--allow-flagged")
    assert shown.index("Flagged") < shown.index("Files:") < shown.index("diff --git")
    assert all(text in shown for text in ("ci.yml (gitignored)", "no identity", "remit@localhost"))


@pytest.mark.parametrize(
    ("reason", "line"), [("redacted", f"echo {TOKENS[5]} > k"), ("binary", r"printf '\0' > b")]
)
def test_the_option_lifts_no_other_refusal_and_a_discard_drops_the_patch(remit, reason, line):
    project(remit.cwd)
    run = write_run(remit, line).json
    assert TOKENS[5] not in remit.ok("write", "review", run["id"], "--json").out
    cause = {"redacted": "a secret was taken out of line 1 of k", "binary": "it changes b"}[reason]
    refused(remit, run, reason, "--allow-flagged", saying=cause)
    warning = {"redacted": cause, "binary": "lacks the binary content of b"}[reason]
    assert warning in remit.ok("write", "review", run["id"], "--patch").err
    remit.ok("write", "discard", run["id"])
    gone = remit("write", "review", run["id"], "--patch")
    assert (gone.code, gone.out, "discarded it" in gone.err) == (1, "", True)
    assert remit.ok("write", "review", run["id"], "--json").json["patch"] == ""
    assert "@" in remit.ledger(run["id"], "review")[-1]["by"]
    assert run["id"] not in remit.ok("write", "list").out
    assert "not-pending" in remit("write", "discard", run["id"]).err


def test_a_link_that_leads_out_can_only_be_discarded(remit):
    project(remit.cwd)
    result = write_run(remit, "ln -s ../elsewhere out")
    run = result.json
    assert (result.code, run["state"], run["hash"]) == (1, "refused", None)
    refused(remit, run, "not-pending", "--allow-flagged")
    remit.ok("write", "discard", run["id"])
    assert [e["state"] for e in remit.ledger(run["id"], "review")] == ["refused", "discarded"]


def test_a_branch_in_the_way_and_a_lost_base_are_refused_and_the_patch_waits_on(remit, run):
    git(remit.cwd, "branch", f"external/{run['id']}")
    refused(remit, run, "branch-exists")
    git(remit.cwd, "branch", "-m", f"external/{run['id']}", "external")
    with pytest.raises(deciding.Refused, match="branch-exists"):
        remit.use(lambda client: deciding.apply(client, run["id"], digits(run)))
    git(remit.cwd, "bundle", "create", "-q", "../kept", "external")
    git(remit.cwd, "branch", "-D", "external")
    git(remit.cwd, "commit", "--amend", "-qm", "Reworded")
    git(remit.cwd, "reflog", "expire", "--expire=now", "--all")
    git(remit.cwd, "gc", "-q", "--prune=now")
    refused(remit, run, "apply-failed", saying="the base commit")
    top, remit.cwd = remit.cwd, remit.cwd.rename(remit.cwd.with_name("moved"))
    refused(remit, run, "apply-failed", saying=f"{top} is gone")
    remit.cwd = remit.cwd.rename(top)
    git(remit.cwd, "fetch", "-q", "../kept", "external")
    commit(remit.cwd, {"a.txt": "moved on\n"})
    remit.use(lambda client: deciding.apply(client, run["id"], digits(run)))
    assert in_commit(remit.cwd, f"external/{run['id']}")["a.txt"][1] == b"two\n"


def test_a_patch_that_is_altered_while_the_person_reads_is_refused(remit, run):
    _, screen = apply(remit, run, typed="")
    alter = "UPDATE reviews SET patch = patch || '+more\n'::bytea WHERE mission = $1"
    remit.use(lambda client: client.database.fetch(alter, run["id"]))
    screen.type(f"{digits(run)}\n")
    screen.expect("refused, hash-mismatch")
    assert (screen.process.wait(), branches(remit.cwd)) == (1, ["main"])
    printed = remit("write", "review", run["id"], "--patch")
    assert (printed.code, "not the one that was hashed" in printed.err) == (1, True)


def test_of_several_who_decide_at_once_one_wins(remit, run):
    async def race(client):
        tries = [deciding.apply(client, run["id"], digits(run)) for _ in range(3)]
        tries.append(deciding.discard(client, run["id"]))
        return await asyncio.gather(*tries, return_exceptions=True)

    outcomes = remit.use(race)
    (won,) = (each for each in outcomes if not isinstance(each, Exception))
    assert [each.reason for each in outcomes if each is not won] == ["not-pending"] * 3
    assert len(branches(remit.cwd)) == 1 + (won.state == "landed")
    assert [e["state"] for e in remit.ledger(run["id"], "review")] == ["pending", won.state]


@pytest.mark.parametrize("then", ["apply", "discard"])
def test_an_apply_that_is_killed_is_finished_and_lands_once(remit, run, then):
    path = remit.env["PATH"]
    (folder := remit.cwd.parent / "bin").mkdir()
    for step, made in (("unpack-objects", 0), ("update-ref", 1)):
        killer = f'case "$*" in *{step}*) kill -9 $PPID;; esac'
        remit.write("bin/git", f'#!/bin/sh\n{GIT} "$@" || exit\n{killer}\n').chmod(0o755)
        remit.env["PATH"] = f"{folder}:{path}"
        assert apply(remit, run)[1].process.wait() == -signal.SIGKILL
        remit.env["PATH"] = path
        assert (len(branches(remit.cwd)), state(remit, run)) == (1 + made, "pending")
    first = git(remit.cwd, "rev-parse", f"external/{run['id']}")
    git(remit.cwd, "checkout", "-q", f"external/{run['id']}")
    tip = commit(remit.cwd, {"later": "work\n"})
    if then == "apply":
        remit.use(lambda client: deciding.apply(client, run["id"], digits(run)))
    else:
        assert "not-pending" in remit("write", "discard", run["id"]).err
    assert remit.ledger(run["id"], "review")[-1]["commit"] == first
    assert (state(remit, run), git(remit.cwd, "rev-parse", "HEAD")) == ("landed", tip)
