import pytest

from remit.policies.containment import Root
from remit.policies.grants import Scope, covers, scope_of
from remit.policies.judge import Judge
from tests.policies.judging import (
    NOWHERE,
    argv,
    call,
    envelope,
    line,
    read,
    rule,
    shipped,
    verdict,
    write,
)

DEFAULT = shipped("default")


def scope(granted, judge=DEFAULT):
    return scope_of(granted, verdict(judge, granted), Root(NOWHERE))


def covered(granted, later, judge=DEFAULT):
    stored = Scope.model_validate_json(scope(granted, judge).model_dump_json())
    return covers(stored, later, verdict(judge, later), Root(NOWHERE), judge)


@pytest.mark.parametrize(
    ("granted", "later", "expected"),
    [
        ("git commit -m one", "git commit -m 'two words'", True),
        ("git commit -m one", "git -C api commit -m two", True),
        ("git commit -m one", "git commit --amend -m two", False),
        ("git commit -m one", "git push", False),
        ("git commit -m one", "git commit -m two && git push", False),
        ("git commit -m one", "git -c core.editor=x commit", False),
        ("git commit -m one", 'git commit -m "$(id)"', False),
        ("git commit -m one", "git commit -m two > out", False),
        ("git commit -m one", "git commit -F .env", False),
        ("git add a && git commit -m one", "git add b", True),
        ("git push", "git push --force", False),
        ("git push origin main", "git push origin main", True),
        *(("git push", f"git push {w}", False) for w in ("o :main", "-d", "--prune", "--mirr")),
        ("git push --dry-run", "git push", False),
        ("git reset", "git reset --har", False),
        ("git checkout main", "git checkout docs", False),
        ("git difftool", "git difftool -x id", False),
        ("npm install", "npm install other", False),
        ("unheard-of --version", "unheard-of --data=@f", False),
        ("git stash list", "git stash drop", False),
        ("npm run build", "npm run build api", True),
        ("npm run build", "npm run deploy", False),
        ("make test -j4", "make -j4 test", True),
        ("make test", "make test deploy", False),
        ("make test", "make test CC=x", False),
        ("gh pr view -R", "gh pr -R view", False),
        ("mkdir -p a", "mkdir -p b/c", True),
        ("mkdir d1", "mkdir d2 && ls -l | head", True),
        ("mkdir d1", "mkdir d2 && pytest", False),
        ("mkdir d1", "mkdir d2 && cat .env", False),
        ("find . -name a", "find . -delete", False),
    ],
)
def test_a_grant_covers_the_same_programs_subcommands_and_options(granted, later, expected):
    assert covered(line(granted), line(later)) == expected


def test_a_grant_covers_the_command_whether_it_comes_as_a_line_or_as_an_argv():
    assert covered(line("cargo build --release"), argv("cargo", "build", "--release"))


def test_a_command_that_would_ask_by_itself_does_not_ride_along():
    assert not covered(line("mkdir d1"), line("mkdir d2 && ls"), shipped("default", "ask_always"))


@pytest.mark.parametrize(
    "text",
    [
        *(
            "python3.12 a.py",
            "node a.js",
            "bash a.sh",
            "bash -c make",
            "timeout 5 make",
            "sudo make",
        ),
        *("./build", "uv run x", "docker exec a b", "npx x", "X=1 make", "make $T", "sort -o a b"),
        *("cat .env", "kubectl -n a delete", "make < /etc/hosts", "git config a b", "mkfs a", "ls"),
        *("rm README.bak", "rm docs", "mv a b", "curl --version", "tool login -phunter2"),
    ],
)
def test_an_open_ended_command_a_deny_and_an_allow_have_no_scope(text):
    assert scope(line(text)) is None


def test_a_scope_shows_its_reach_and_holds_none_of_the_calls_text():
    found = scope(line("git add a && git commit -m 'token hunter2'"))
    assert found.text == (
        'local_shell.local_shell running "git add …", "git commit -m …", '
        "with those options and the same network access as the approved command"
    )
    assert "hunter2" not in found.model_dump_json()


def test_a_web_grant_covers_one_tool_and_one_host():
    def get(url, tool="web_get"):
        return call(f"native-web.{tool}", url=url)

    granted = get("https://a.test/x?token=1")
    assert covered(granted, get("https://A.test/y"))
    assert not covered(granted, get("https://sub.a.test/"))
    assert not covered(granted, get("https://a.test/", "web_post"))
    assert scope(get("no host")) is None


def test_a_grant_on_ordinary_files_reaches_neither_secrets_nor_the_wall():
    paths = ("src/b.py", ".env", ".git/config")
    assert [covered(write("a.py"), write(path)) for path in paths] == [True, False, False]


def test_a_grant_on_a_secret_covers_that_file_alone():
    assert covered(read(".env"), read("./.env"))
    assert not covered(read(".env"), read("api/.env"))
    assert not covered(write(".env"), write("a.py"))


def test_a_grant_does_not_answer_another_rules_ask_further_up_the_stack():
    ceiling = envelope(rule("approve", "glob", "deploy/**", tool="write_file"), rule("allow"))
    judge = Judge([("own", envelope()), ("ceiling", ceiling)], "")
    assert covered(write("a"), write("b"), judge)
    assert not covered(write("a"), write("deploy/b"), judge)
