import pytest

from tests.acp.scripted import Scripted

COMPLAIN = 'print("my last words", file=sys.stderr, flush=True); '
ERROR = """
send(id=3, error={"code": -32603, "message": "Out of credit"}); hang()
"""
AT_START = {
    "exited with code 3": "sys.exit(3)",
    "not ACP: 'Usage: agent', and exited": 'print("Usage: agent"); sys.exit(0)',
    "not ACP: 'y'": 'print("y\\n" * 1000, flush=True); hang()',
    "speaks ACP version 2, and remit speaks 1": 'GREETING["protocolVersion"] = 2',
    "an answer that is not ACP": "GREETING = []",
    "Log in with the agent's own command": 'LOGIN = "browser"',
}
IN_A_TURN = {
    "exited with code 4": 'say("Hm"); os._exit(4)',
    "Out of credit": ERROR,
    "a line of more than 32 MiB": 'say("x" * (33 << 20))',
    "flooded remit with a reply": '[say("x" * (1 << 20)) for _ in range(40)]',
    "flooded remit with output": '[sys.stderr.write("x" * (1 << 20)) for _ in range(500)]',
    "unfinished calls": '[update("tool_call", toolCallId=str(n)) for n in range(600)]; hang()',
}


@pytest.mark.parametrize("cause", [*AT_START, *IN_A_TURN])
def test_a_broken_agent_ends_its_mission_with_a_cause_that_names_it(remit, cause):
    agent = Scripted(remit, IN_A_TURN.get(cause, ""), start=COMPLAIN + AT_START.get(cause, ""))
    ended = agent.run()
    assert ended["status"] == "derailed"
    assert ended["reason"].startswith(f'agent "{agent.name}" ')
    assert cause in ended["reason"]
    assert ended["reason"].endswith("xxx" if "with output" in cause else "my last words")
    assert not agent.alive


def test_an_agent_that_hangs_is_ended_and_holds_up_no_other(remit):
    mute = Scripted(remit, "", start="time.sleep(600)", start_timeout="1s")
    quiet = Scripted(remit, "hang()", idle_timeout="1s")
    missions = [agent.fire() for agent in (mute, quiet, Scripted(remit, "land()"))]
    first, second, third = map(remit.wait, missions)
    assert "opened no session within its start_timeout of 1s" in first["reason"]
    assert "sent nothing for its idle_timeout of 1s" in second["reason"]
    assert [one["status"] for one in (first, second, third)] == ["derailed", "derailed", "landed"]
    assert not mute.alive
    assert not quiet.alive


@pytest.mark.long
@pytest.mark.parametrize(
    ("story", "cause"),
    [
        ('print("Oops", flush=True); hang()', "printed something that is not ACP: 'Oops'"),
        ('while True: update("of_the_future")', "flooded remit with output"),
        ('while True: say("x" * 999)', "flooded remit with a reply"),
        ('while True: unasked("x")', "flooded remit with output"),
    ],
)
def test_junk_before_silence_and_endless_floods_end_a_mission(remit, story, cause):
    assert cause in Scripted(remit, story).run()["reason"]


def test_a_missing_agent_is_named(remit):
    remit.ok("agent", "add", "acp-gone", "--", "no-such-program")
    ended = remit("run", "acp-gone", "do it", "--json").json
    assert ended["status"] == "derailed"
    assert '"acp-gone" is missing: no-such-program' in ended["reason"]


def test_a_key_in_an_agents_stderr_stays_out_of_the_record(remit):
    remit.env["ACP_TEST_KEY"] = "correct-horse-battery"
    leak = 'sys.exit("bad key " + os.environ["ACP_TEST_KEY"])'
    agent = Scripted(remit, "", start=leak, pass_env=["ACP_TEST_KEY"])
    assert agent.run()["reason"].endswith("bad key [redacted]")
    assert "bad key [redacted]" in remit("agent", "check", agent.name).err


def test_a_banner_a_login_odd_updates_and_a_line_of_ten_megabytes_are_all_taken(remit):
    start = """
print("Welcome!"); LOGIN = "key"
GREETING["authMethods"] = [{"id": "oauth", "name": "Log in"}, {"id": "key", "name": "A key"}]
"""
    story = """
update("of_the_future"); update("tool_call", toolCallId=7); update("usage_update", used=-1)
assert "error" in reply_to(begin("session/request_permission", toolCall=None))
say("\\ud83d" + "x" * 10_000_000 + "end")
"""
    agent = Scripted(remit, story, "", start=start)
    ended = agent.run()
    assert ended["status"] == "stuck"
    assert (len(ended["output"]), ended["output"][-3:]) == (10_000_004, "end")
    assert agent.heard("authenticate") == [{"methodId": "key"}]
