import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.activities.sandbox.paths import follow
from remit.activities.sandbox.toolchains import trusted_program
from tests.activities import sandboxed
from tests.activities.sandboxed import AUTO, SECRET, bash, failing, write

home = sandboxed.home
PROGRAM = "#!/bin/sh\necho ran\n"


def on_path(*directories):
    return ":".join([*map(str, directories), os.defpath])


@pytest.mark.parametrize("place", ["home/venvs/app", "workspace/.venv"])
async def test_a_venv_just_works(make_context, workspace, place):
    venv = workspace.parent / place
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    write(next(venv.glob("lib/*/site-packages")), {"mine.py": "print('imported')"})
    context = make_context(search_path=on_path(venv / "bin"))
    assert (await bash(context, "python -c 'import mine, json'"))["stdout"] == "imported\n"


async def test_a_directory_on_the_path_does_not_expose_what_lies_beside_it(make_context, home):
    programs = {"bin/a": PROGRAM, ".local/bin/b": PROGRAM, ".cargo/bin/c": PROGRAM}
    private = (
        *("notes", "lib/notes", "share/notes", ".local/share/keyrings/login"),
        *(".local/share/app/token", ".cargo/credentials.toml", "proj/.env", "proj/src/a"),
    )
    write(home, programs | {"proj/bin/d": PROGRAM} | dict.fromkeys(private, SECRET))
    entries = ("", "..", "bin", ".local/bin", ".cargo/bin", "proj/bin")
    context = make_context(search_path=on_path("/", *(home / e for e in entries)), **AUTO)
    attempts = [*(f"cat ~/{name}" for name in private), "touch ~/bin/new"]
    assert await failing(context, *attempts, "a", "b", "c", "d") == attempts


async def test_a_withheld_file_on_the_path_is_masked(make_context, home):
    write(home, {"bin/a": PROGRAM, "bin/.env": SECRET})
    context = make_context(search_path=on_path(home / "bin"))
    assert await failing(context, "a", "cat ~/bin/.env") == ["cat ~/bin/.env"]


async def test_version_managers_and_linked_programs_work(make_context, home):
    reads = '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/../lib/data"\n'
    write(
        home,
        {
            ".pyenv/shims/py": "#!/bin/sh\nexec ~/.pyenv/versions/$(cat ~/.pyenv/version)/bin/py\n",
            ".pyenv/version": "3",
            ".pyenv/versions/3/bin/py": PROGRAM,
            ".nvm/v22/lib/node_modules/npm/bin/cli": reads,
            ".nvm/v22/lib/node_modules/npm/lib/data": "",
            ".nvm/v22/bin/nod": PROGRAM,
            ".local/share/pipx/tool/bin/tool": reads,
            ".local/share/pipx/tool/lib/data": "",
            ".local/bin/rustup": "#!/bin/sh\ncat ~/.rustup/settings.toml\n",
            ".rustup/settings.toml": "",
        },
    )
    (home / ".nvm/v22/bin/np").symlink_to("../lib/node_modules/npm/bin/cli")
    (home / ".nvm/current").symlink_to("v22")
    (home / ".local/bin/tool").symlink_to(home / ".local/share/pipx/tool/bin/tool")
    path = on_path(home / ".pyenv/shims", home / ".nvm/current/bin", home / ".local/bin")
    assert await failing(make_context(search_path=path), "py", "nod", "np", "tool", "rustup") == []


async def test_a_program_installed_between_two_calls_is_found(make_context, home):
    context = make_context(search_path=on_path(home / "bin"))
    assert await failing(context, "fresh") == ["fresh"]
    write(home, {"bin/fresh": PROGRAM})
    assert await failing(context, "fresh") == []


async def test_no_link_in_the_workspace_decides_what_is_shown(make_context, workspace, home):
    write(home, {"private/bin/python": PROGRAM, "private/lib/notes": SECRET, "bin/a": PROGRAM})
    (workspace / "tools").symlink_to(home / "private/bin")
    (workspace / ".venv/bin").mkdir(parents=True)
    (workspace / ".venv/bin/python").symlink_to(home / "private/bin/python")
    (home / "bin/via").symlink_to(workspace / ".venv/bin/python")
    context = make_context(search_path=on_path(workspace / "tools", home / "bin"), **AUTO)
    assert await failing(context, "a", "ls ~/private") == ["ls ~/private"]


async def test_an_envelope_that_lists_what_may_be_read_keeps_its_toolchains(make_context, home):
    write(home, {"bin/a": PROGRAM})
    rule = {"action": "allow", "when": [{"key": "path", "op": "glob", "value": "src/**"}]}
    envelope = {"default_action": "deny", "rules": [rule]}
    assert await failing(make_context(envelope, search_path=on_path(home / "bin")), "a") == []


def test_a_git_planted_in_the_workspace_is_not_trusted(workspace):
    write(workspace, {".venv/bin/git": PROGRAM})
    path = f".:{workspace}/.venv/bin:{os.environ['PATH']}"
    assert not trusted_program("git", path, str(workspace)).startswith(str(workspace))


@given(parts=st.lists(st.sampled_from(["a", "b", "up", "abs", "..", ".", "", "none"]), max_size=6))
def test_following_links_agrees_with_the_system(tmp_path_factory, parts):
    top = tmp_path_factory.getbasetemp().resolve() / "links"
    if not top.exists():
        (top / "a/b").mkdir(parents=True)
        (top / "a/up").symlink_to("..")
        (top / "abs").symlink_to(top / "a/b")
    path = "/".join([str(top), *parts])
    assert follow(path)[1] == os.path.realpath(path)
