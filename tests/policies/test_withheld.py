import pytest

from tests.policies.judging import action, allowlist, argv, judge_of, line, rule, shipped, verdict

DEFAULT = shipped("default")


@pytest.fixture
def work(tmp_path):
    for name in (".env", "api/a.py", ".config/gcloud/db", "my file.pem", "docs/a.md", "in.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "api/settings").symlink_to("../.env")
    (tmp_path / "cloud").symlink_to(".config/gcloud")
    return tmp_path


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cat .env", "approve"),
        ("ls && head -1 './.e'nv", "approve"),
        ("cat absent/server.key", "approve"),
        ("cat 'my file.pem'", "approve"),
        ("git show HEAD:.env", "approve"),
        ("git log -L1,5:.env", "approve"),
        ("git diff -- '*.pem'", "approve"),
        ("cat api/settings", "approve"),
        ("cd api && cat settings", "approve"),
        ("git -C api diff --no-index settings a.py", "approve"),
        ("timeout 5 sh -c 'cd api; cat settings'", "approve"),
        ("grep KEY .env", "approve"),
        ("grep -e KEY .env", "approve"),
        ("grep -f.env in.txt", "approve"),
        ("sort --files0-from=.env", "approve"),
        ("wc < .env", "approve"),
        ("cat .env .ssh/config", "deny"),
        ("cd .config && cat gcloud/db", "deny"),
        ("cd absent/.docker && cat config.json", "deny"),
        ("cat cloud/db", "deny"),
        ("cat api/a.py", "allow"),
        ("cat settings", "allow"),
        ("cd api && ls && cd .. && cd docs && ls && cd .. && " * 4 + "ls", "allow"),
        ("echo .env", "allow"),
        ("git log -S api.key", "allow"),
        ("git log --grep=.env -G.env", "allow"),
        ("git log -S x -- -S .env", "approve"),
        ("git log -p -S x .env", "approve"),
        ("pytest -k test.key", "allow"),
        ("python -m pytest -k test.key", "allow"),
        ("pytest -k x test.key", "approve"),
        ("ls -la .env", "allow"),
        ("ls .config/gcloud", "deny"),
        ("ls < .env", "approve"),
        ("grep -rn .env api", "allow"),
        ("rg -t py -e config.key -g '!.env' api", "allow"),
        ("grep -r --exclude=.env --exclude-dir .ssh KEY .", "allow"),
        ("git diff -- . ':!.env'", "allow"),
        ("git log --grep 'rotate server.key'", "allow"),
    ],
)
def test_a_command_that_names_a_withheld_file_gets_that_files_verdict(work, text, expected):
    assert action(DEFAULT, line(text), work) == expected


def test_the_ask_names_the_file_and_its_rule(work):
    found = verdict(DEFAULT, argv("cat", "api/settings"), work)
    assert 'The command names "api/settings"' in found.reason
    assert '".env", which matches **/.env' in found.reason
    assert (found.secret, found.argv) == (True, None)


def test_the_calls_own_directory_and_absolute_paths_count(work):
    assert action(DEFAULT, line("cat settings", cwd="api"), work) == "approve"
    assert action(DEFAULT, line(f"cat {work}/api/settings"), work) == "approve"


def test_a_command_that_asks_anyway_says_what_it_names(work):
    found = verdict(DEFAULT, line("rm .npmrc"), work)
    assert (str(found.action), found.secret) == ("approve", True)
    assert '".npmrc"' in found.reason
    assert "the sandbox masks it" in found.reason
    assert "denies" not in found.reason


def test_an_envelope_that_allows_every_command_still_keeps_its_secrets(work):
    judge = judge_of(rule("deny", "glob", "**/.env"), default_action="allow")
    assert action(judge, line('echo "$(base64 < .env)" > out'), work) == "deny"
    assert action(judge, line("F=.env; cat $F"), work) == "deny"


def test_where_reads_are_allowed_by_path_only_real_files_count(work):
    judge = judge_of(rule("allow", "glob", "docs/**"), allowlist("cat,git status,ls"))
    texts = ("cat docs/a.md", "git status", "ls . api", "cat in.txt")
    assert [action(judge, line(text), work) for text in texts] == ["allow"] * 3 + ["approve"]


def test_a_command_with_too_many_paths_to_check_asks(work):
    found = verdict(DEFAULT, line("cat " + " ".join(f"f{n}" for n in range(5000))), work)
    assert str(found.action) == "approve"
    assert "more than 4096 paths" in found.reason
