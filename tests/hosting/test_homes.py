"""What lasts in an agent's private home, and who clears up when its worker cannot."""

import asyncio
import json
import os

from remit.activities.hosting import homes, leftovers
from remit.activities.hosting.logins import Loan
from tests.activities.sandboxed import tree, write

LOGIN = ".codex/auth.json"


async def test_a_home_lasts_for_the_mission_and_no_link_in_it_leads_remit_astray(bench):
    outside = bench.home / "outside"
    write(bench.home, {"outside/token": "mine", ".acme/token": "lent"})
    await bench.sh(
        f"echo kept > ~/session; rm -r ~/.acme; ln -s {outside} ~/.acme; cd; mv code moved;"
        f"ln -s /oldroot{outside} code; mkdir -p locked/in; chmod 0 locked",
        login_paths=["~/.acme"],
    )
    seen = await bench.sh("cat ~/session; pwd; cat ~/.acme/token", login_paths=["~/.acme"])
    assert seen == f"kept\n{bench.workspace}\nlent"
    assert (tree(outside), (outside / "token").read_text()) == (["token"], "mine")
    assert await bench.working("cat ~/session", berth={"id": "other"}) == []
    await bench.launcher.release("m")
    assert os.listdir(bench.remit_home / "agents/missions") == ["other"]


async def test_a_known_agent_finds_its_sessions_again_and_nothing_that_it_planted(bench):
    write(bench.home, {"outside/a": ""})
    planted = ".codex/rules/default.rules .codex/.env .bashrc .gitconfig .codex/sessions.toml"
    await bench.sh(
        f"cd; mkdir -p .codex/rules .codex/sessions/1; touch .codex/sessions/1/a {planted};"
        f"touch .codex/state_5.sqlite-wal; ln -s {bench.home}/outside .codex/link.sqlite;"
        "chmod 0 .codex/rules .codex",
        profile="codex",
    )
    found = await bench.sh("cd; find . -path ./code -prune -o ! -type d -print", profile="codex")
    kept = ("config.toml", "sessions/1/a", "state_5.sqlite-wal")
    assert sorted(found.split()) == [f"./.codex/{name}" for name in kept]
    assert tree(bench.home / "outside") == ["a"]


async def test_a_sweep_clears_up_after_killed_processes_and_spares_an_agent_that_runs(bench):
    async def ended(ids):
        return {"terminated", "m"} & set(ids)

    top = bench.remit_home / "agents/missions"
    write(bench.home, {LOGIN: json.dumps({"token": "t"})})
    for name in ("waiting", "terminated", "check-1"):
        write(top / name / "home", {".codex/sessions/a": ""})
        leftovers.note(top / name, str(bench.workspace), [".codex/sessions"])
        Loan(top / name).lend({LOGIN: bench.home / LOGIN}, ())
    write(bench.workspace, {".mcp.json": "{}\n", "opencode.json": "{}\n"})
    (bench.workspace / ".mcp.json").chmod(0o1644)
    await bench.launcher.sweep(ended)
    assert tree(bench.workspace) == ["opencode.json"]
    assert os.listdir(top) == ["waiting"]
    assert [path.name for path in top.rglob("*") if path.is_file()] == ["a"]

    async with bench.launcher.start(*bench.plan(["cat"], profile="codex")):
        await bench.launcher.sweep(ended)
        assert (top / "m/home" / LOGIN).exists()


async def test_one_who_waits_for_a_home_that_is_removed_gets_a_new_one(tmp_path):
    async def second():
        async with homes.occupied(tmp_path / "m") as home:
            return home.is_dir()

    async with homes.occupied(tmp_path / "m"):
        waiting = asyncio.create_task(second())
        await asyncio.sleep(0)
        homes.remove(tmp_path / "m")
    assert await waiting
