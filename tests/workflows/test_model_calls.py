import json
import uuid

import pytest

from tests.harness import ALLOW_ALL, eventually, loop
from tests.mock_models import KEY, MockModels, Turn

LAND = Turn(calls=[("mission_finish", {"status": "landed"})])
QUICKLY = {"max_attempts": 3, "initial_backoff": "10ms"}


@pytest.fixture
def server():
    with MockModels() as server:
        yield server


@pytest.fixture
def fire(remit, server):
    """Fires against the mock, with the key in a variable that no other test uses."""
    variable = f"KEY_{uuid.uuid4().hex[:8]}"

    def fire(turns, kind="openai", key=KEY, policy=ALLOW_ALL, chain=None, more=(), **config):
        server.turns.extend(turns)
        remit.env |= {variable: key} if key else {}
        options = ["--type", kind, "--url", server.url_for(kind), "--api-key-env", variable]
        backend = remit.backend(*options, *["--model", "local"] * (kind in ("ollama", "vllm")))
        return remit.fire(None, policy, chain or loop(**config), ["--backend", backend, *more])

    fire.variable = variable
    return fire


@pytest.mark.parametrize("kind", ["openai", "anthropic", "gemini", "ollama", "vllm"])
def test_a_mission_lands_over_each_wire(remit, server, fire, kind):
    (remit.cwd / "notes").write_text("the needle")
    turns = [Turn("investigate"), Turn(calls=[("read_file", {"path": "notes"})]), LAND]
    ended = remit.wait(fire(turns, kind, chain="default"))
    assert (ended["status"], ended["spend"]["tokens"]) == ("landed", 45)
    assert (ended["spend"]["cost_usd"] > 0) == (kind not in ("ollama", "vllm"))
    assert "the needle" in json.dumps(server.requests[-1].body)


def test_rate_limits_and_server_errors_are_retried_as_the_policy_says(remit, server, fire):
    faults = [Turn("slow down", status=429), Turn("oops", status=503)]
    assert remit.wait(fire([*faults, LAND], retry_policy=QUICKLY))["status"] == "landed"
    ended = remit.wait(fire([*faults, *faults], retry_policy=QUICKLY))
    assert (ended["status"], len(server.requests)) == ("derailed", 6)


def test_a_rate_limit_waits_at_least_its_minimum(remit, fire):
    policy = QUICKLY | {"rate_limit_min_wait": "1h"}
    mission = fire([Turn("slow down", status=429), LAND], retry_policy=policy)
    eventually(lambda: remit.ledger(mission, "model"))
    assert remit("mission", "wait", mission, "--timeout", "500ms").code == 5
    assert remit.ok("mission", "stop", mission, "--json").json["status"] == "abandoned"


def test_the_fallback_model_takes_over_and_is_held_to_the_allowlist(remit, server, fire):
    policy = QUICKLY | {"fallback_model_id": "spare", "fallback_after": 2}
    faults = [Turn("oops", status=500)] * 2
    remit.wait(fire([*faults, LAND], model="main", retry_policy=policy))
    assert [request.body["model"] for request in server.requests] == ["main", "main", "spare"]
    strict = {"compute": {"modelAllowlist": ["main"]}}
    ended = remit.wait(fire(faults, policy=strict, model="main", retry_policy=policy))
    assert (ended["status"], len(server.requests)) == ("stuck", 5)


def test_candidates_are_tried_in_order_skipping_those_not_allowed(remit, server, fire):
    policy = {"compute": {"modelAllowlist": ["b", "c"]}}
    remit.wait(
        fire([Turn("no such model", status=404), LAND], policy=policy, model="a", models=["b", "c"])
    )
    assert [request.body["model"] for request in server.requests] == ["b", "c"]


def test_a_wrong_key_fails_at_once_and_names_its_variable(remit, server, fire):
    ended = remit.wait(fire([LAND], key="wrong-key-0123456789", retry_policy=QUICKLY))
    assert (ended["status"], len(server.requests)) == ("derailed", 1)
    assert fire.variable in ended["reason"]
    assert "wrong-key" not in json.dumps([ended, remit.ledger(ended["id"])])


def test_a_mission_waits_for_its_key_which_is_then_kept_in_memory_only(remit, fire):
    mission = fire([LAND], key=None)
    assert eventually(lambda: remit.show(mission)["waiting_for"]) == fire.variable
    remit.ok("mission", "list", env={fire.variable: KEY})
    assert remit.wait(mission)["status"] == "landed"
    worker = remit.ok("status", "--json").json["worker"]["pid"]
    with open(f"/proc/{worker}/environ", "rb") as environ:
        assert KEY.encode() not in environ.read()


def test_max_cost_ends_a_mission_and_refuses_a_model_with_no_price(remit, server, fire):
    policy = {"default_action": "allow", "compute": {"maxCostUsd": 0.01}}
    costly = Turn(calls=[("stat_file", {"path": "."})], usage=(100_000, 1000))
    ended = remit.wait(fire([costly], "anthropic", policy=policy))
    assert (ended["status"], "maxCostUsd" in ended["reason"]) == ("stuck", True)
    assert ended["spend"]["tool_calls"] == 0
    unpriced = remit.wait(fire([LAND], policy=policy, model="home-made"))
    assert ("no known price" in unpriced["reason"], len(server.requests)) == (True, 1)


def test_the_request_has_the_tasks_settings_and_only_its_tools(remit, server, fire):
    chain = loop(
        tools=["local_fs"], hide_tools=["local_fs.sed"], temperature=0.5, max_tokens="{{var:n}}"
    )
    chain["tasks"][0]["system_instruction"] = (
        "Round {{edge_count:chat->tools}} of {{toolservice:tools}}"
    )
    look = Turn(calls=[("read_file", {"path": "a"})])
    remit.wait(fire([look, LAND], "vllm", chain=chain, more=["--var", "n=77"]))
    body = server.requests[1].body
    names = {tool["function"]["name"] for tool in body["tools"]}
    assert {"read_file", "mission_finish"} <= names
    assert not {"sed", "grep", "local_shell"} & names
    assert (body["temperature"], body.get("max_tokens") or body["max_completion_tokens"]) == (
        0.5,
        77,
    )
    system = [message["content"] for message in body["messages"] if message["role"] == "system"]
    assert system == ['Round 1 of ["local_fs","mission"]']


def test_shift_keeps_the_instruction_the_task_and_whole_pairs(remit, server, fire):
    chain = loop(shift=True) | {"token_limit": 2000}
    chain["tasks"][0]["system_instruction"] = "Be brief."
    turns = [Turn(f"{n} " * 1000, calls=[("stat_file", {"path": "."})]) for n in range(6)]
    assert remit.wait(fire([*turns, LAND], chain=chain))["status"] == "landed"
    messages = server.requests[-1].body["messages"]
    roles = [message["role"] for message in messages]
    assert roles == ["system", "user", *["assistant", "tool"] * (len(roles) // 2 - 1)]
    assert (len(roles) < 10, messages[1]["content"][:5], messages[-2]["content"][0]) == (
        True,
        "do it",
        "5",
    )


def test_watch_shows_a_reply_while_it_streams_and_only_once(remit, server, fire):
    mission = fire([Turn("first words", fault="hang"), LAND], key=None)
    process = remit.spawn("mission", "watch", mission)
    next(line for line in process.stdout if "waiting for" in line)
    remit.ok("up", env={fire.variable: KEY})
    assert process.stdout.read(len("  | first words")) == "  | first words"
    server.release()
    assert "first words" not in process.stdout.read()
    assert process.wait(60) == 0


@pytest.mark.parametrize("fault", [Turn("half", fault="end"), Turn("half", fault="hang")])
def test_replies_that_fail_are_paid_for_out_of_the_budget(remit, server, fire, fault):
    remit.wait(fire([LAND]))  # the first call of a worker also loads the provider's library
    chain = loop()
    chain["tasks"][0] |= {"timeout": "4s", "transition": {"on_failure": "chat"}}
    ended = remit.wait(fire([fault] * 5, policy={"compute": {"maxTokens": 5}}, chain=chain))
    assert (ended["status"], "maxTokens" in ended["reason"]) == ("stuck", True)
    assert (len(server.requests), ended["spend"]["model_calls"]) == (2, 1)


def test_a_watcher_does_not_bring_back_a_key_that_was_replaced(remit, fire):
    stale = remit.stack
    remit.wait(fire([LAND], key="the-old-key-0123456789"))
    remit.ok("up", env={fire.variable: KEY})
    stale.revive()
    del remit.env[fire.variable]
    assert remit.wait(fire([LAND], key=None))["status"] == "landed"


def test_a_mission_that_waits_for_its_key_can_be_stopped(remit, fire):
    mission = fire([LAND], key=None)
    eventually(lambda: remit.show(mission)["waiting_for"])
    assert (
        remit.ok("mission", "stop", mission, "--reason", "mine", "--json").json["reason"][:6]
        == "mine ("
    )
