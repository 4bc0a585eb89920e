from remit.cli.conversations.events import Called
from tests.cli.conversations.talking import options_for, talking, text, within
from tests.harness import call, calls


def test_a_broken_envelope_gives_one_that_asks_for_reads_and_keeps_its_denials(remit):
    (remit.cwd / "a.txt").write_text("a")
    made = [
        call("read_file", path=".ssh/config"),
        call("write_file", path=".bashrc", content="x"),
        call("read_file", path="a.txt"),
    ]
    broken = {"default_action": "allow", "rules": [{"wehn": [], "action": "deny"}]}
    options = options_for(remit, [*map(calls, made), text("Done.")], broken)

    async def work(client):
        async with talking(client, options) as talk:
            (why,) = talk.conversation.warnings
            assert ("Every call asks" in why, "wehn" in why) == (True, True)
            await talk.conversation.say("read")
            ask = await talk.ask()
            assert ask.tool == "local_fs.read_file"
            await talk.conversation.answer(ask, verdict="approve")
            await talk.ended(1)
            assert [c.status for c in talk.of(Called)] == ["denied", "denied", "ok"]

    within(remit, work)
