from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.policies.globs import SYSTEM_DIRECTORIES, escape, expand, glob_of
from remit.policies.judge import Judge
from remit.policies.shipped import shipped_envelopes
from tests.policies.judging import action, judge_of, rule, write


@pytest.mark.parametrize(
    ("pattern", "matching", "others"),
    [
        ("*.pem", ["a.pem", ".pem"], ["a/b.pem", "a.PEM", "a.pem.txt"]),
        ("a/**", ["a", "a/b", "a/b/c"], ["ab", "b/a", "."]),
        ("**", [".", "a", "a/b", "/etc/x"], []),
        ("**/.ssh/**", [".ssh", "x/.ssh/id", "/home/u/.ssh/id"], ["x.ssh/id", ".sshd"]),
        ("a/**/b", ["a/b", "a/x/y/b", "a/b/b"], ["a/xb", "a/b/c"]),
        ("**/a/**/a/**", ["a/a", "x/a/y/a/z"], ["a", "aa/a"]),
        ("**/.*", [".env", "a/.b"], [".", "a"]),
        ("src/**.go", ["src/a.go", "src/a/b.go"], ["a.go"]),
        ("{a,b{c,d}}/?", ["a/1", "bd/é"], ["b/1", "a/12"]),
        ("[a-c][!x]", ["ay"], ["ax", "dy", "a/"]),
        ("[z-a]", [], ["a", "z"]),
        ("a[", ["a["], ["a"]),
        (r"\{a\}\*", ["{a}*"], ["{a}b"]),
        ("./src/*", ["src/a", "src/a\nb"], ["src"]),
        ("a*/**", ["a*/b"], ["ab/c"]),
        (".", ["."], ["a"]),
        ("", [], [".", "a"]),
    ],
)
def test_a_glob_matches_what_the_format_says(pattern, matching, others):
    assert [path for path in matching + others if glob_of(pattern).matches(path)] == matching


@pytest.mark.parametrize(
    ("pattern", "workspace", "matches"),
    [
        (SYSTEM_DIRECTORIES, "/opt/app", False),
        ("/opt/**", "/opt/app", True),
        ("/**", "/opt/app", True),
        ("/home/me/**", "/home/me/src/app", True),
        ("/opt/app/**", "/opt/app", True),
        ("/opt/app/secrets/*", "/opt/app", True),
        ("/opt/*/secrets/a", "/opt/app", True),
        ("/opt/other/**", "/opt/app", False),
        ("**/.remit/**", "/home/u/.remit/app", False),
    ],
)
def test_a_rooted_pattern_reaches_into_the_workspace_unless_it_is_the_walls(
    pattern, workspace, matches
):
    assert glob_of(pattern).matches("secrets/a", workspace) == matches


def test_the_wall_spares_a_workspace_under_opt_once_pinned_and_a_users_deny_does_not():
    shipped = shipped_envelopes()["auto_edit"]
    pinned = Judge([("e", shipped.model_validate_json(shipped.model_dump_json()))], "", "/opt/app")
    own = judge_of(rule("deny", "glob", "/opt/**"), workspace="/opt/app", default_action="allow")
    for judge, denied in ((pinned, False), (own, True)):
        assert action(judge, write("src/a"), "/opt/app") == ("deny" if denied else "allow")
        assert (judge.walled("src/a"), judge.walled_tree("src")) == (denied, denied)


def test_a_glob_whose_expansions_are_too_long_together_is_refused():
    with pytest.raises(ValueError, match="expands to over"):
        expand("{a,b}" * 11 + "c" * 1000)


def test_4095_expansions_load_and_4096_do_not():
    assert (
        len(expand("{a,b,c}{a,b,c}{a,b,c,d,e}{1,2,3,4,5,6,7}{1,2,3,4,5,6,7,8,9,a,b,c,d}")) == 4095
    )
    with pytest.raises(ValueError, match="expansions"):
        expand("{a,b}" * 12)


def test_a_pattern_of_many_stars_does_not_backtrack_for_ever():
    assert not glob_of("*a" * 40 + "*[b]").matches("a" * 4000)
    assert not glob_of("**/a/" * 40 + "**/[b]").matches("a/" * 2000 + "c")


def by_segments(pattern, path):
    if not pattern:
        return not path
    if pattern[0] == "**":
        return any(by_segments(pattern[1:], path[n:]) for n in range(len(path) + 1))
    return bool(path) and fnmatchcase(path[0], pattern[0]) and by_segments(pattern[1:], path[1:])


NAMES = st.lists(st.sampled_from(["a", "b", "ab", ".a", "aba"]), max_size=4)
PATTERNS = st.builds(
    lambda head, tail: head + tail,
    st.lists(st.sampled_from(["**", "a", "ab"]), max_size=4),
    st.lists(st.sampled_from(["*", "a*", "*a*a", "?", "[ab]", "[!a]*", "b"]), max_size=2),
).filter(bool)


@given(PATTERNS, st.lists(NAMES, min_size=10, max_size=10))
def test_matching_agrees_with_a_plain_walk_over_segments(pattern, paths):
    glob = glob_of("/".join(pattern))
    for path in paths:
        assert glob.matches("/".join(path) or ".") == by_segments(pattern, path)


@given(PATTERNS, NAMES, NAMES.filter(bool))
def test_what_is_said_of_a_tree_holds_for_what_is_in_it(pattern, directory, rest):
    glob, tree = glob_of("/".join(pattern)), "/".join(directory) or "."
    assert glob.covers(tree) <= glob.matches("/".join(directory + rest)) <= glob.touches(tree)


@given(st.text("a*?[]{},\\!-", min_size=1))
def test_an_escaped_name_matches_itself_alone(name):
    assert glob_of(escape(name)).matches(name)
    assert not glob_of(escape(name)).matches(name + "a")
