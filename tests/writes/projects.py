"""Real repositories, and write runs on them."""

import os
import shutil
import subprocess
from pathlib import Path

from tests.cli.test_terminal import Screen
from tests.harness import ALLOW_ALL, LAND, LOOP, PATIENCE_S, calls, sh

_ENV = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
GIT = shutil.which("git")
PROMPT = "to land it: "


def git(top, *args, stdin=b""):
    who = ("-c", "user.name=Tester", "-c", "user.email=tester@example.com")
    done = subprocess.run(
        ("git", *who, *args), cwd=top, env=_ENV, input=stdin, capture_output=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return os.fsdecode(done.stdout).removesuffix("\n")


def put(top, files):
    for name, data in files.items():
        path = Path(top, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data if isinstance(data, bytes) else data.encode())


def project(top, files=None, *init):
    Path(top).mkdir(exist_ok=True)
    git(top, "init", "-q", "-b", "main", *init)
    return commit(top, files or {"a.txt": "one\n"})


def commit(top, files):
    put(top, files)
    git(top, "add", "-Af")
    git(top, "commit", "-qm", "A commit")
    return git(top, "rev-parse", "HEAD")


def on_disk(top, with_git=False):
    """Each file's mode, as git spells it, and its bytes."""
    found = {}
    for path in Path(top).rglob("*"):
        name = str(path.relative_to(top))
        if path.is_symlink():
            found[name] = "120000", os.fsencode(os.readlink(path))
        elif path.is_file() and (with_git or ".git" not in name.split("/")):
            found[name] = "100755" if path.stat().st_mode & 0o100 else "100644", path.read_bytes()
    return found


def in_commit(top, name):
    rows = (row.split("\t", 1) for row in git(top, "ls-tree", "-rz", name).split("\0")[:-1])

    def read(blob):
        return subprocess.check_output(("git", "cat-file", "blob", blob), cwd=top, env=_ENV)

    return {path: (about[:6], read(about.split()[2])) for about, path in rows}


def branches(top):
    return git(top, "for-each-ref", "--format=%(refname:short)", "refs/heads").split()


def arguments(remit, turns, *more, policy=ALLOW_ALL, agent=LOOP):
    """`policy=None` leaves the choice to remit."""
    chain, *options = remit.options(agent, turns, policy or "default")
    options = options if policy else options[2:]
    return "write", "run", chain, "--task", "tidy up", *options, *more


def write_run(remit, turns, *more, **options):
    """`turns` may be one shell line."""
    turns = [calls(sh(turns)), LAND] if isinstance(turns, str) else turns
    limit = ("--json", "--timeout", f"{PATIENCE_S}s")
    return remit(*arguments(remit, turns, *limit, *more, **options))


def digits(run):
    return run["hash"].removeprefix("sha256:")[:12]


def apply(remit, run, *more, typed=None):
    """At a terminal. Returns all that it showed before the prompt, and the screen."""
    screen = Screen(remit, "write", "apply", run["id"], *more)
    shown = screen.expect(PROMPT)
    screen.type(f"{digits(run)}\n" if typed is None else typed)
    return shown, screen


def land(remit, run, *more):
    shown, screen = apply(remit, run, *more)
    screen.expect("landed as")
    assert screen.process.wait() == 0
    return shown


def refused(remit, run, reason, *more, saying=""):
    before = branches(remit.cwd)
    screen = Screen(remit, "write", "apply", run["id"], *more)
    screen.expect(f"refused, {reason}: {saying}")
    assert screen.process.wait() == 1
    assert branches(remit.cwd) == before
