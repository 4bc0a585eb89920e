import subprocess

import pytest

from tests.policies.judging import action, allowlist, argv, judge_of, line, rule, verdict

JUDGE = judge_of(
    allowlist("ls,cat,echo,cd,git status,[,test,set,env,eval,find,bash a.sh,timeout 9 make"),
    rule("approve", "glob", "private/**"),
    rule("allow", tool="read_file"),
)


@pytest.mark.parametrize(
    "text",
    [
        *("ls;", "# note\nls\n\nls # more\n", "! ls", "{ ls; ls; } 2>&1 | cat", "( (ls) )"),
        *(
            "if ls; then ls; elif ! ls; then ls; else ls; fi",
            "ls \\\n  -l",
            "ls &&\n ls",
            "ls\\\n -l",
        ),
        *("echo === a ===", "echo a == b", "echo {} a{b @{u}..HEAD HEAD~1 ! a#b ] %s", "'l's"),
        *('echo a$ "b$" \\$c', "echo $'\\t'", "echo '*' \\? \"[a]\" '~' '{a,b}'", "echo 😀 {😀"),
        *("2>/dev/null ls", "ls 2>/dev/null -l", "ls >&2 2>&-", "ls &>>/dev/null", "cat < a.txt"),
        *("cat <<E\na\nE", "cat <<-'E' && ls\n\t$(a)\n\tE\nls", "cat <<< 'a b'", "[ -f a ] && ls"),
        *("timeout -k 1 5s ls", "sh -c 'ls | cat'", "/bin/bash -euo pipefail -lc 'timeout 1 ls'"),
        *("git --no-pager -C api status", "cd api && git -C sub status"),
        *("set -eu; ls", "bash a.sh", "timeout 9 make", "find . -name a"),
    ],
)
def test_literal_commands_in_sequence_are_allowed(text):
    assert action(JUDGE, line(text)) == "allow"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *((f"ls {word}", "expansion") for word in ("$a", '"$a"', "*", "a?", "[a]", "~", "a=~/b")),
        *((f"ls {word}", "expansion") for word in ("{a,b}", "{1..3}", "$'\\x41'", '$"a"', "<(ls)")),
        ("cat <<E\n$a\nE", "expansion"),
        ("cat <<< $a", "expansion"),
        ("a=1 ls", "variable"),
        ("a=1; ls", "variable"),
        ("ls & ls", "background"),
        ("while ls; do ls; done", "loop"),
        ("ls() { echo; }", "function"),
        ("[[ a ]] && ls", "[["),
        ("((ls) )", "(("),
        *(
            (f"ls {to}", "writes to")
            for to in ("> a", "2>> a", ">& a", "<> a", ">| a", ">/dev/nul")
        ),
        ("ls {fd}>/dev/null", "descriptor"),
        ("cat < private/a", "input from"),
        ("cd private && cat < a", "input from"),
        ("cat < /dev/tcp/a.test/80", "input from"),
        ("cat <<E\na", "never closed"),
        ("ls 'a", "never closed"),
        ("if ls; then ls", "does not parse"),
        ("ls |", "does not parse"),
        ("ls\r\nls", "control character"),
        ("ls \0", "control character"),
        ("ls \ud800", "control character"),
        ("l\\\ns", "split"),
        ("ls\n\\\nls", "alike"),
        *((text, "other commands") for text in ("env ls", "eval ls", "time ls", "set -k; ls")),
        *((text, "other commands") for text in ("timeout ls ls", "find . -exec ls ';'")),
        ("test -v 'a[$(ls)]'", "other commands"),
        ("echo ls | sh", "does not show"),
        ("zsh -c ls", "meant for"),
        ("sh -c 'ls &>/dev/null ls'", "as bash does"),
        ("bash -ic ls", "more than a script"),
        ("bash -c ls a", "more than a script"),
        ("bash -c 'ls; rm a'", '"rm a" is not on the allowlist'),
        ("git -C .. status", "not on the allowlist"),
        ("git -c a=b status", "not on the allowlist"),
        ("ls; timeout 8 make", "not on the allowlist"),
        ("ls; ./timeout 5 ls", "other commands"),
        ("ls; ./bash -c ls", "meant for"),
    ],
    ids=ascii,
)
def test_anything_else_asks_and_says_why(text, cause):
    found = verdict(JUDGE, line(text))
    assert (str(found.action), found.argv) == ("approve", None)
    assert cause in found.reason


@pytest.mark.parametrize("text", ["", " ", "# ls", ">/dev/null"])
def test_a_line_with_no_command_is_not_allowed(text):
    assert action(JUDGE, line(text)) == "approve"


def test_input_from_a_file_is_allowed_unless_the_envelope_restricts_reading_it():
    restricted = [rule("approve", tool="read_file"), rule("allow", "glob", "docs/**")]
    judges = [judge_of(allowlist("cat"), *rules) for rules in ([], restricted[:1], restricted[1:])]
    judges.append(judge_of(allowlist("cat"), default_action="deny"))
    found = [action(judge, line("cat < a")) for judge in judges]
    assert found == ["allow", "approve", "approve", "deny"]


def test_an_allowed_line_runs_as_rendered_with_every_word_quoted():
    found = verdict(JUDGE, line("cat <<-E | sh -lc 'cat; echo \"it'\\''s\"' 2>&1\n\ta\n\tE"))
    assert found.argv[2].startswith("'cat' <<<'a' | 'bash' '-c' ")
    assert subprocess.check_output(found.argv, text=True) == "a\nit's\n"


def test_an_argv_is_judged_as_it_stands_and_upgraded_only_through_a_wrapper():
    assert verdict(JUDGE, argv("ls && rm", "$(a)", "*")).argv is None
    assert action(JUDGE, argv("ls && rm", "$(a)", "*")) == "allow"
    assert verdict(JUDGE, argv("sh", "-c", "ls|cat")).argv == ("bash", "-c", "'ls' | 'cat'")
    assert verdict(JUDGE, argv("timeout 5 ls")).argv == ("timeout", "5", "ls")
    assert [action(JUDGE, argv(*words)) for words in (["./ls"], ["git", "status x"], ["ls '"])] == [
        "approve"
    ] * 3


@pytest.mark.parametrize(
    "text",
    [
        "ls; " * 250_000,
        "ls " + "é" * 33_000,
        "( " * 10_000 + "ls" + " )" * 10_000,
        "(" * 10_000 + "ls" + ")" * 10_000,
        "ls " + "$(" * 10_000 + "ls" + ")" * 10_000,
        "ls " + '"${a:-' * 10_000,
        "ls " + ")" * 60_000,
        "ls " + "{" * 30_000 + "," * 30_000 + "$a",
        "ls " + "a=" * 30_000 + "$a",
        "cat <<E\n" + "$x " * 20_000 + "\nE",
        "a=" + "b" * 30_000 + "; ls " + "$a" * 15_000,
        "ls a[" + "=" * 60_000 + "$a",
        "cd a;" * 60 + "cd .;" * 12_000,
        "cd a;" * 60 + "".join(f"cat <{n};" for n in range(6000)),
        "eval " * 13_000 + "ls",
        "env " * 16_000 + "ls",
        "ls" + "|cat|sh" * 9_000,
        "cat|" * 8_000 + "env sh|" * 4_000 + "ls",
    ],
    ids=range(18),
)
def test_a_line_built_to_exhaust_the_analyzer_asks(text):
    assert action(JUDGE, line(text)) == "approve"


def test_a_line_of_exactly_64_kib_is_still_read():
    assert action(JUDGE, line("echo " + "a" * (65536 - 5))) == "allow"
    assert action(JUDGE, line("echo " + "a" * (65536 - 4))) == "approve"


def test_a_line_of_too_many_commands_or_git_options_asks():
    judge = judge_of(allowlist("ls,git status"))
    texts = ("ls;" * 256, "ls;" * 257, f"sh -c '{'ls;' * 257}'", f"git {'-C . ' * 9}status")
    assert [action(judge, line(text)) for text in texts] == ["allow"] + ["approve"] * 3
