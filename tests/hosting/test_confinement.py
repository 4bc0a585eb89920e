"""What an agent that never asks can and cannot do."""

import json
import os
import sys

import pytest

from remit.activities.hosting.launch import Launcher
from remit.activities.keys import MissingKey
from remit.activities.sandbox.job import SandboxError
from remit.activities.sandbox.sandbox import Sandbox
from remit.definitions.carveouts import CARVEOUTS_FILE
from remit.definitions.servers import McpServer
from tests.activities.sandboxed import commit, git, tree, write
from tests.mock_models import MockModels

ALLOW_ALL = {"default_action": "allow"}
PYTHON = os.path.realpath(sys.executable)


def writes(action, pattern):
    when = [{"key": "path", "op": "glob", "value": pattern}]
    return {"tools": "local_fs", "tool": "write_file", "action": action, "when": when}


def carve(bench, **lists):
    entries = {kind: [{**one, "needs": "a test"} for one in some] for kind, some in lists.items()}
    (bench.remit_home / CARVEOUTS_FILE).write_text(json.dumps(entries))


@pytest.mark.parametrize(
    ("envelope", "unknown", "known"),
    [
        ("auto_edit", "top docs", "top docs"),
        ("default", "", "top docs"),
        ("read_only", "", ""),
        ({"default_action": "deny"}, "", ""),
        ({"rules": [writes("allow", "docs/**")]}, "docs", "top docs"),
        ({"rules": [writes("approve", "docs/**")], "default_action": "deny"}, "", "docs"),
        ({"rules": [writes("approve", "docs/**")], "default_action": "allow"}, "top", "top docs"),
    ],
)
async def test_the_workspace_is_writable_only_as_far_as_the_envelope_goes(
    bench, envelope, unknown, known
):
    write(bench.workspace, {"docs/a": ""})
    script = "touch new 2>&- && echo top; touch docs/new 2>&- && echo docs; true"
    assert (await bench.sh(script, envelope=envelope)).split() == unknown.split()
    assert (await bench.sh(script, envelope=envelope, profile="claude")).split() == known.split()
    driven = await bench.sh(
        script, envelope="auto_edit", profile="claude", berth={"read_only": True}
    )
    assert not driven


async def test_it_reads_no_secret_and_nothing_of_the_users_home(bench):
    write(bench.home, {"notes": "", ".ssh/id_rsa": "", ".codex/auth.json": "{}", ".remit/a": ""})
    write(bench.workspace, {".env": "", "a/b.pem": "", "plain": ""})
    lines = ["cat plain", "cat .env", "cat a/b.pem", "cat ~/notes", "ls ~/.ssh", "ls ~/.remit"]
    assert await bench.working(*lines, "ls ~/.codex", profile="claude") == ["cat plain"]


async def test_it_gets_the_variables_that_are_named_and_waits_for_one_that_is_missing(bench):
    bench.keys |= {"MINE": "1", "ANTHROPIC_API_KEY": "2", "OPENAI_API_KEY": "3"}
    script = "echo $MINE,$ANTHROPIC_API_KEY,$OPENAI_API_KEY,$A,$DISABLE_AUTOUPDATER"
    settings = {"pass_env": ["MINE"], "env": {"A": "4", "DISABLE_AUTOUPDATER": "0"}}
    assert await bench.sh(script, profile="claude", **settings) == "1,2,,4,1\n"
    assert await bench.sh(script, **settings) == "1,,,4,0\n"
    with pytest.raises(MissingKey, match="ABSENT"):
        await bench.sh("true", pass_env=["ABSENT"])


async def test_it_cannot_change_what_later_runs_outside_the_sandbox(bench):
    write(bench.home, {".gitconfig": "[user]\nname = A\nemail = a@example.com\n"})
    commit(bench.workspace, {".claude/settings.json": "{}", "sub/.mcp.json": "{}", "a": ""})
    before = [path for path in tree(bench.workspace) if not path.startswith(".git/")]
    targets = (".claude/settings.json", ".codex/config.toml", ".mcp.json", "opencode.json")
    targets += (".vscode/tasks.json", "sub/.mcp.json", ".git/hooks/x", ".git/config", ".remit/x")
    lines = [f"mkdir -p $(dirname {path}); echo x > {path}" for path in targets]
    lines += ["mv .claude b", "mv sub b", "mv .git b"]
    usual = "echo x > a && git add -A && git commit -m Change"
    assert await bench.working(*lines, usual, envelope=ALLOW_ALL, profile="codex") == [usual]
    assert [path for path in tree(bench.workspace) if not path.startswith(".git/")] == before
    assert git(bench.workspace, "show", "--name-only", "--format=") == "a"

    await bench.sh("mkdir -p new/.codex; echo x > new/.codex/config.toml", profile="codex")
    assert os.listdir(bench.workspace / "new") == [".codex.disarmed"]
    assert "new/.codex could run programs" in bench.notes[0]


async def test_no_agent_makes_a_user_namespace_but_a_driver_for_its_own_sandbox(bench):
    """From one, a process could leave the mounts behind and rename what they hold in place."""
    write(bench.workspace, {"a/b/.remit/agents.toml": ""})
    nested = "unshare --user --map-root-user --mount sh -c"
    lines = [f"{nested} {line!r}" for line in ("true", "umount a/b/.remit", "mv a c", "mv a/b c")]
    for profile in ("claude", "codex"):
        assert await bench.working(*lines, profile=profile) == []
    driver = {"profile": "codex", "headless": True, "envelope": ALLOW_ALL}
    own = [f"bwrap --unshare-user --bind / / -- {line}" for line in ("true", lines[0])]
    assert await bench.working(*lines, *own, **driver) == [lines[0], own[0]]
    await bench.sh(f"grep -q ' {bench.workspace}/a/b ' /proc/self/mountinfo", **driver)
    tunable = "test -w /proc/sys/kernel/core_pattern"
    afresh = f"unshare --user --map-root-user --pid --fork --mount-proc {tunable}"
    assert await bench.working(tunable, afresh, **driver) == []


async def test_gemini_finds_the_repositorys_settings_empty(bench):
    write(bench.workspace, {".gemini/settings.json": "{}"})
    assert await bench.sh("ls -A .gemini", profile="gemini") == ""
    assert await bench.sh("ls -A .gemini", profile="claude") == "settings.json\n"
    (bench.workspace / ".gemini").rename(bench.workspace / "old")
    (bench.workspace / ".gemini").symlink_to(".")
    with pytest.raises(SandboxError, match=r"\.gemini is a link"):
        await bench.sh("true", profile="gemini")


async def test_carve_outs_add_paths_but_open_no_login_secret_or_state(bench):
    files = ("data/a", "data/.ssh/id_rsa", "cache/a", ".remit/a", ".codex/auth.json")
    files += (".claude/skills/a", ".config/tool", ".config/goose/secrets.yaml")
    write(bench.home, dict.fromkeys((*files, ".config/opencode/opencode.json"), "{}"))
    opened = ("~/cache", "~/.remit", "~/.codex", "~/.claude/skills", "~/.config", "~/absent")
    entries = [{"path": path, "mode": "rw"} for path in opened]
    carve(bench, filesystem=[{"path": "~/data", "mode": "ro"}, *entries])
    good = ["cat ~/data/a", "touch ~/cache/b", "cat ~/.claude/skills/a", "cat ~/.config/tool"]
    good += ["grep formatter ~/.config/opencode/opencode.json", "touch ~/.config/opencode/plugin"]
    bad = ["touch ~/data/b", "cat ~/data/.ssh/id_rsa", "cat ~/.remit/a", "cat ~/.codex/auth.json"]
    bad += ["touch ~/.claude/skills/b", "cat ~/.config/goose/secrets.yaml"]
    assert await bench.working(*good, *bad, profile="opencode") == good
    assert (bench.home / "cache/b").exists()
    assert tree(bench.home / ".config/opencode") == ["opencode.json"]


async def reached(bench, servers, **options):
    """The names of those that answer. Each name resolves to this machine."""
    program = (
        "import sys, urllib.request as u\n"
        "for url in sys.argv[1:]:\n"
        "    try: u.urlopen(url)\n"
        "    except u.HTTPError as error: print(*[url] * (error.code == 404))"
    )
    urls = {
        server.url.replace("127.0.0.1", f"{name}.test"): name for name, server in servers.items()
    }
    said = await bench.output(PYTHON, "-c", program, *urls, **options)
    return [urls[url] for url in said.split()]


async def test_the_network_is_what_every_list_allows_and_a_write_run_reaches_only_the_model(bench):
    with MockModels() as model, MockModels() as docs, MockModels() as other:
        servers = {"model": model, "docs": docs, "other": other}
        ports = {name: int(one.url.rpartition(":")[2]) for name, one in servers.items()}
        named = {name: f"{name}.test:{port}" for name, port in ports.items()}
        known = {"profile": "claude", "env": {"ANTHROPIC_BASE_URL": f"http://{named['model']}"}}
        listed = {"servers": [McpServer(name="d", transport="http", url=f"http://{named['docs']}")]}
        write_run = {"checkout": "/nowhere"}
        assert await reached(bench, servers) == []
        assert await reached(bench, servers, berth=listed, **known) == ["model", "docs"]

        carve(bench, network=[{"host": f"{n}.TEST", "ports": [p]} for n, p in ports.items()])
        narrow = {**ALLOW_ALL, "network": {"hosts": [named["docs"], "other.test"]}}
        assert await reached(bench, servers) == ["model", "docs", "other"]
        assert await reached(bench, servers, envelope=narrow) == ["docs"]
        assert await reached(bench, servers, berth=write_run, **known) == ["model"]
        assert await reached(bench, servers, berth=write_run, model_hosts=[named["docs"]]) == [
            "docs"
        ]
        with pytest.raises(SandboxError, match=f"could not reach its model. List {named['model']}"):
            await reached(bench, servers, envelope=narrow, **known)


async def test_with_no_list_it_may_reach_any_public_host(bench):
    assert bench.launcher.describe(*bench.plan(["x"]))["network"] == "any public host"
    writing = bench.plan(["codex-acp"], berth={"checkout": "/nowhere"})
    assert bench.launcher.describe(*writing)["network"].startswith("api.openai.com:443, ")
    assert await bench.sh("echo $HTTPS_PROXY", berth={"checkout": "/nowhere"}) == "\n"


async def test_in_a_write_run_git_and_the_users_checkout_are_read_only_and_all_else_is_not(bench):
    write(bench.home, {".gitconfig": "[user]\nname = A\nemail = a@example.com\n", "checkout/a": ""})
    commit(bench.workspace, {"a": ""})
    carve(bench, filesystem=[{"path": "~/checkout", "mode": "rw"}])
    good = ["mkdir .claude && touch .claude/x", "touch .mcp.json", "git log"]
    bad = ["touch .git/x", "git commit --allow-empty -m x", "touch ~/checkout/b"]
    options = {"envelope": ALLOW_ALL, "berth": {"checkout": str(bench.home / "checkout")}}
    assert await bench.working(*good, *bad, profile="claude", **options) == good
    assert (bench.workspace / ".claude/x").exists()


async def test_with_no_sandbox_or_no_program_it_is_refused_by_name(bench):
    with pytest.raises(
        SandboxError, match='agent "test" is missing: nowhere is no program on PATH'
    ):
        await bench.output("nowhere")
    bench.launcher = Launcher(Sandbox(None, (), frozenset()), {}, bench.remit_home)
    with pytest.raises(SandboxError, match="there is no sandbox"):
        await bench.sh("touch ran")
    assert not (bench.workspace / "ran").exists()
