"""Structure only tightens the verdict of the tokens, but for path B. Sized as the bash test is."""

import random
from collections import Counter

from remit.policies.containment import Root
from remit.policies.subject import Subject
from remit.policies.verdicts import Action
from tests.policies.judging import NOWHERE, action, argv, judge_of, line, rule, verdict
from tests.policies.shell.lines import COUNT, SEED, lines

ACTIONS = ["allow", "approve", "deny"]
OPERATORS = ["command_blacklist", "command_ask_always", "no_command_substitution"]
OPERATORS += ["command_prefix_allowlist"] * 2
ENTRIES = ["ok", "no", "eat", "bad", "git", "git status", "git push", "ok a", "bash", "env"]
MARKERS = ("$(", "`", "<(", ">(", "$[", "${}")


def starts_with_one(words, entries):
    return any(words[: len(entry.split())] == entry.split() for entry in entries)


def by_tokens(rules, default, call):
    """The format's reading of the tokens, with path B as its one use of structure."""
    text = call.args["command"]
    tokens, upgrade = text.split(), Subject(call, Root(NOWHERE)).upgrade
    for each in rules:
        op, entries = each["when"][0]["op"], each["when"][0]["value"].split(",")
        if op == "no_command_substitution":
            holds = any(marker in text for marker in MARKERS)
        elif op == "command_prefix_allowlist":
            path_a = "shell" not in call.args and starts_with_one(tokens, entries)
            steps = [] if isinstance(upgrade, str) else upgrade.steps
            holds = path_a or (steps and all(starts_with_one(s.words, entries) for s in steps))
        else:
            holds = bool(tokens) and tokens[0].rpartition("/")[2] in entries
        if holds:
            return Action[each["action"].upper()]
    return Action[default.upper()]


def test_structure_never_loosens_the_verdict_of_the_tokens():
    rng, changes, loosened = random.Random(SEED), Counter(), []
    for text in lines():
        rules = [
            rule(
                rng.choice(ACTIONS),
                rng.choice(OPERATORS),
                ",".join(rng.sample(ENTRIES, rng.randint(1, 5))),
            )
            for _ in range(rng.randint(1, 4))
        ]
        default, call = rng.choice(ACTIONS), line(text) if rng.random() < 0.8 else argv(text)
        found = verdict(judge_of(*rules, default_action=default), call).action
        expected = by_tokens(rules, default, call)
        changes["same" if found == expected else "stricter"] += found >= expected
        if found < expected:
            loosened.append((call.args, rules, default))
    print(dict(changes))
    assert loosened[:3] == []
    assert changes["same"] > COUNT // 2 > changes["stricter"] > COUNT // 50


def test_an_ask_that_the_analyzer_finds_does_not_spare_a_line_its_deny():
    asking = rule("approve", "command_ask_always", "rm")
    judge = judge_of(asking, rule("deny", "command_blacklist", "dd"), default_action="allow")
    assert [action(judge, line(text)) for text in ("dd; rm", "ls; rm")] == ["deny", "approve"]


def test_a_command_that_the_analyzer_finds_does_not_earn_a_line_an_allow():
    judge = judge_of(rule("allow", "command_ask_always", "ls"))
    assert action(judge, line("rm a; ls")) == "approve"


def test_quotes_around_a_wrapper_do_not_earn_an_argv_its_entry():
    judge = judge_of(rule("allow", "command_prefix_allowlist", "env"), default_action="deny")
    assert [action(judge, argv(text)) for text in ("env a", '"env" a')] == ["allow", "deny"]
