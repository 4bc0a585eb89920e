"""Runs the survey on a scratch clone of a git repository: `make demo [REPO=path] [AGENT=name]`."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SURVEY = Path(__file__).resolve().parent / "survey"
REMIT = str(Path(sys.executable).with_name("remit"))
INTENT = "Survey this repository: what it is for, how it is laid out, what changed of late. "
INTENT += "Write your findings to SURVEY.md."


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path, nargs="?", default=SURVEY.parents[1])
    parser.add_argument("--agent", help="let this agent and a real model do the survey")
    args = parser.parse_args()
    scratch = Path(tempfile.mkdtemp(prefix="remit-demo-"))
    source, clone = args.repository.expanduser().resolve(), scratch / "clone"
    if subprocess.run(["git", "clone", "--quiet", "--", source, clone]).returncode:
        shutil.rmtree(scratch)
        print(f"{source} could not be cloned. Pass a git repository as REPO.", file=sys.stderr)
        return 2
    (clone / "SURVEY.md").unlink(missing_ok=True)
    # The chain needs nothing of yours, so it gets a stack of its own. An agent needs your backends.
    own_stack = not args.agent and "REMIT_HOME" not in os.environ
    if own_stack:
        os.environ["REMIT_HOME"] = str(scratch / "home")
    what = [args.agent, INTENT] if args.agent else [str(SURVEY / "survey.json")]
    what += ["--policy", str(SURVEY / "hitl-policy-survey.json"), "--workspace", str(clone)]
    what += ["--var", f"name={source.name}"]
    try:
        attended = sys.stdin.isatty() and sys.stderr.isatty()
        code = subprocess.run([REMIT, "run", *what]).returncode if attended else unattended(what)
    except KeyboardInterrupt:
        code = 130
    finally:
        if own_stack:
            subprocess.run([REMIT, "down"], stdout=subprocess.DEVNULL)
            shutil.rmtree(scratch / "home", ignore_errors=True)
    if (clone / "SURVEY.md").exists():
        print(f"\nThe report is {clone / 'SURVEY.md'}")
    return code


def unattended(what: list[str]) -> int:
    """Plays the person, from outside the mission and with the commands that a person would use."""
    fired = subprocess.run([REMIT, "mission", "fire", *what], stdout=subprocess.PIPE, text=True)
    if fired.returncode:
        return fired.returncode
    mission = fired.stdout.strip()
    watching = subprocess.Popen([REMIT, "mission", "watch", mission, "--after", "1"])
    while watching.poll() is None:
        shown = subprocess.check_output([REMIT, "mission", "show", mission, "--json"])
        for ask in json.loads(shown)["asks"]:
            how = (
                ["--answer", "Decide for yourself."] if ask["kind"] == "question" else ["--approve"]
            )
            command = ["approvals", "respond", ask["id"], *how, "--by", "demo"]
            print(f"\nNo terminal, so the demo answers: remit {' '.join(command)}\n", flush=True)
            subprocess.run([REMIT, *command], stdout=subprocess.DEVNULL)
        time.sleep(0.2)
    return watching.returncode


if __name__ == "__main__":
    sys.exit(main())
