import shlex

import pytest

from tests.policies.judging import action, argv, call, judge_of, line, rule

JUDGE = judge_of(
    rule("deny", "command_blacklist", "dd"),
    rule("deny", "command_prefix_allowlist", "git push"),
    default_action="allow",
)


def nested(text, depth):
    return nested(f"sh -c {shlex.quote(text)}", depth - 1) if depth else text


@pytest.mark.parametrize(
    "text",
    [
        # Quoting
        *("'dd'", "d\\d", 'ls; /bin/d"d"', "ls; $'\\x64\\144'", "ls; d\\\nd", "ls; >x dd"),
        # Compound commands
        *("ls & dd", "! dd", "while dd; do :; done", "until :; do dd; done", "f() { dd; }"),
        *("function f { dd; }", "case a in (a|b) ls;; *) dd;; esac", "for x do dd; done"),
        *("for ((i=0;i<2;i++)); do dd; done", "[[ a < b ]] && dd", "((1)) && dd", "((dd) )"),
        *(
            "coproc dd",
            "time { dd; }",
            "time -p X=1 dd",
            "a=(1 2) dd",
            "( " * 200 + "dd" + " )" * 200,
        ),
        # Substitutions
        *("x=$(dd)", 'ls "a`dd`"', "ls `ls \\`dd\\``", "ls ${x:-$(dd)}", "ls $((1+$(dd)))"),
        *("ls >(dd)", "ls > $(dd)", "[[ $(dd) ]]", "for x in $(dd); do :; done", "a=($(dd))"),
        *(
            'ls "$(case a in a) dd;; esac)"',
            "cat <<E\n$(dd)\nE",
            "cat <<E\n'`dd`'\nE",
            "ls ${ dd; }",
        ),
        # What tree-sitter-bash hides or cannot parse
        *("2\\\n>x dd", "1\\\n2>x dd", "{a\\\nb}>x dd", "{a}\\\n>x dd"),
        *("ls\n\\\ndd", "ls ==\ndd $x", "echo \\ #; dd", "cat <<A <<B; dd\nA\nB"),
        # Wrappers
        *("sudo -u root -E dd", "sudo --user root X=1 dd", "doas -u a dd", "env -i -u A B=1 dd"),
        *(
            "env - dd",
            "env -S 'dd if=a'",
            "command -p dd",
            "exec -a x dd",
            "nohup dd",
            "setsid -f dd",
        ),
        *("nice -n 5 dd", "nice -5 dd", "/usr/bin/time -f %e dd", "time -v dd", "stdbuf -oL dd"),
        *("timeout --signal KILL 5 dd", "timeout --sig=KILL -- 5 dd", "watch -n 1 'ls | dd'"),
        *("watch -x dd", "xargs -0 -I {} -n1 dd", "xargs -i dd", "su root -c dd", "flock f -c dd"),
        *("find . -exec ls {} + -execdir dd {} ';'", "sudo env nice nohup setsid timeout 1 dd"),
        # Scripts
        *("zsh -ec dd", "bash -o pipefail -c dd", "bash --norc -c -x dd", 'sh -c "cd $D && dd"'),
        *("eval 'ls;' dd", "trap dd EXIT", "xargs sh -c 'dd $0'", nested("dd", 4)),
        *(
            "echo dd | sh",
            "echo -e 'ls\\ndd' | sudo bash -s x",
            "printf '%s\\n' ls dd | tee f | sh",
        ),
        *("bash <<'E'\ndd\nE", "cat <<E | sh\ndd\nE", "sh <<< dd", "(echo dd) |\n sh"),
        # Constants
        *("X=dd; $X", 'X=d; "${X}d"', "export X='env dd'; $X", 'X="ls; dd"; eval "$X"'),
        *("X=dd; Y=$X; sudo $Y", "X=dd sh -c '$X'"),
        *("X=dd; X=ls $X f", "X=dd; (X=ls); $X f", "X=d; X+=d; $X f", 'X="dd y"; $X""'),
        # Git
        *("git push $R", "git -C a -c b=c --no-pager push", "ls; /usr/bin/git --git-dir a push"),
    ],
)
def test_a_denied_command_is_found_wherever_it_would_run(text):
    assert action(JUDGE, line(text)) == "deny"


@pytest.mark.parametrize(
    "text",
    [
        *("grep dd log", "ls # ; dd", "echo '$(dd)' \"\\`dd\\`\"", "cat <<'E'\n$(dd)\ndd\nE"),
        *("cat <<E\ndd\nE", "cat <<'E'\nE2\n E\ndd\nE", "for dd in dd; do :; done", "ls > dd"),
        *(
            "case dd in\ndd) ls;;\ndd|a) ls;; esac",
            "[[ a && dd ]]",
            "a=(dd)",
            "X=dd",
            "dd() { :; }",
        ),
        *("ls $((dd))", "ls ${dd:-a;dd}", "command -v dd", "sudo -u dd ls", "timeout 5 ls dd"),
        *(
            "xargs -I dd ls",
            "find . -name dd -exec ls dd ';'",
            "sh -c ls dd",
            "bash dd",
            "X=dd; ls $X",
        ),
        *("echo dd | grep sh", "echo dd | sh a.sh", "git log push", "git -C push status", "ddx"),
        *(
            "echo dd; echo ls | sh",
            "(echo dd | wc) | sh",
            "echo dd | (cat); sh",
            "{ sh; }; cat <<<dd",
        ),
    ],
)
def test_a_listed_word_that_is_only_data_is_no_hit(text):
    assert action(JUDGE, line(text)) == "allow"


@pytest.mark.parametrize("op", ["command_blacklist", "command_prefix_allowlist"])
@pytest.mark.parametrize(
    ("entry", "hits", "others"),
    [
        ("mkfs", ["mkfs.ext4 a", "sudo /sbin/mkfs.xfs"], ["mkfsx", "ls mkfs.ext4"]),
        (
            "git push --force",
            ["git push origin main --force", "git -C a push -q --force"],
            ["git push --force-with-lease", "git push -- --force", "git add push --force"],
        ),
        ("git push origin", ["git push -q origin"], ["git push other origin"]),
        ("rm -rf", ["rm a -rf", "rm -fr a", "rm -r -vf a"], ["rm -r a", "rm -f rf"]),
    ],
)
def test_an_entry_is_found_with_its_flags_in_any_place(op, entry, hits, others):
    judge = judge_of(rule("deny", op, entry), default_action="allow")
    assert [text for text in hits + others if action(judge, line(text)) == "deny"] == hits


def test_an_argv_is_looked_into_but_not_read_as_a_line():
    assert action(JUDGE, argv("bash", "-c", "ls; dd")) == "deny"
    assert action(JUDGE, argv("git -C a", "push")) == "deny"
    assert action(JUDGE, call("local_shell.local_shell", command="sh", stdin="dd")) == "deny"
    assert action(JUDGE, argv("echo ; dd")) == "allow"


@pytest.mark.parametrize("rest", ["'", "x" * 70_000], ids=["unparsed", "too long"])
def test_a_line_that_cannot_be_read_keeps_the_verdict_of_its_tokens(rest):
    assert action(JUDGE, line(f"/bin/dd {rest}")) == "deny"
    assert action(JUDGE, line(f"git push {rest}")) == "deny"
    assert action(JUDGE, line(f"ls; dd {rest}")) == "allow"


def test_substitution_is_seen_by_its_markers_or_by_the_analyzer():
    judge = judge_of(rule("deny", "no_command_substitution"), default_action="allow")
    present = [line("ls '$(a'"), argv("ls", "`a`"), line("ls $[1]"), line('ls "$\\\n(a)"')]
    assert [action(judge, each) for each in present] == ["deny"] * 4
    assert action(judge, line("ls $HOME ${x} (")) == "allow"


def test_a_shell_condition_needs_its_key_to_be_present():
    judge = judge_of(rule("deny", "command_blacklist", "dd", key="args"))
    assert [action(judge, each) for each in (line("dd"), argv("dd", "x"))] == ["approve", "deny"]
