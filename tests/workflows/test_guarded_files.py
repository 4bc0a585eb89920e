"""Approvers of files, against commands that others approve, and on standing orders."""

import subprocess
import uuid

from tests.approving import approve, guarded, keys, next_ask
from tests.harness import LAND, call, calls, eventually, sh
from tests.worker.dispatch.causes import calling, firings, put, trigger


def on_path(pattern):
    return [{"key": "path", "op": "glob", "value": pattern}]


def groups(ask):
    return [need["group"] for need in ask["needs"]]


def test_a_command_reaches_a_guarded_path_only_if_its_approvers_signed_for_it(remit, tmp_path):
    (one,) = keys(tmp_path, "one")
    (remit.cwd / "prod").mkdir()
    (remit.cwd / "prod" / "plan").write_text("old")
    (remit.cwd / "vault").write_text("hidden words")

    def command(op, value):
        return {"tools": "local_shell", "when": [{"key": "command", "op": op, "value": value}]}

    ops = {"action": "approve", "approvers": "ops"}
    unasked, signed = "echo unasked > prod/plan", "echo signed >> prod/plan"
    more = [
        {"tool": "read_file", "when": on_path("vault"), **ops},
        command("eq", unasked) | {"action": "allow"},
        command("eq", signed) | ops,
    ]
    policy = guarded(one, tools="local_fs", tool="write_file", when=on_path("prod/**"), more=more)
    outsiders = "echo x > prod/plan; echo x > free; python3 -c \"print(open('vault').read())\""
    mission = remit.fire(
        [*(calls(sh(line)) for line in (unasked, outsiders, signed)), LAND], policy
    )

    first = remit.ask(mission)
    assert (groups(first), remit.respond(first, "--approve").code) == ([], 0)
    approve(remit, next_ask(remit, first), one)
    remit.wait(mission)
    assert (remit.cwd / "prod" / "plan").read_text() == "oldsigned\n"
    assert (remit.cwd / "free").exists()
    assert "hidden words" not in "".join(remit.told(mission))
    remit.ok("audit", "show", mission)


def test_an_approval_that_opens_a_guarded_files_history_takes_its_approvers(remit, tmp_path):
    (one,) = keys(tmp_path, "one")
    (remit.cwd / "vault").write_text("hidden words")
    commit = "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm first"
    subprocess.run(f"{commit} && rm vault", shell=True, cwd=remit.cwd, env=remit.env, check=True)
    policy = guarded(one, tools="local_fs", tool="read_file", when=on_path("vault"))
    turns = [calls(call("git_show", ref="HEAD")), calls(sh("git log -p")), LAND]
    mission = remit.fire(turns, policy)

    shows = remit.ask(mission)
    assert (groups(shows), remit.respond(shows, "--approve").code) == ([], 0)
    logs = next_ask(remit, shows)
    assert (groups(logs), remit.respond(logs, "--approve").code) == (["ops"], 1)
    approve(remit, logs, one)
    remit.wait(mission)
    assert ["hidden words" in told for told in remit.told(mission)[:2]] == [False, True]
    remit.ok("audit", "show", mission)


def test_approvers_of_every_write_have_a_say_in_any_command_that_asks(remit, tmp_path):
    (one,) = keys(tmp_path, "one")
    of_files = guarded(one, tools="local_fs", tool="write_file")
    of_the_rest = guarded(one, tools="")
    of_the_rest["rules"].insert(0, {"tools": "local_shell", "action": "approve"})
    for policy, wanted in ((of_files, ["ops"]), (of_the_rest, [])):
        mission = remit.fire([calls(sh("touch a")), LAND], policy)
        assert groups(remit.ask(mission)) == wanted
        remit.ok("mission", "stop", mission)


def test_a_trigger_and_a_schedule_bar_whoever_set_them_up(remit, tmp_path):
    firer, two = keys(tmp_path, "firer", "two")
    signing, name = {"REMIT_SIGNING_KEY": str(firer.path)}, f"s{uuid.uuid4().hex[:8]}"
    put(remit, "hitl-policy-careful.json", guarded(firer, two, tools="", exclude_firer=True))
    write = calling("write_file", path="made", content="x")
    trigger(remit, "after", "report_added", write, policy="hitl-policy-careful.json")
    add = ("schedule", "add", name, *remit.options(write, None, "careful", False), "--every", "1s")
    for command in (("trigger", "sync"), add):
        assert "not signed" in remit(*command).err
        remit.ok(*command, env=signing)
    report = {"name": "mission_report", "args": {"summary": "done"}}
    remit.run_chain([{"id": "a", "handler": "tools", "tools": report}])

    eventually(lambda: sum(bool(firing["mission"]) for firing in firings(remit)) == 2)
    remit.ok("schedule", "remove", name)
    for firing in firings(remit):
        ask = remit.ask(firing["mission"])
        assert "firer fired this mission" in approve(remit, ask, firer).err
        assert remit.respond(ask, "--deny", "--key", two.path).code == 0
        remit.wait(ask["mission"])
        assert firer.fingerprint in remit.ok("audit", "show", ask["mission"]).out
