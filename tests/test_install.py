"""remit as a user gets it: installed away from this checkout."""

import json
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.harness import LAND, call, calls

CHECKOUT = Path(__file__).parents[1]


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, stdin=subprocess.DEVNULL, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def commit_all(directory):
    run("git", "init", "-q", directory)
    run("git", "add", "-A", cwd=directory)
    who = (
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.org",
        "-c",
        "commit.gpgsign=false",
    )
    run("git", *who, "commit", "-qm", "The first commit", cwd=directory)


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.long)])
def test_installed_elsewhere_it_replaces_the_worker_and_lands_a_mission(own, tmp_path, source):
    copy, venv = tmp_path / "copy", tmp_path / "venv"
    litter = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    shutil.copytree(CHECKOUT, copy, symlinks=True, ignore=litter)
    commit_all(copy)
    # The dependencies are borrowed from this environment, so that the test needs no network.
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    site = next(venv.glob("lib/*/site-packages"))
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    wanted = f"git+{copy.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", copy)
        wanted = next(copy.glob("dist/*.whl"))
    flags = ("--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed")
    run(venv / "bin/python", "-m", "pip", "install", *flags, wanted)
    shutil.rmtree(copy)
    assert not {path.name for path in site.iterdir()} & {"cli", "store", "worker", "tests"}

    (own.cwd / "README").write_text("another repository")
    commit_all(own.cwd)
    turns = [{"text": "investigate"}, calls(call("git_log")), LAND]
    own.backend("--type", "scripted", "--script", own.write("script.json", turns))
    before = own.ok("status", "--json").json
    run(venv / "bin/remit", "run", "What changed?", cwd=own.cwd, env=own.env)
    after = json.loads(run(venv / "bin/remit", "status", "--json", env=own.env))
    assert str(venv) in Path(f"/proc/{after['worker']['pid']}/cmdline").read_text()
    assert (after["temporal"], after["postgres"]) == (before["temporal"], before["postgres"])
    assert "The first commit" in own.told(own.ok("mission", "list", "--json").json[0]["id"])[0]


def test_the_demo_reads_real_input_is_denied_a_call_asks_and_lands(own):
    (own.cwd / "main.py").write_text("# TODO: water the plants\n")
    commit_all(own.cwd)
    env = {**own.env, "TMPDIR": str(own.cwd.parent)}
    del env["REMIT_HOME"]
    said = run(sys.executable, CHECKOUT / "examples/demo.py", own.cwd, env=env)
    for words in ("denied local_shell", "the demo answers: remit approvals respond", "landed"):
        assert words in said
    report = Path(said.split("The report is ")[1].splitlines()[0]).read_text()
    assert "The first commit" in report
    assert "water the plants" in report
    assert not (own.cwd / "SURVEY.md").exists()
