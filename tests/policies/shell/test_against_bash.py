"""The analyzer against real bash. REMIT_PROPERTY_LINES and REMIT_PROPERTY_SEED size the run."""

import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from remit.policies.containment import Root
from remit.policies.shell.invocation import Analysis
from remit.policies.subject import Subject
from remit.policies.verdicts import Action
from tests.policies.judging import allowlist, judge_of, line, rule, verdict
from tests.policies.shell.lines import COUNT, lines

JUDGE = judge_of(
    rule("deny", "command_blacklist", "bad"),
    allowlist("ok,no,eat,git status"),
    rule("allow", tool="read_file"),
)
MAY_SKIP_A_COMMAND = re.compile(r"&&|\|\||if|-ec|[<>]&|<\s*[^<\s]|\)\s*2>")


@pytest.fixture
def run(bwrap, tmp_path):
    (tmp_path / "work").mkdir()
    sandbox = [bwrap, "--ro-bind", "/", "/", "--dev", "/dev", "--bind", tmp_path, tmp_path]
    sandbox += ["--unshare-all", "--die-with-parent"]
    stubs = [sys.executable, "-I", Path(__file__).with_name("stubs.py"), tmp_path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*sandbox, *stubs], **pipes) as process:

        def run(argv):
            print(json.dumps(argv), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield run


def faults(text, found, run, work):
    call = line(text)
    outcome = run(["bash", "-c", "--", text])
    ran = Counter(tuple(words) for words, _ in outcome["ran"])
    analysis = Analysis(call.args)
    if analysis.findings.complete:
        if not {words[0] for words in ran} <= {words[0] for words in analysis.commands}:
            yield "bash ran a program that was not found"
        if any(words[0] == "bad" for words in ran) and found.action != Action.DENY:
            yield "bash ran a denied program"
    if found.action != Action.ALLOW:
        return
    judged = Counter(tuple(step.words) for step in Subject(call, Root(str(work))).upgrade.steps)
    rendered = run(found.argv)
    if ran - judged:
        yield "bash ran what was not judged"
    if ran != judged and not outcome["complained"] and not MAY_SKIP_A_COMMAND.search(text):
        yield "bash did not run what was judged"
    if outcome["written"] or rendered["written"]:
        yield "bash wrote a file"
    if Counter(tuple(words) for words, _ in rendered["ran"]) - judged:
        yield "the rendered line ran what was not judged"
    if rendered["ran"] != outcome["ran"] and not outcome["complained"]:
        yield "the rendered line ran differently"


def test_bash_runs_only_what_was_judged_and_nothing_that_was_not_found(run, tmp_path):
    work, actions, found_faults = tmp_path / "work", Counter(), []
    for text in lines():
        found = verdict(JUDGE, line(text), work)
        actions[str(found.action)] += 1
        found_faults += [(fault, text) for fault in faults(text, found, run, work)]
    print(dict(actions))
    shortest = sorted(found_faults, key=lambda pair: len(pair[1]))[:30]
    assert not found_faults, "\n".join(f"{fault}: {text!r}" for fault, text in shortest)
    assert min(actions[name] for name in ("allow", "approve", "deny")) > COUNT // 20


HIDING_PLACES = [
    *("X=bad; $X f", "X=bad; X=ok $X f", "X=bad; (X=ok); $X f", "X=bad; no && X=ok; $X"),
    *("X=b; X+=ad; $X f", 'X="bad y"; $X""', "X=bad; Y=$X; X=ok; $Y", 'X=bad; eval "$X"'),
    *("echo bad | sh", "(echo bad x; echo ok) | sh", "{ echo bad; echo ok; } 2>&1 | sh"),
    *("echo bad x | (cd .; sh)", "echo bad | { ok; (sh); }", "echo bad | if ok; then sh; fi"),
    *('{ sh; } <<< "bad x"', "(ok; sh) <<E\nbad\nE", "for x in a; do echo bad; ok; done | sh"),
    *("X=bad; (X=ok); echo $X | sh", "coproc N { bad x; }; wait", "coproc N (bad); wait"),
    *("ok $(bad)", "eat <<E\n`bad`\nE", "sh -c 'ok; bad'", "command bad", "time bad"),
]


def test_the_forms_that_the_analyzer_looks_into_are_denied_complete_or_not(run):
    for text in HIDING_PLACES:
        ran = [words[0] for words, _ in run(["bash", "-c", "--", text])["ran"]]
        assert ("bad" in ran, verdict(JUDGE, line(text)).action) == (True, Action.DENY), text


def test_the_stubs_see_what_bash_hides_from_the_parser(run):
    outcome = run(["bash", "-c", "ok ==\nbad 'a b' >out; eat <<<x; unheard-of"])
    assert outcome["written"] == ["out"]
    assert outcome["ran"] == [
        [["bad", "a b"], ""],
        [["eat"], "x|"],
        [["ok", "=="], ""],
        [["unheard-of"], ""],
    ]
