import io
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from remit.cli.runner_log import Defused
from remit.cli.summary import MAX_SUMMARY_BYTES
from remit.worker.stack import programs
from tests.harness import (
    ALLOW_ALL,
    ASK_ALL,
    LAND,
    LOOP,
    PATIENCE_S,
    REMIT,
    call,
    calls,
    eventually,
    goto,
    processes_with,
    sh,
)
from tests.workflows.test_delegation import ASKS, child, child_of, start
from tests.writes.projects import project

TEMPLATES = Path(__file__).parents[2] / "examples" / "ci"
ACTIONLINT = programs.Program("actionlint", "actionlint", ">=1.7", r"^v?(\d+)\.(\d+)", (1, 7))
HOSTILE = "::error::a\n  ::add-mask::b\r::debug::c x##[error]d\n```\n# Heading\n</pre><img src=x>"
INTENT = "--auto $(touch pwned) `touch pwned` \"; touch pwned; '"


def commands_in(log):
    """What GitHub's runner would try to obey."""
    lines = re.split("[\r\n]", log.replace("\u200b", ""))
    return [line for line in lines if line.lstrip().startswith("::") or "##[" in line]


def defused(*pieces):
    stream = Defused(log := io.StringIO(newline=""))
    for piece in pieces:
        stream.write(piece)
    return log.getvalue()


@given(st.lists(st.text(":#[ \n\r\u200b\u2003a", max_size=6)))
def test_no_command_reaches_the_runner_however_it_is_split(pieces):
    assert commands_in(defused(*pieces)) == []
    assert json.loads(defused(json.dumps(pieces, indent=2))) == pieces


def test_text_that_is_no_command_is_left_alone():
    text = "## [a link](x)\nstd::vector a::b\n: x ::\n#[derive]\n"
    assert defused(text) == defused(*text) == text


def test_a_job_gets_a_summary_and_a_log_in_which_model_text_is_only_text(remit):
    report = call("mission_report", kind="result", summary=HOSTILE, detail=HOSTILE)
    finish = call("mission_finish", status="derailed", reason=HOSTILE)
    options = remit.options(LOOP, [calls(report, text=HOSTILE), calls(finish)], ALLOW_ALL)
    summary, task = remit.write("summary.md", "An earlier line"), remit.write("task.txt", HOSTILE)
    remit.env |= {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(summary)}
    order = ["run", *options, "--input", task, "--idempotency-key", "1"]
    for form in ([], ["--json"]):
        job = remit.spawn(*order, *form)
        out, err = job.communicate()
        assert job.returncode == 1, err
        assert "add-mask" in out
        assert "add-mask" in err
        assert commands_in(out) == commands_in(err) == []
    assert json.loads(out)["reason"] == HOSTILE

    blocks = MarkdownIt().parse(summary.read_text())
    prose = {re.sub("`.*`", "ID", block.content) for block in blocks if block.type == "inline"}
    assert prose == {
        "An earlier line",
        "remit: mission ID derailed",
        "Mission",
        "Result",
        "Reports",
    }
    assert "<img" not in MarkdownIt().render(summary.read_text())
    assert any("# Heading" in block.content for block in blocks if block.type == "code_block")


@pytest.mark.parametrize("room", [MAX_SUMMARY_BYTES, 5000, 10])
def test_a_summary_stays_within_what_github_takes(remit, room):
    summary = remit.write("summary.md", "x" * (MAX_SUMMARY_BYTES - room))
    task = remit.write("task.txt", "é\n" * 300_000)
    remit.env["GITHUB_STEP_SUMMARY"] = str(summary)
    ended = remit.run_chain(
        [{"id": "same", "handler": "noop", "transition": goto("end")}], "--input", task
    )
    assert ended["status"] == "landed"
    assert summary.stat().st_size <= MAX_SUMMARY_BYTES
    assert ("Cut short" in summary.read_text()) == (room > 10)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_cancelled_job_stops_its_mission_and_its_command(remit, number):
    nap = f"sleep 86{number:03}.5"
    options = remit.options(LOOP, [calls(sh(f"touch begun; {nap}")), LAND], ALLOW_ALL)
    summary = remit.write("summary.md", "")
    remit.env |= {"CI": "true", "GITHUB_STEP_SUMMARY": str(summary)}
    job = remit.spawn("run", *options, "do it", "--json")
    eventually((remit.cwd / "begun").exists)
    job.send_signal(number)
    ended = json.loads(job.communicate(timeout=PATIENCE_S)[0])
    assert (job.returncode, ended["status"]) == (4, "abandoned")
    assert f"stopped by {number.name}" in summary.read_text()
    eventually(lambda: not processes_with(nap.split()[1]))


@pytest.mark.long
def test_a_cancelled_job_ends_its_mission_even_if_the_worker_hangs(own):
    own.env["CI"] = "true"
    options = own.options(LOOP, [calls(sh("touch begun; sleep 600")), LAND], ALLOW_ALL)
    job = own.spawn("run", *options, "do it", "--json")
    eventually((own.cwd / "begun").exists)
    os.kill(worker := own.stack.worker.pid, signal.SIGSTOP)
    try:
        job.send_signal(signal.SIGINT)
        ended = next(line for line in job.stderr if line.startswith("abandoned"))
    finally:
        os.kill(worker, signal.SIGCONT)
    job.communicate(timeout=PATIENCE_S)
    assert (job.returncode, "had to be terminated" in ended) == (4, True)


def test_a_job_that_times_out_on_an_ask_says_how_to_answer_it(remit):
    order = [*remit.options(LOOP, [calls(sh("true")), LAND], ASK_ALL), "do it"]
    order += ["--idempotency-key", "1", "--json"]
    ask = remit.ask(remit.ok("mission", "fire", *order).json["id"])
    summary = remit.write("summary.md", "")
    job = remit("run", *order, "--timeout", "100ms", env={"GITHUB_STEP_SUMMARY": str(summary)})
    assert job.code == 5
    assert f"remit approvals respond {ask['id']}" in summary.read_text()
    assert remit.respond(ask, "--approve").code == 0
    rerun = remit.ok("run", *order, env={"GITHUB_STEP_SUMMARY": str(remit.cwd)})
    assert "could not write the step summary" in rerun.err


@pytest.mark.long
def test_a_job_that_times_out_leaves_a_childs_ask_answerable_too(remit):
    child(remit, "scout", [ASKS, LAND])
    order = [*remit.options(LOOP, [start("scout"), LAND], ALLOW_ALL), "do it"]
    order += ["--idempotency-key", "1", "--json"]
    ask = remit.ask(child_of(remit, remit.ok("mission", "fire", *order).json["id"]))
    job = remit("run", *order, "--timeout", "100ms")
    assert (job.code, job.json["asks"]) == (5, [ask])
    remit.respond(ask, "--answer", "blue")
    assert remit.ok("run", *order).json["status"] == "landed"


def test_actionlint_passes_the_github_template_and_would_catch_an_injection(tmp_path):
    def lint(text):
        argv = [programs.provide(ACTIONLINT), "-"]
        return subprocess.run(argv, input=text, capture_output=True, text=True, cwd=tmp_path)

    template = (TEMPLATES / "github.yml").read_text()
    assert (lint(template).returncode, lint(template).stdout) == (0, "")
    unsafe = template.replace("$INTENT", "${{ github.event.issue.title }}")
    assert "untrusted" in lint(unsafe).stdout


def test_the_templates_time_out_before_their_jobs_do():
    job = yaml.safe_load((TEMPLATES / "github.yml").read_text())["jobs"]["mission"]
    *setup, run = job["steps"]
    waits = int(re.search(r"--timeout (\d+)m", run["run"])[1])
    assert sum(step["timeout-minutes"] for step in setup) + waits < job["timeout-minutes"]
    assert "timeout-minutes" not in run
    assert run["run"].startswith("exec remit run")
    assert not any("${{" in step.get("run", "") for step in job["steps"])

    job = yaml.safe_load((TEMPLATES / "gitlab.yml").read_text())["remit"]
    limits = re.findall(r"timeout (\d+)m", " ".join(job["before_script"] + job["script"]))
    assert 0 < sum(map(int, limits)) < int(job["timeout"].removesuffix("m"))


@pytest.mark.parametrize("forge", ["github", "gitlab"])
@pytest.mark.long
def test_a_templates_script_hands_a_hostile_intent_over_as_text(remit, forge):
    template = yaml.safe_load((TEMPLATES / f"{forge}.yml").read_text())
    job = template.get("remit") or {"script": [template["jobs"]["mission"]["steps"][-1]["run"]]}
    script, commit = "\n".join(job["script"]), project(remit.cwd.parent / "app.git")
    forge_url = remit.cwd.parent.as_uri()
    ids = {"GITHUB_SERVER_URL": forge_url, "GITHUB_REPOSITORY": "app.git", "GITHUB_SHA": commit}
    ids |= {"CI_PROJECT_URL": f"{forge_url}/app", "CI_COMMIT_SHA": commit}
    backend = remit.backend("--type", "scripted", "--script", remit.write("dialog.json", [LAND]))
    script = script.replace("-- default", f"-- {remit.write('chain-agent-ci.json', LOOP)}")
    script = script.replace("--policy", f"--json --backend {backend} --policy")
    (remit.cwd / ".remit-venv").symlink_to(Path(REMIT).parents[1])
    ids |= dict.fromkeys(["GITHUB_RUN_ID", "GITHUB_JOB", "CI_PIPELINE_ID", "CI_JOB_NAME"], "7")
    env = remit.env | ids | {"INTENT": INTENT}
    ran = subprocess.run(["bash", "-eu", "-c", script], cwd=remit.cwd, env=env, capture_output=True)
    assert ran.returncode == 0, ran.stderr
    ended = json.loads(ran.stdout)
    assert (ended["intent"], ended["auto"], ended["status"]) == (INTENT, False, "landed")
    assert remit.ledger(ended["id"], "workspace")[0]["commit"] == commit
    assert not (remit.cwd / "pwned").exists()


@pytest.mark.long
def test_gitlabs_after_script_stops_the_mission_of_a_cancelled_job_and_no_other(remit):
    after = "\n".join(
        yaml.safe_load((TEMPLATES / "gitlab.yml").read_text())["remit"]["after_script"]
    )
    remit.ask(mission := remit.fire([calls(sh("true")), LAND], ASK_ALL))
    (remit.cwd / ".remit-mission").write_text(f"{mission}\n")
    (remit.cwd / ".remit-venv").symlink_to(Path(REMIT).parents[1])
    for status, outcome in (("failed", "open"), ("canceled", "abandoned")):
        env = remit.env | {"CI_JOB_STATUS": status}
        subprocess.run(["bash", "-euc", after], cwd=remit.cwd, env=env, check=True)
        assert remit.show(mission)["status"] == outcome
