"""What the tests of the sandbox and of its tools share."""

import asyncio
import os
import subprocess
from pathlib import Path

import pytest

from remit.activities.sandbox.job import Job
from remit.activities.tools.git import toolset as git_tools
from remit.activities.tools.shell import toolset as shell
from remit.policies.judge import Judge

SECRET = "hunter2-the-secret"
SHELL = shell.TOOLS[0]
GIT = {tool.name.removeprefix("git_"): tool for tool in git_tools.TOOLS}
AUTO = {"judge": Judge((), ""), "approved": True}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, bwrap):
    """A user of the test's own, whom git knows."""
    path = tmp_path.resolve() / "home"
    write(path, {".gitconfig": "[user]\nname = Test Üser\nemail = user@example.com\n"})
    monkeypatch.setenv("HOME", str(path))
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_CONFIG"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    return path


def write(directory, files):
    for name, text in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        if text.startswith("#!"):
            path.chmod(0o755)


def git(directory, *args):
    done = subprocess.run(["git", *args], cwd=directory, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def commit(directory, files, message="A change"):
    write(directory, files)
    if not (directory / ".git").exists():
        git(directory, "init", "-q", "-b", "main", "--template=")
    git(directory, "add", "-f", "--", *files)
    git(directory, "commit", "-q", "-m", message)


def job(context, line, **fields):
    return Job(("bash", "-c", line), context.root, context.judge, context.search_path, **fields)


async def bash(context, line, **args):
    arguments = SHELL.arguments(command=line, shell=True, **args)
    return (await SHELL.run(arguments, context)).value


async def failing(context, *lines):
    """Those of `lines` that fail, each run by itself in one sandbox."""
    script = "\n".join(f"({line}) >/dev/null 2>&1 || echo {n}" for n, line in enumerate(lines))
    return [lines[int(n)] for n in (await bash(context, script))["stdout"].split()]


def tree(directory):
    return sorted(str(path.relative_to(directory)) for path in directory.rglob("*"))


def processes_with(word):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [path.parent.name] * (word.encode() in path.read_bytes())
        except OSError:
            continue
    return found


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)
