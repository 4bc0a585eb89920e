import random
import re
import subprocess

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from remit.activities.tools.files import diff as files_diff
from remit.activities.tools.files.diff import unified_diff
from remit.activities.tools.files.edit import Replacement, replace
from remit.activities.tools.tool import ToolError


def pieces(*parts, least=0, most=12):
    return st.lists(st.sampled_from(parts), min_size=least, max_size=most).map("".join)


def replaced(data, old, new):
    return replace(data, Replacement(old, new, True, ("old", "every")))[0]


@given(pieces("a", "b", "é", "\n"), pieces("a", "b", "\n", least=1, most=3), pieces("x", "\n"))
def test_an_edit_of_a_crlf_file_with_a_bom_is_the_edit_of_a_clean_one(text, old, new):
    text = f"{text}{old}\n{text}"
    assume(old != new)
    expected = text.replace(old, new)
    assume(expected != text)

    def as_saved(clean):
        return clean.replace("\n", "\r\n").encode("utf-8-sig")

    assert replaced(text.encode(), old, new) == expected.encode()
    assert replaced(as_saved(text), old, new) == as_saved(expected)
    assert replaced(as_saved(text), old.replace("\n", "\r\n"), new) == as_saved(expected)


@given(pieces("a", "\n", "\r\n", "\r", "\xe9"), pieces("a", "\n", "\r\n", "\r", "\xe9"))
def test_an_edit_leaves_every_other_byte_alone(before, after):
    head, tail = before.encode("latin-1"), after.encode("latin-1")
    assert replaced(head + b"<\r\n>" + tail, "<\n>", "X") == head + b"X" + tail


def test_new_lines_take_the_ending_of_the_line_that_they_go_into():
    assert replaced(b"a\na\r\nb\r\na", "a", "1\n2") == b"1\n2\n1\r\n2\r\nb\r\n1\r\n2"


def test_endless_replacements_are_refused():
    with pytest.raises(ToolError, match="over the limit"):
        replaced(b"a" * 200_000, "a", "b")


def patched(directory, before, diff):
    (directory / "f").write_bytes(before)
    command = ["git", "-c", "core.autocrlf=false", "apply", "--whitespace=nowarn", "-"]
    subprocess.run(command, input=diff.encode(), cwd=directory, check=True)
    return (directory / "f").read_bytes()


@pytest.mark.parametrize("budget", [0, 10**6])
def test_git_applies_every_diff(tmp_path, monkeypatch, budget):
    monkeypatch.setattr(files_diff, "_SEARCH_STEPS", budget)
    text = pieces("a\n", "b\n", "c\r\n", "\n", "-- d\n", "e", "\x0c", most=25).map(str.encode)

    @settings(max_examples=60)
    @given(text, text)
    def check(before, after):
        assume(before != after)
        assert patched(tmp_path, before, unified_diff("f", before, after)) == after

    check()


def test_a_diff_that_would_take_difflib_hours_is_whole_and_tight(tmp_path):
    chance = random.Random(1)
    lines = [b"%d\n" % chance.randrange(200) for _ in range(60_000)]
    after = b"".join(b"changed\n" if n % 10 == 0 else line for n, line in enumerate(lines))
    diff = unified_diff("f", b"".join(lines), after)
    assert len(re.findall(r"^\+[^+]", diff, re.MULTILINE)) == 6000
    assert patched(tmp_path, b"".join(lines), diff) == after


def test_a_file_name_cannot_forge_lines_of_a_diff():
    assert unified_diff("a\n+safe", None, b"x\n").splitlines()[1] == r'+++ "b/a\n+safe"'
