from tests.acp.scripted import Scripted

STORY = """
update("available_commands_update", availableCommands=[{"name": "review", "description": "Look"}])
say("Hello \\x1b[2J"); say("there")
request, call = shell("touch made")
say(json.dumps(reply_to(request)["result"]))
"""


def test_a_check_streams_the_reply_rejects_each_request_and_works_on_a_disabled_agent(remit):
    remit.ok("mcp", "add", "acpchecked", "--url", "http://127.0.0.1:9/mcp")
    try:
        agent = Scripted(remit, STORY, mcp_servers=["acpchecked"])
        remit.ok("agent", "disable", agent.name)
        shown = remit.ok("agent", "check", agent.name, "hi", "--verbose")
        data = remit.ok("agent", "check", agent.name, "--json").json
    finally:
        remit.ok("mcp", "remove", "acpchecked")
    assert "disabled" in shown.err
    assert "\x1b" not in shown.out
    for fact in ("there", "touch made", "scripted 1.0", "end_turn", "acpchecked", "/review"):
        assert fact in shown.out
    assert "cannot make it ask" in shown.out
    assert "maxTokens cannot hold it" in shown.out
    # The test agent's option of the kind `reject_once` has the id "allow".
    assert data["reply"].endswith('{"outcome": {"outcome": "selected", "optionId": "allow"}}')
    assert (data["ok"], data["enabled"], data["stop_reason"]) == (True, False, "end_turn")
    assert list(data["mcp_servers_left_out"]) == ["acpchecked"]
    assert not agent.alive


def test_a_check_that_fails_says_why_and_leaves_nothing_running(remit):
    agent = Scripted(remit, "hang()")
    late = remit("agent", "check", agent.name, "--timeout", "1s")
    assert (late.code, f'agent "{agent.name}" did not finish within 1s' in late.err) == (1, True)
    assert not agent.alive

    broken = remit("agent", "check", Scripted(remit, 'sys.exit("no model")').name, "--json")
    assert (broken.code, broken.json["ok"]) == (1, False)
    assert broken.json["error"].endswith("exited with code 1. The end of its stderr:\nno model")
