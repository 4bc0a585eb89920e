"""A worktree from its making to its landing, on real git and with no stack."""

import os
import random
import shutil
import subprocess
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from remit.activities.redaction import REDACTED, Redactor
from remit.activities.worktrees import capture, landing, worktree
from remit.activities.worktrees.git import Git, TooLarge
from remit.definitions.writes import is_flagged
from remit.store.reviews import Review, hash_of
from tests.activities.test_redaction import BEGIN, END, KEY_LINES, TOKENS
from tests.writes.projects import GIT, commit, git, in_commit, on_disk, project, put

LINES = "".join(f"line {n}\n" for n in range(40))


class Run:
    def __init__(self, directory, files=None, setup="", init=()):
        self.top = Path(directory, "project")
        base = project(self.top, files, *init) if files else git(self.top, "rev-parse", "HEAD")
        self.tree = worktree.Worktree(GIT, Path(directory, "checkouts/run"), base)
        self.path, fresh = self.tree.path, self.tree.create(str(self.top))
        self.sh(setup)
        self.missing = self.tree.mark_ready(fresh, bool(setup))

    def sh(self, line):
        env = {"PATH": os.environ["PATH"]}
        subprocess.run(("bash", "-ec", line), cwd=self.path, env=env, check=True)

    def capture(self, line="", **keys):
        self.sh(line)
        self.found, self.patch = capture.Capture(self.tree, Redactor(keys).redact).run()
        return self.found

    def land(self):
        review = Review(
            **dict(self.found),
            id="run",
            state="pending",
            agent="test",
            task="tidy up",
            repository=str(self.top),
            base=self.tree.base,
            hash=hash_of(self.patch),
            captured_at=datetime.now(UTC),
        )
        made = landing.land(Git.of_user(GIT, str(self.top)), review, self.patch)
        git(self.top, "fsck", "--connectivity-only")
        return in_commit(self.top, made)


@pytest.mark.parametrize("init", [(), ("--object-format=sha256",)])
def test_the_landed_tree_is_the_agents_byte_for_byte(tmp_path, init):
    files = {"crlf": b"a\r\nb\r\n", "bom": b"\xef\xbb\xbfa\n", "latin": b"caf\xe9\n", "open": "a"}
    files |= {"old": LINES, "moved": LINES.upper(), "gone": "x\n", "run": "r\n", "d/f": "f\n"}
    files |= {"f": "to be a directory\n", "kind": "to be a link\n", ".gitignore": "*.log\n"}
    run = Run(tmp_path, files, init=init)
    odd = [" a b ", "é😀", 'q"\\', "t\tn\n", "-rf", ":(glob)*", os.fsdecode(b"\xff"), "b/a b/c"]
    put(run.path, {name: f"{name!a}  \n\n\n" for name in odd})
    put(run.path, {"crlf": b"a\r\nB\r\nc\n", "bom": b"\xef\xbb\xbfb\n", "latin": b"th\xe9\n"})
    put(run.path, {"open": "b", "empty": "", "x.log": "ignored\n"})
    put(run.path, {"patch": "diff --git a/x b/x\n@@ -1 +1 @@\n\\ No newline\n\rdiff --git \n"})
    found = run.capture(
        "mv old new; mv moved b/; echo more >> b/moved; chmod +x run b/moved; rm -r gone d f kind;"
        "echo now > d; mkdir f; echo in > f/in; ln -s run kind; ln -s ../run b/link"
    )
    assert run.land() == on_disk(run.path)
    statuses = {change.path: change.status for change in found.changes}
    wanted = {"new": "renamed", "run": "mode", "gone": "deleted", "kind": "type", "x.log": "added"}
    assert wanted.items() <= statuses.items()
    assert not any(change.binary for change in found.changes)
    assert [change.path for change in found.changes if change.gitignored] == ["x.log"]
    assert (found.flagged, found.redacted, found.left_out) == ((), (), ())


_PIECES = [b"a", b"\n", b"\r\n", b"\r", b" ", b"\xe9", b"+", b"-- ", b"@@ -1 +1 @@", b"\\"]
_FILES = st.dictionaries(
    st.sampled_from(["a", "b c", "é", "d/e", "d/\n"]),
    st.lists(st.sampled_from([*_PIECES, b"\n"])).map(b"".join),
    min_size=1,
)


@settings(max_examples=6)
@given(_FILES, _FILES)
def test_any_text_lands_as_written_and_a_secret_beside_it_is_never_stored(before, after):
    secret = f"{TOKENS[5]}\n".encode()
    with tempfile.TemporaryDirectory() as directory:
        run = Run(directory, {name: secret + text for name, text in before.items()})
        put(run.path, {n: secret * (n in before) + text for n, text in after.items()})
        assert run.capture("echo new > new").redacted == ()
        assert secret not in run.patch
        assert run.land() == on_disk(run.path)


def test_an_edit_at_any_place_among_secrets_lands_there(tmp_path):
    pick, before, after = random.Random(0), {}, {}

    def filler():
        return "".join(pick.choices(["a\n", "a\n", "\n", "b\r\n"], k=pick.choice([0, 0, 1, 2, 9])))

    for name in map(str, range(150)):
        last = pick.choice(["", "a", TOKENS[0]])
        for files in (before, after):
            files[name] = f"{filler()}{TOKENS[5]}\n{filler()}{TOKENS[7]}\n{filler()}{last}"
    run = Run(tmp_path, before)
    put(run.path, after)
    # Where git takes a secret's line for one that moved, that is a changed line.
    moved = run.capture().redacted
    assert not any(token.encode() in run.patch for token in TOKENS)
    put(run.path, {name: before[name] for name in moved})
    found = run.capture()
    assert (found.redacted, len(found.files) > 50) == ((), True)
    assert run.land() == on_disk(run.path)


def test_the_users_line_end_settings_and_filters_change_no_byte(tmp_path):
    top = tmp_path / "project"
    project(top, {"unix.txt": "a\n", "dos.txt": "a\r\n", "id.c": "$Id$\n", "x.bat": "a\n"})
    commit(top, {".gitattributes": "*.bat text eol=crlf\n*.c ident\n*.txt filter=up -diff\n"})
    for key, value in [
        *(("core.autocrlf", "true"), ("apply.whitespace", "fix"), ("commit.gpgSign", "true")),
        *((f"filter.up.{way}", f"touch {tmp_path}/ran") for way in ("clean", "smudge")),
    ]:
        git(top, "config", key, value)
    run = Run(tmp_path)
    assert on_disk(run.path) == in_commit(top, "HEAD")
    assert git(run.path, "status", "--porcelain") == ""
    found = run.capture("for f in *.*; do printf 'b \\r\\n' >> $f; done")
    assert not any(change.binary for change in found.changes)
    assert run.land() == on_disk(run.path)
    assert not (tmp_path / "ran").exists()


def test_nothing_that_is_planted_runs_or_hides_a_change(tmp_path):
    run = Run(tmp_path, {"a.txt": "one\n", "b.txt": "one\n", "shut/c": "c\n"})
    found = run.capture(
        f"""
        for key in filter.x.clean diff.x.textconv diff.x.command core.fsmonitor; do
            git config $key 'touch {tmp_path}/ran'; done
        printf '* filter=x diff=x text\\nb.txt -diff\\n' > .gitattributes; echo '*' > .gitignore
        git init -q nested; echo inner > nested/file; mkdir odd; echo x > odd/.GIT
        mkfifo odd/.gitignore odd/.gitattributes; echo y > odd/y
        cp -p a.txt ../was; echo two > a.txt; touch -r ../was a.txt
        echo two > b.txt; echo d > shut/c; chmod 0 shut/c shut
        """
    )
    assert {"a.txt", "b.txt", "nested/file", "shut/c", "odd/y"} <= set(found.files)
    assert run.patch.count(b"+two\n") == 2
    assert found.flagged == (".gitattributes", "nested/.git", "odd/.GIT")
    assert {"nested/.git", "odd/.GIT"} <= {what.split()[0] for what in found.left_out}
    assert run.land()["nested/file"] == ("100644", b"inner\n")
    assert not (tmp_path / "ran").exists()
    run.tree.remove()
    assert os.listdir(tmp_path / "checkouts") == ["was"]


def test_a_binary_is_left_out_only_if_it_is_gitignored(tmp_path):
    project(tmp_path / "project", {".gitignore": "__pycache__/\n", "logo": b"\0", "was": b"\0b"})
    put(tmp_path / "project", {".git/info/exclude": "*.o\n"})
    run = Run(tmp_path)
    put(run.path, {"__pycache__/a.pyc": b"\0a", "x.o": b"\0"})
    found = run.capture("touch logo")
    assert found.left_out == ("__pycache__/a.pyc (gitignored binary)", "x.o (gitignored binary)")
    assert (found.files, run.patch) == ((), b"")
    found = run.capture("mv logo logo2; printf '\\0new' > new; rm was; ln -s new was")
    assert {c.path: c.binary for c in found.changes} == {"logo2": False, "new": True, "was": True}


@pytest.mark.parametrize(
    "line",
    [
        "ln -s /etc/hostname x",
        "ln -s $PWD/a.txt x",
        "ln -s ../run/a.txt x",
        "mkdir d; ln -s .. d/up; ln -s d/up/.. x",
        "ln -s nowhere/../../y x",
        "echo hidden > .gitignore; ln -s /etc hidden; ln -s hidden/hostname x",
        "echo '*' > .gitignore; mv a.txt b.txt; ln -s /etc/hostname a.txt; ln -s a.txt x",
    ],
)
def test_a_link_that_leads_out_leaves_no_patch(tmp_path, line):
    run = Run(tmp_path, {"a.txt": "one\n"})
    found = run.capture(f"echo two > a.txt; {line}")
    link = "a.txt" if "mv a.txt" in line else "x"  # what is tracked is never gitignored
    assert (found.refusal, run.patch) == (f"symlink: {link} leads out of the worktree.", b"")


def test_a_gitignored_link_that_leads_out_is_left_out_and_the_rest_lands(tmp_path):
    run = Run(tmp_path, {".gitignore": ".venv\n"})
    found = run.capture(
        "echo new > new; mkdir .venv; cd .venv; ln -s /bin/sh a; ln -s a b; ln -s ../new c"
    )
    assert found.left_out == tuple(f".venv/{n} (gitignored link that leads out)" for n in "ab")
    assert sorted(run.land()) == [".gitignore", ".venv/c", "new"]


def test_set_up_output_stays_out_even_where_the_agent_edits_the_same_file(tmp_path):
    files = {".gitignore": "node_modules\n", "lock": LINES, "same": LINES, "cut": "x\n"}
    setup = (
        "mkdir -p node_modules/m gen; echo m > node_modules/m/i.js; ln -s /bin/sh node_modules/sh;"
        "echo g > gen/a; echo g > gen/b; sed -i '1s/.*/set up/' lock same; rm cut"
    )
    run = Run(tmp_path, files, setup)
    assert run.capture().files == ()
    found = run.capture(
        "echo mine >> lock; echo x >> node_modules/m/i.js; echo c > node_modules/cache;"
        "echo g > gen/a; echo mine >> gen/b; echo mine > gen/c"
    )
    assert found.files == ("gen/b", "gen/c", "lock")
    assert [what.split()[0] for what in found.left_out] == [
        "node_modules/cache",
        "node_modules/m/i.js",
    ]
    assert found.notes == ("Set-up and the agent both wrote gen/b. The patch has all of it.",)
    landed = run.land()
    assert (landed["lock"][1], landed["cut"][1]) == (f"{LINES}mine\n".encode(), b"x\n")


def test_past_the_limit_ignored_files_go_first_and_then_it_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(capture, "MAX_FILES", 5)
    run = Run(tmp_path, {".gitignore": "out\n"})
    found = run.capture("mkdir out; touch a out/{1..60}")
    assert found.files == ("a",)
    assert found.left_out == ("out/: 60 files (gitignored, and too much to keep)",)
    with pytest.raises(TooLarge, match="huge is the largest"):
        run.capture("truncate -s 1T huge")


def test_a_secret_that_the_agent_wrote_is_redacted_and_named(tmp_path):
    run = Run(tmp_path, {"a.txt": "one\n"})
    put(run.path, {"key": f"k = '{TOKENS[0]}'\n", "held": "a\nfirst line\nsecond\nb\n", "ok": "1"})
    put(run.path, {f"{TOKENS[5]}.txt": "named\n", "mode 160000": TOKENS[0]})
    found = run.capture("ln -sf ok a.txt", KEY="first line\nsecond")
    assert set(found.redacted) == {"key", "held", f"{REDACTED}.txt", "mode 160000"}
    places = {"line 2 of held", "line 3 of held", "line 1 of key", f"the name of {REDACTED}.txt"}
    assert set(found.redacted_at) == {*places, "line 1 of mode 160000"}
    for secret in (TOKENS[0], TOKENS[5], "second"):
        assert secret not in run.patch.decode() + found.model_dump_json()


def test_a_secret_in_an_unchanged_line_is_not_quoted_and_one_in_a_removed_line_blocks(tmp_path):
    key = "\n".join([BEGIN, *KEY_LINES, END, "after", ""])
    config = f"token = '{TOKENS[0]}'\n{LINES.replace('line', ' ')}"
    run = Run(tmp_path, {"key": key, "config": config, "leak": f"a\n{TOKENS[5]}\r\nb\n"})
    found = run.capture("echo more | tee -a key >> config")
    assert found.redacted == ()
    assert found.notes == ("Unchanged lines of key with a secret are not shown.",)
    assert not any(s[:10].encode() in run.patch for s in (*KEY_LINES, TOKENS[0], REDACTED))
    assert run.land() == on_disk(run.path)
    assert run.capture("sed -i 2d leak").redacted_at == ("removed line 2 of leak",)
    assert f"\n-{REDACTED}\r\n".encode() in run.patch


def test_both_names_of_a_rename_and_what_a_flagged_link_leads_to_are_flagged(tmp_path):
    project(tmp_path / "project", {"docs/rules.md": "r\n", ".github/ci.yml": LINES})
    (tmp_path / "project/CLAUDE.md").symlink_to("docs/rules.md")
    commit(tmp_path / "project", {})
    found = Run(tmp_path).capture(
        "mv .github/ci.yml x; echo s >> docs/rules.md; ln -s .git/hooks h"
    )
    assert found.flagged == (".github/ci.yml", "docs/rules.md", "h")


@pytest.mark.parametrize(
    "name",
    [
        ".git",
        ".github",
        ".claude",
        ".cursor",
        ".codex",
        ".gemini",
        ".remit",
        ".metaproject",
        ".husky",
        ".githooks",
        ".circleci",
        ".gitlab-ci.yml",
        "Jenkinsfile",
        "lefthook.yml",
        ".mcp.json",
        ".envrc",
        ".gitattributes",
        ".gitmodules",
        ".vscode",
        ".vscode/tasks.json",
        ".vscode/settings.json",
        ".vscode/launch.json",
        "CLAUDE.md",
        "AGENTS.md",
    ],
)
def test_a_flagged_name_counts_in_any_case_and_at_any_depth(name):
    assert all(map(is_flagged, (name, name.upper(), f"a/b/{name.swapcase()}", f"{name}. ")))
    assert is_flagged(f"a/{name}/x") == (name != ".vscode")
    assert not is_flagged(f"src/my{name.partition('/')[0]}.py")


def test_a_worktree_says_what_it_lacks_and_holds_only_its_own_history(tmp_path, monkeypatch):
    monkeypatch.setattr(worktree, "HISTORY_COMMITS", 2)
    top = tmp_path / "project"
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 12\n"
    first = project(top, {"big.bin": pointer})
    commit(top, {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"})
    git(top, "update-index", "--add", "--cacheinfo", f"160000,{first},vendor")
    git(top, "commit", "-qm", "Add a submodule")
    stashed = git(top, "hash-object", "-w", "--stdin", stdin=b"on no branch")
    run = Run(tmp_path)
    assert run.missing == (["vendor"], ["big.bin"])
    assert len(git(run.path, "log", "--oneline").splitlines()) == 2
    assert stashed not in git(run.path, "cat-file", "--batch-all-objects", "--batch-check")
    shutil.rmtree(top)
    found = run.capture("echo x > vendor/x; echo y > y")
    assert (found.files, found.left_out) == (("y",), ("vendor/x (inside a submodule)",))


@pytest.mark.parametrize(
    "derive", [("clone", "-q", "--depth=1", "file://{}"), ("worktree", "add", "-q", "--detach")]
)
def test_a_shallow_clone_and_a_linked_worktree_serve_as_well(tmp_path, derive):
    origin = tmp_path / "ori:gin"
    project(origin)
    commit(origin, {"b": "b\n"})
    git(origin, *(word.format(origin) for word in derive), tmp_path / "project")
    run = Run(tmp_path)
    run.capture("echo two > a.txt")
    assert run.land() == on_disk(run.path)
