"""Prompts, replies, calls and cards."""

import json

from remit.cli.beam.reply import Reply
from remit.cli.conversations.events import Called
from tests.acp.scripted import Scripted, envelope
from tests.cli.beam.seat import beam
from tests.cli.conversations.talking import (
    command,
    options_for,
    served,
    talking,
    text,
    within,
)
from tests.cli.test_terminal import Screen
from tests.harness import ALLOW_ALL, ASK_ALL, call, calls, eventually, sh
from tests.mock_models import MockModels, Turn

NASTY = "\x1b]0;owned\x07 [red]x[/] [@click=app.quit]y[/] &#x202e; <b>z</b> [a](http://e.example)"


def test_a_reply_streams_as_markdown_and_esc_cancels_its_turn(remit):
    turns = [Turn(f"# Title\n\nSome **bold** words.\n\n{NASTY}", fault="hang"), Turn("Next.")]
    with MockModels(turns) as models:
        options = options_for(remit, served(remit, models))

        async def work(client):
            async with beam(client, options, size=(120, 24)) as seat:
                await seat.sees("test · claude-", "envelope default", "0 tokens")
                await seat.send("first")
                await seat.sees("Some bold words.", "Working", "\\x1b]0;owned\\x07" + NASTY[10:])
                assert "# Title" not in seat.screen
                await seat.send("second")
                await seat.sees("1 queued: second")
                await seat.press("escape")
                await seat.sees("Cancelled.", "Next.", "15 tokens $0.000")
                await seat.loses("Working")

        within(remit, work)
    assert models.requests[0].hung_up.is_set()


def test_calls_fold_and_an_edit_shows_as_a_diff(remit):
    (remit.cwd / "a.txt").write_text("kept\nold\n")
    turns = [
        calls(call("read_file", path="a.txt")),
        calls(call("write_file", path="a.txt", content="kept\nnew\n")),
        calls(sh("printf 'pri''nted \\033[2J [b]'; exit 3")),
        calls(call("mission_plan", entries=[{"content": "Tidy up"}])),
        text("Done."),
    ]
    options = options_for(remit, turns, ALLOW_ALL)

    async def work(client):
        async with beam(client, options) as seat:
            await seat.send("edit")
            await seat.sees("▸ read_file a.txt", "-old", "+new", "shell exit 3", "Tidy up", "Done.")
            assert "printed" not in seat.screen
            await seat.press("ctrl+o")
            await seat.sees("printed \\x1b[2J [b]")
            await seat.pilot.click(seat.app.screen.query("Call > .title")[1])
            await seat.loses("+new")

    within(remit, work)


def test_the_composer_takes_lines_pastes_history_and_file_names(remit):
    for name in ("src/parser.py", "src/two words.md", "build/parser.o"):
        (remit.cwd / name).parent.mkdir(exist_ok=True)
        (remit.cwd / name).touch()
    (remit.cwd / ".gitignore").write_text("build/\n")
    options = options_for(remit, [text("Got it.")])

    async def work(client):
        async with beam(client, options) as seat:
            await seat.press("a", "ctrl+j", "b", "\\", "enter", "c")
            await seat.holds("a\nb\nc")
            await seat.paste("\r\nd\r\n@pars")
            await seat.sees("src/parser.py")
            assert "parser.o" not in seat.screen
            await seat.press("tab", *"@two")
            await seat.sees("src/two words.md")
            await seat.press("enter")
            whole = 'a\nb\nc\nd\n@src/parser.py @"src/two words.md" '
            await seat.holds(whole)
            assert not seat.conversation.stored
            await seat.press("enter")
            await seat.sees("Got it.")
            await seat.press(*"half", "up")
            await seat.holds(whole)
            await seat.press("down")
            await seat.holds("half")
            await seat.press("ctrl+c")
            await seat.send("/sesions")
            await seat.sees('Did you mean "sessions"?')
            await seat.holds("/sesions")
            return seat.conversation.id, whole

    conversation, whole = within(remit, work)
    assert [entry["text"] for entry in remit.ledger(conversation, "prompt")] == [whole]


def test_a_card_takes_one_key_but_none_that_was_meant_for_the_composer(remit):
    turns = [
        calls(
            sh("touch one"),
            sh("touch two" + "\n: more" * 30 + "\n: the last line"),
            sh("touch three"),
        ),
        calls(call("mission_ask_attention", summary="Which colour?")),
        text("Done."),
    ]
    options = options_for(remit, turns, ASK_ALL)

    async def work(client):
        async with beam(client, options) as seat:
            await seat.send("go")
            first = await seat.card("touch one")
            await seat.sees("2 more waiting")
            await seat.press("y", "n", "tab", "y", "r")
            await seat.holds("ynyr")
            assert first.id in seat.conversation.asks
            await seat.press("f2", "f2")
            await seat.sees("approved by")

            await seat.card("touch two")
            await seat.press("ctrl+c")
            await seat.holds("")
            await seat.press("tab")
            await seat.sees("y read on")
            await seat.press(*["pagedown"] * 6)
            await seat.sees("the last line", "y approve")
            await seat.press("w")
            await seat.sees("Why not?", "Enter deny", "tokens")
            await seat.press(*"not yet", "enter")
            await seat.sees("denied by", "not yet")

            third = await seat.card("touch three")
            await command(remit, "approvals", "respond", third.id, "--approve", "--by", "ana")
            await seat.sees("approved by ana")

            await seat.card("Which colour?")
            await seat.press("f2")
            await seat.card("Which colour?")
            await seat.press("tab")
            await seat.sees("Enter answer")
            await seat.press(*"navy", "enter")
            await seat.sees("Done.")
            return seat.conversation.id

    told = remit.told(within(remit, work))
    assert (told[1].endswith(": not yet"), told[3]) == (True, "navy")
    assert {path.name for path in remit.cwd.iterdir()} == {"one", "three"}


def test_killed_with_a_card_open_it_is_approved_from_the_cli_and_has_finished_on_reopening(remit):
    options = options_for(remit, [calls(sh("touch made")), text("It is made.")])
    remit.env["TERM"] = "xterm-256color"
    screen = Screen(remit, "beam", "--agent", options.target, "--backend", options.backend)
    screen.expect("tokens")
    screen.type("\x1b[200~make it\r\x1b[1mnow\x1b[0m\r/close\r\x1b[201~")
    screen.expect("/close")
    screen.type("\r")
    screen.expect("Approve?")
    screen.process.kill()
    screen.process.wait()
    asks = remit.ok("approvals", "list", "--json").json
    (ask,) = (a for a in asks if remit.show(a["mission"])["workspace"] == str(remit.cwd))

    async def still_there(client):
        async with beam(client, options, ask["mission"][:8]) as seat:
            assert (await seat.card("touch made")).id == ask["id"]

    async def finished(client):
        async with beam(client, options, ask["mission"]) as seat:
            await seat.sees("make it", "approved by ana", "shell touch made", "It is made.")
            assert "Approve?" not in seat.screen
            assert "Working" not in seat.screen

    within(remit, still_there)
    assert remit.respond(ask, "--approve", "--by", "ana").code == 0
    eventually(lambda: remit.ledger(ask["mission"], "turn_end"))
    within(remit, finished)
    assert (remit.cwd / "made").exists()
    (prompt,) = remit.ledger(ask["mission"], "prompt")
    assert prompt["text"] == "make it\n\\x1b[1mnow\\x1b[0m\n/close\n"


def test_a_long_conversation_opens_at_its_end_and_scrolls_back_to_its_start(remit):
    turns = [calls(call("read_file", path="no"), text=f"Step {n}.") for n in range(40)]
    options = options_for(remit, [*turns, text("The end.")])

    async def work(client):
        async with talking(client, options) as talk:
            await talk.turn("The start.")
            assert len(talk.of(Called)) == 40
        async with beam(client, options, talk.conversation.id) as seat:
            await seat.sees("The end.")
            assert len(seat.app.screen.query(Reply)) < 20

            async def at_the_start():
                await seat.press("pageup")
                return "The start." in seat.screen

            await seat.until(at_the_start)
            drawn = [reply.source for reply in seat.app.screen.query(Reply)]
            assert drawn == [*(turn["text"] for turn in turns), "The end."]

    within(remit, work)


def test_an_external_agent_needs_no_model_and_keeps_its_session_across_a_cancel(remit):
    long = "say('Done. ' + 'word ' * 2000 + 'The tail.')"
    agent = Scripted(remit, "say('Thinking'); hang()", f"sh('mkdir made'); {long}")
    options = options_for(remit, "", envelope(), agent.name)

    async def work(client):
        async with beam(client, options) as seat:
            await seat.sees("its own model")
            await seat.send("first")
            await seat.sees("Thinking")
            await seat.press("escape")
            await seat.sees("Cancelled.")
            assert not any(word in seat.screen for word in ("session", "the agent"))
            await seat.send("second")
            await seat.card("mkdir made")
            await seat.press("f2")
            await seat.sees("The tail.")
            await seat.loses("Working")
        async with beam(client, options, seat.conversation.id) as again:
            await again.sees("The tail.")
        await seat.conversation.close()

    within(remit, work)
    assert agent.prompts == ["first", "second"]
    assert len(agent.heard("session/new")) == 1
    assert (remit.cwd / "made").is_dir()
    assert "mission_finish" not in json.dumps(agent.heard())
