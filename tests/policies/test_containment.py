import os
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.policies.containment import Escape, Located, Root, under

SWAP = """
import os, sys
name, other = sys.argv[1:]
print(flush=True)
while True:
    os.rename(name, name + ".aside")
    os.rename(other, name)
    os.sched_yield()
    os.rename(name, other)
    os.rename(name + ".aside", name)
    os.sched_yield()
"""


@contextmanager
def swapping(name, other):
    """Another process puts `other` in the place of `name` and back, as fast as it can."""
    with subprocess.Popen([sys.executable, "-c", SWAP, name, other], stdout=subprocess.PIPE) as it:
        try:
            it.stdout.readline()
            yield
        finally:
            it.kill()


def build(base):
    inside, outside = base.resolve() / "ws", base.resolve() / "ws-other"
    for directory, text in ((inside / "src", "inside"), (outside, "outside")):
        directory.mkdir(parents=True)
        (directory / "a.txt").write_text(text)
    (inside / "alias").symlink_to("src")
    (inside / "out").symlink_to(outside)
    (inside / "out.txt").symlink_to(outside / "a.txt")
    (inside / "loop").symlink_to("loop")
    return inside


@pytest.fixture
def ws(tmp_path):
    return build(tmp_path)


def read(root, path):
    descriptor = root.open(path)
    try:
        return os.read(descriptor, 100).decode()
    finally:
        os.close(descriptor)


@pytest.mark.parametrize(
    ("path", "written", "resolved"),
    [
        ("", ".", "."),
        ("./src//a.txt", "src/a.txt", "src/a.txt"),
        ("{ws}/src/a.txt", "src/a.txt", "src/a.txt"),
        ("/{ws}/src", "src", "src"),
        ("../ws/src", "src", "src"),
        ("alias/new/b.txt", "alias/new/b.txt", "src/new/b.txt"),
        ("out/a.txt", "out/a.txt", "{ws}-other/a.txt"),
        ("out/../ws/src", "ws/src", "src"),
        ("../ws-other", "{ws}-other", "{ws}-other"),
    ],
)
def test_a_path_is_located_as_written_and_as_resolved(ws, path, written, resolved):
    found = Root(str(ws)).locate(path.format(ws=ws))
    assert found == Located(written.format(ws=ws), resolved.format(ws=ws))


@pytest.mark.parametrize("path", ["..", "../ws-other/a.txt", "out/a.txt", "out.txt", "out/new"])
def test_a_path_that_leads_out_is_refused(ws, path):
    with pytest.raises(Escape, match="outside the workspace"):
        Root(str(ws)).open(path)


@pytest.mark.parametrize(
    ("path", "cause"),
    [("a\0b", "NUL"), ("\ud800", "Unicode"), ("a/" * 500_000, "longest")],
    ids=["nul", "surrogate", "long"],
)
def test_text_that_cannot_be_a_path_is_refused_with_the_cause(ws, path, cause):
    with pytest.raises(Escape, match=cause):
        Root(str(ws)).open(path)


@pytest.mark.parametrize("path", ["loop", "loop/x", "loop/../out.txt", "loop/../out/a.txt"])
def test_a_loop_hides_no_way_out(ws, path):
    with pytest.raises(Escape):
        Root(str(ws)).open(path)


def test_a_chain_of_links_too_long_to_resolve_is_refused(ws):
    for number in range(1500):
        (ws / f"l{number}").symlink_to(f"l{number + 1}")
    (ws / "l1500").symlink_to("out.txt")
    with pytest.raises(Escape):
        Root(str(ws)).open("l0")


def test_a_closed_directory_is_refused_also_through_a_link(ws):
    root = Root(str(ws), (str(ws / "src"),))
    for path in ("src", "src/a.txt", "alias/a.txt"):
        with pytest.raises(Escape, match="own state"):
            root.open(path)
    assert root.contain("src2") == "src2"


def test_a_workspace_may_lie_under_a_closed_directory_but_not_be_one(ws):
    assert read(Root(str(ws), (str(ws.parent),)), "src/a.txt") == "inside"
    with pytest.raises(Escape):
        Root(str(ws), (str(ws),)).open("src/a.txt")


@pytest.mark.parametrize(("name", "link"), [("src", "out"), ("src/a.txt", "out.txt")])
def test_a_link_swapped_in_after_the_check_is_not_followed(ws, name, link):
    root = Root(str(ws))
    root.contain("src/a.txt")
    (ws / name).rename(ws / "aside")
    (ws / link).rename(ws / name)
    with pytest.raises(Escape, match="changed after it was checked"):
        root.open("src/a.txt")


@pytest.mark.parametrize(("name", "link"), [("src", "out"), ("src/a.txt", "out.txt")])
def test_a_race_with_a_swapped_link_never_reads_outside(ws, name, link):
    outcomes = Counter()
    with swapping(ws / name, ws / link):
        while outcomes.total() < 3000 or min(outcomes["inside"], outcomes["refused"]) < 5:
            root = Root(str(ws))
            root.locate("src/a.txt")
            try:
                outcomes[read(root, "src/a.txt")] += 1
            except Escape:
                outcomes["refused"] += 1
            except (FileNotFoundError, NotADirectoryError):
                outcomes["absent"] += 1
            assert "outside" not in outcomes


def test_parents_are_created_only_on_request(ws):
    root = Root(str(ws))
    with pytest.raises(FileNotFoundError, match="alias/x/y/z"):
        root.open("alias/x/y/z")
    with root.parent("alias/x/y/z", create=True) as (directory, name):
        assert (os.fstat(directory).st_ino, name) == ((ws / "src/x/y").stat().st_ino, "z")


def test_opening_a_named_pipe_does_not_wait_for_a_writer(ws):
    os.mkfifo(ws / "pipe")
    assert read(Root(str(ws)), "pipe") == ""


def test_under_goes_by_whole_segments():
    assert [under(path, "/a") for path in ("/a", "/a/b", "/ab", "/")] == [True, True, False, False]
    assert under("/a", "/")


def test_whatever_opens_is_inside_and_is_what_was_located(tmp_path):
    ws = build(tmp_path)
    parts = ["..", ".", "", "src", "alias", "out", "out.txt", "loop", "a.txt", "ws", "ws-other"]

    @given(st.lists(st.sampled_from(parts), max_size=5).map("/".join))
    def check(path):
        root = Root(str(ws))
        try:
            descriptor = root.open(path)
        except OSError:
            assert not (os.path.exists(ws / path) and (ws / path).resolve().is_relative_to(ws))
            return
        opened = os.readlink(f"/proc/self/fd/{descriptor}")
        os.close(descriptor)
        assert opened == str(ws / root.locate(path).resolved)
        assert under(opened, str(ws))

    check()
