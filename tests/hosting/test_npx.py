"""The install that comes before an `npx` agent. Scripts stand in for npm and npx."""

import os

import pytest

from remit.activities.sandbox.job import SandboxError
from tests.activities.sandboxed import write


def install(bench, npm):
    """Returns a berth whose PATH starts in the workspace, as with a venv that is active."""
    write(bench.home, {"node/bin/npm": f"#!/bin/sh\n{npm}", "node/bin/npx": "#!/bin/sh\necho npx"})
    write(bench.workspace, {".venv/bin/npm": "#!/bin/sh\necho planted >&2; exit 1"})
    return {"search_path": f"{bench.workspace}/.venv/bin:{bench.home}/node/bin:{os.defpath}"}


async def test_it_sees_no_workspace_login_or_key_and_runs_no_program_of_the_workspaces(bench):
    write(bench.home, {".claude/.credentials.json": "{}"})
    bench.keys["ANTHROPIC_API_KEY"] = "a-key"
    look = f"ls -d {bench.workspace} ~/.claude 2>&-; echo $ANTHROPIC_API_KEY"
    program = "node_modules/.bin/acme"
    npm = f'mkdir -p node_modules/.bin; echo "#!/bin/sh\necho saw $({look})" > {program}'
    berth = install(bench, f"{npm}; chmod +x {program}")
    said = await bench.output("npx", "-p", "acme", "acme", profile="claude", berth=berth)
    assert said == "saw\n"
    local = ("npx", "-p", str(bench.workspace), "acme")
    assert await bench.output(*local, profile="claude", berth=berth) == "npx\n"


async def test_a_known_agent_that_cannot_be_installed_is_not_looked_for_in_the_workspace(bench):
    berth = install(bench, "echo no registry >&2; exit 1")
    with pytest.raises(SandboxError, match='"test" could not be installed: no registry'):
        await bench.output("npx", "@google/gemini-cli", berth=berth)
    assert await bench.output("npx", "acme", berth=berth) == "npx\n"
