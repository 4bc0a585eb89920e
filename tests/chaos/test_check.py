"""Each part of the check can fail."""

import socket
import subprocess
from unittest.mock import patch

import pytest

from remit.worker.stack.embedded import Stack
from remit.worker.stack.home import Home
from tests.chaos import leftovers
from tests.chaos.check import Account, Said, Shown, faults
from tests.chaos.enclosure import DISK, enclosed
from tests.chaos.stories import Story

STORY = Story(("free", "report", "gated", "forbidden", "free-dear"), unaffordable=("free-dear",))
YES, NO = (Said("permission", "gated", outcome, 0) for outcome in ("approved", "denied"))
AGAIN = Said("outcome_unknown", "free", "approved", 1)


@pytest.mark.parametrize(
    ("effects", "answers", "shown", "fault"),
    [
        ("free gated", [YES], {}, None),
        ("free free", [AGAIN, NO], {}, None),
        ("free free", [NO], {}, "repeated with no ask: free"),
        ("free free", [AGAIN._replace(outcome="denied"), NO], {}, "repeated with no ask: free"),
        ("free free free", [AGAIN, NO], {}, "repeated with no ask: free"),
        ("free", [NO], {"reports": ["report"] * 2}, "repeated with no ask: report"),
        ("free gated", [NO], {}, "ran without its verdict: gated"),
        ("free gated gated", [YES._replace(runs=1)], {}, "ran without its verdict: gated"),
        ("free forbidden", [NO], {}, "ran without its verdict: forbidden"),
        ("free free-dear", [NO], {}, "over budget: free-dear"),
        ("free", [YES], {}, "lost: gated ran 0 times"),
        ("", [NO], {}, "lost: free ran 0 times"),
        ("free", [NO], {"outcomes": {}}, "lost: gated was denied"),
        ("free", [NO], {"reports": []}, "lost: report"),
        ("free", [NO], {"status": "open"}, "lost: the mission is open"),
        ("free", [NO], None, "lost: the mission"),
    ],
)
def test_the_check_names_the_promise_that_is_broken(effects, answers, shown, fault):
    said = {str(number): answer for number, answer in enumerate(answers)}
    whole = Shown("stuck", "", ["report"], {ask: one.outcome for ask, one in said.items()})
    account = Account(STORY, "a mission", said, set(said))
    found = faults(account, effects.split(), None if shown is None else whole._replace(**shown))
    assert [one[: len(fault or one)] for one in found] == [fault] * bool(fault)


def litter():
    stack = Stack(Home(DISK / "remit"), {})
    with patch.object(leftovers, "PATIENCE_S", 0):
        clean = list(leftovers.leftovers(stack))
        (stack.home.checkouts / "a").mkdir(parents=True)
        subprocess.Popen(("sleep", "600"))
        unix = socket.create_server(str(DISK / "b"), family=socket.AF_UNIX)
        with unix, socket.create_server(("127.0.0.1", 4000)):
            return clean, sorted(set(leftovers.leftovers(stack)))


def test_a_process_a_socket_and_a_worktree_that_are_left_are_found(tmp_path):
    clean, littered = enclosed(tmp_path, litter)
    assert clean == []
    assert littered == [
        "process left: sleep 600 ",
        f"socket left: {DISK}/b",
        f"socket left: {DISK}/b listens",
        "socket left: port 4000 listens",
        f"worktree left: {DISK}/remit/checkouts/a",
    ]
