"""A parent's model must say the ids that it was told, so a mock plays it turn by turn."""

import json
import uuid

import pytest

from tests.harness import ALLOW_ALL, LAND, call, calls, eventually
from tests.mock_models import KEY, MockModels, Turn
from tests.workflows.test_delegation import ASKS, child, child_of

WRITES = calls(call("write_file", path="a", content="x"))
GATED = ALLOW_ALL | {"rules": [{"tool": "write_file", "action": "approve"}]}


class Parent:
    """Between two calls it waits on a question of its own, until it is given the next."""

    def __init__(self, remit, server, policy):
        self._remit, self._server, self._made = remit, server, 0
        variable = f"KEY_{uuid.uuid4().hex[:8]}"
        remit.env[variable] = KEY
        url = server.url_for("openai")
        backend = remit.backend("--type", "openai", "--url", url, "--api-key-env", variable)
        self._queue("mission_start", intent="go", agent="scout")
        self.id = remit.fire(None, policy, more=["--backend", backend])

    def _queue(self, name, **arguments):
        pause = ("mission_ask_attention", {"summary": "And now?"})
        self._server.turns.extend([Turn(calls=[(name, arguments)]), Turn(calls=[pause])])

    def make(self, name, **arguments):
        ask = self._remit.ask(self.id)
        self._queue(name, **arguments)
        self._made += 1
        self._remit.respond(ask, "--answer", "go on")

    def result(self):
        eventually(lambda: len(self._remit.ledger(self.id, "ask")) > self._made)
        return self._remit.told(self.id)[-1]

    def call(self, name, **arguments):
        self.make(name, **arguments)
        return self.result()


@pytest.fixture
def supervise(remit):
    with MockModels() as server:

        def supervise(turns, policy):
            child(remit, "scout", turns)
            return Parent(remit, server, policy)

        yield supervise


def test_a_parent_answers_within_the_budget_and_then_a_person_must(remit, supervise):
    attention = {"attention": {"allowAgentAnswers": True, "maxAgentAnswers": 1}}
    parent = supervise([ASKS, ASKS, ASKS, LAND], ALLOW_ALL | attention)
    first = json.loads(parent.result())
    scout = first["missionId"]
    assert (first["status"], first["ask"]) == ("open", "Which colour?")
    # A person's answer does not count against the budget, and the parent is told who won.
    remit.respond({"id": first["askId"]}, "--answer", "red", "--by", "the owner")
    late = parent.call("mission_answer", askId=first["askId"], answer="blue")
    assert "already answered by the owner" in late
    second = json.loads(parent.call("mission_wait", missionId=scout))
    assert "is answered" in parent.call("mission_answer", askId=second["askId"], answer="blue")
    eventually(lambda: len(remit.ledger(scout, "ask")) == 3)
    third = remit.ask(scout)
    spent = parent.call("mission_answer", askId=third["id"], answer="blue")
    assert "leaves this ask to a person" in spent
    parent.make("mission_wait", missionId=scout)
    remit.respond(third, "--answer", "green")
    assert json.loads(parent.result())["status"] == "landed"
    assert remit.told(scout)[:3] == ["red", "blue", "green"]
    assert [a["actor"] for a in remit.show(scout)["answers"]] == ["person", "agent", "person"]
    remit.ok("mission", "stop", parent.id)


def test_answering_questions_is_no_grant_to_approve_calls(remit, supervise):
    parent = supervise([ASKS, WRITES, LAND], GATED | {"attention": {"allowAgentAnswers": True}})
    parent.call("mission_answer", askId=json.loads(parent.result())["askId"], answer="blue")
    scout = child_of(remit, parent.id)
    eventually(lambda: len(remit.ledger(scout, "ask")) == 2)
    refused = parent.call("mission_answer", askId=remit.ask(scout)["id"], answer="approve")
    assert "does not count" in refused
    own = parent.call("mission_answer", askId=remit.ask(parent.id)["id"], answer="yes")
    assert "not one of your missions" in own
    assert not (remit.cwd / "a").exists()
    remit.ok("mission", "stop", parent.id)


def test_with_that_grant_a_parent_approves_a_call(remit, supervise):
    parent = supervise([WRITES, LAND], GATED | {"attention": {"allowAgentApprovals": True}})
    asked = json.loads(parent.result())
    assert asked["askKind"] == "permission"
    parent.call("mission_answer", askId=asked["askId"], answer="approve")
    assert remit.wait(asked["missionId"])["status"] == "landed"
    assert (remit.cwd / "a").read_text() == "x"
    remit.ok("mission", "stop", parent.id)
