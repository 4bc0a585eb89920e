import os
import random
import shutil
import stat
from contextlib import suppress

import pytest

from remit.activities.clones import files
from remit.activities.clones.checkout import Checkout
from remit.activities.worktrees.git import GitError
from remit.store.clones import Saved
from tests.writes.projects import git, project

FILE, LINK = stat.S_IFREG | 0o644, stat.S_IFLNK | 0o777
NAMES = ("a", "b", "d", "d/a", "d/e", "d/e/a", "é\n", os.fsdecode(b"\xff"))


class Store(dict):
    def take(self, checkout, acknowledged=True):
        delta = checkout.delta()
        self.update({saved.path: saved for saved in delta.saved})
        for path in delta.dropped:
            self.pop(path, None)
        if acknowledged:
            checkout.stored(delta)
        return sorted(saved.path for saved in delta.saved)


@pytest.fixture
def clone(tmp_path):
    commit = project(tmp_path / "app", {"a": "one\n", "d/a": "two\n", "d/e/a": "three\n"})

    def make(name, store=(), create=True):
        checkout = Checkout(shutil.which("git"), tmp_path / name, commit)
        if create:
            checkout.create(tmp_path / "app", list(store and store.values()))
            checkout.mark(1)
        return checkout

    return make


def contents(top):
    found = {path: files.read(top, path, stamp) for path, stamp in files.survey(top).items()}
    return {path: (one.mode, one.body) for path, one in found.items() if path[:4] != ".git"}


def disturb(top, dice):
    path = top / dice.choice(NAMES)
    if os.path.realpath(path.parent) != str(path.parent):
        return
    with suppress(OSError):
        move = dice.choice(("write", "write", "remove", "folder", "link", "mode"))
        if move == "mode" and not path.is_symlink():
            path.chmod(dice.choice((0o700, 0o755)))
            return
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
        if move == "write":
            path.write_bytes(dice.randbytes(4))
        elif move == "folder":
            path.mkdir()
        elif move == "link":
            path.symlink_to(dice.choice(("a", "..", "../app")))


@pytest.mark.parametrize("seed", range(4))
def test_whatever_is_done_survives_takeovers_restarts_and_lost_acknowledgements(clone, seed):
    dice, store, name = random.Random(seed), Store(), "0"
    checkout = clone(name)
    for step in range(1, 41):
        disturb(checkout.path, dice)
        disturb(checkout.path, dice)
        store.take(checkout, acknowledged=dice.random() < 0.7)
        if step % 10 == 0:
            before, checkout = contents(checkout.path), clone(name := str(step), store)
            assert contents(checkout.path) == before
        elif step % 7 == 0:
            checkout = clone(name, create=False)
            assert checkout.resume(1, store, only_copy=False)


def test_a_snapshot_holds_only_what_changed_since_the_last(clone):
    checkout, store = clone("one"), Store()
    assert store.take(checkout) == []
    (checkout.path / "a").write_text("eno\n")
    assert store.take(checkout) == ["a"]
    (checkout.path / "b").touch()
    os.mkfifo(checkout.path / "pipe")
    assert store.take(checkout) == ["b"]
    (checkout.path / "b").unlink()
    assert (store.take(checkout), list(store)) == ([], ["a"])
    git(checkout.path, "commit", "-qam", "Mine")
    git(checkout.path, "hash-object", "-w", "d/a")
    assert not [path for path in store.take(checkout) if path.endswith(".pack")]

    git(checkout.path, "gc", "-q")
    store.take(checkout)
    other = clone("two", store)
    git(other.path, "fsck", "--strict")
    assert git(other.path, "log", "--format=%s") == "Mine\nA commit"
    assert (other.path / "a").stat().st_mtime_ns == (checkout.path / "a").stat().st_mtime_ns
    assert not clone("one", create=False).resume(2, store, only_copy=False)


@pytest.mark.parametrize(
    "path",
    ["../outside/x", "/x", "out/x", "d//x", ".git", ".git/config", ".git/hooks/post-checkout"],
)
def test_no_snapshot_writes_outside_the_checkout_or_to_gits_settings(clone, tmp_path, path):
    (tmp_path / "outside").mkdir()
    link = Saved("out", LINK, 0, os.fsencode(tmp_path / "outside"))
    with pytest.raises(GitError, match="the snapshot"):
        clone("one", {1: link, 2: Saved(path, FILE, 0, b"x")})
    assert os.listdir(tmp_path / "outside") == []


def test_a_file_takes_the_place_of_a_link_and_is_never_setuid(tmp_path):
    (top := tmp_path / "top").mkdir()
    (tmp_path / "outside").write_text("theirs")
    (top / "a").symlink_to(tmp_path / "outside")
    files.restore(top, [Saved("a", FILE | stat.S_ISUID, 0, b"mine")])
    assert ((tmp_path / "outside").read_text(), (top / "a").lstat().st_mode) == ("theirs", FILE)
