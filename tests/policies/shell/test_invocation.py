import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.policies.shell.invocation import Analysis, Invocation


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ({"command": "git  log", "args": ["a b", 3, True]}, ["git", "log", "a b", "3", "true"]),
        ({"command": "grep 'a b'", "args": '"c d" e\\ f'}, ["grep", "a b", "c d", "e f"]),
        ({"command": "ls *", "shell": "no", "args": None}, ["ls", "*"]),
        ({"command": "ls *", "shell": "YES", "args": ["a;b"]}, ["bash", "-c", "ls * 'a;b'"]),
        ({"command": "ls", "shell": 1, "args": "| wc"}, ["bash", "-c", "ls | wc"]),
    ],
)
def test_arguments_come_to_one_argv(args, expected):
    assert Invocation(args).argv() == expected


@pytest.mark.parametrize("args", [{"command": "echo it's"}, {"command": "a", "args": "\\"}, {}])
def test_unbalanced_quoting_and_an_empty_command_are_errors(args):
    with pytest.raises(ValueError, match=r"never closed|empty"):
        Invocation(args).argv()


@given(st.text("ab '\"\\\n\t#é\xa0", max_size=12))
def test_text_is_split_as_shlex_splits_it(text):
    def outcome(split):
        try:
            return split(f"x {text}")
        except ValueError:
            return None

    assert outcome(lambda command: Invocation({"command": command}).argv()) == outcome(shlex.split)


@pytest.mark.parametrize(
    ("text", "programs", "complete"),
    [
        ("cd a && /bin/ls $X *.py | wc; ls", ["cd", "/bin/ls", "wc", "ls"], True),
        ("sudo -u a sh -c 'echo `id`'", ["sudo", "sh", "id", "echo"], True),
        ("find . -exec rm {} +", ["find", "rm"], True),
        ("$X a", ["$X"], False),
        ("timeout $X ls", ["timeout", "ls"], False),
        ('sh -c "ls $X"', ["sh", "ls"], False),
        ("cat a | sh", ["cat", "sh"], False),
        ("xargs env", ["xargs", "env"], False),
        (". a.sh", ["."], False),
        ("a[ b ]", [], False),
        ("((ls <<E\nrm\nE\n) )", ["ls"], False),
        ("cat <<\\\n-E\nE\nrm", ["cat"], False),
        ("time -v ls", ["time", "ls"], False),
        ("a=(b >c\nrm)", [], False),
        ("a=(b 'c;d') ls", ["ls"], True),
        ("sh -c 'ls &>a rm'", ["sh", "ls"], False),
        ("ls ${a:-<(id)}; A\\\n=1 rm", ["id", "ls", "rm"], True),
        ("ls 'a", [], False),
    ],
)
def test_programs_are_listed_and_a_list_that_may_lack_one_says_so(text, programs, complete):
    analysis = Analysis({"command": text, "shell": True})
    found = list(dict.fromkeys(words[0] for words in analysis.commands))
    assert (found, analysis.findings.complete) == (programs, complete)
