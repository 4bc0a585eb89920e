"""`/mission`, `/new`, `/sessions`, `/close` and `/external-diff`."""

import pytest

from remit.cli.conversations.commands import parse_mission, split_command
from remit.policies.problems import Invalid
from tests.cli.beam.seat import beam
from tests.cli.conversations.talking import declare, options_for, text, within
from tests.harness import LAND, call, calls
from tests.writes.projects import branches, digits, project, write_run


def test_a_mission_is_picked_then_fired_and_reports_while_the_talk_goes_on(remit):
    report = calls(call("mission_report", summary="Found the leak", kind="finding"))
    declare(remit, "scout", [report, calls(call("mission_ask_attention", summary="Fix it?")), LAND])
    options = options_for(remit, [text("Still talking.")])

    async def work(client):
        async with beam(client, options, size=(120, 30)) as seat:
            await seat.press(*"/mission")
            await seat.sees("planner", "scout", "--policy acpx")
            await seat.press("escape")
            await seat.loses("planner")
            await seat.press("enter")
            await seat.sees("planner")
            await seat.press("down", "enter")
            await seat.holds("/mission planner ")
            await seat.press("ctrl+c")
            await seat.holds("")
            await seat.press(*"/mission str")
            await seat.sees("--policy strict")
            await seat.loses("--policy acpx")
            await seat.press("tab")
            await seat.sees("scout")
            await seat.press("up", "enter")
            await seat.holds("/mission --policy strict scout ")
            await seat.press("enter")
            await seat.sees("needs an intent")
            assert not seat.conversation.stored

            await seat.send("find the user's leak")
            await seat.sees("under envelope strict", "Found the leak", "Missions")
            mission = (await seat.card("Fix it?")).mission
            await seat.send("hello")
            await seat.sees("Still talking.")
        async with beam(client, options, seat.conversation.id) as seat:
            await seat.sees("Found the leak", "1 mission open")
            await seat.card("Fix it?")
            await seat.press("tab")
            await seat.sees("Enter answer")
            await seat.press(*"yes", "enter")
            await seat.sees(f"scout {mission} landed")
            await seat.loses("1 mission open")
        return mission

    shown = remit.show(within(remit, work))
    assert (shown["intent"], shown["parent"]) == ("find the user's leak", "")


def test_sessions_are_left_reopened_and_closed(remit):
    options = options_for(remit, [text("Reply.")])

    async def work(client):
        async with beam(client, options) as seat:
            await seat.send("/sessions")
            await seat.sees("no other conversation")
            await seat.send("about apples")
            await seat.sees("Reply.")
            first = seat.conversation.id
            await seat.send("/new nobody")
            await seat.sees('unknown agent "nobody"')
            await seat.holds("/new nobody")
            await seat.press("ctrl+c")
            await seat.holds("")
            await seat.send("/new reviewer")
            await seat.sees("Talking to reviewer")
            unused = seat.conversation.id
            await seat.send("/sessions")
            await seat.sees(first, "about apples")
            await seat.press("enter")
            await seat.holds(f"/sessions {first}")
            await seat.press("enter")
            await seat.sees("Reply.", "test · scripted")
            assert not await client.missions.starting_with(unused)
            await seat.send("/close")
            await seat.sees("Talking to")

            async def is_gone():
                return not await seat.conversation.others()

            await seat.until(is_gone)

    within(remit, work)
    both = remit("beam", "--agent", "default", "--session", "abc")
    assert (both.code, "Pass --session alone" in both.err) == (2, True)
    assert "needs a terminal" in remit("beam").err


def test_reviews_are_counted_read_applied_and_discarded(own):
    project(own.cwd)
    plain = write_run(own, "seq 1000 1100 > numbers.txt").json
    flagged = write_run(own, "echo be brief > AGENTS.md").json
    own.ok("config", "set", "default-mission-policy", "")
    options = options_for(own, [text("unused")])

    async def work(client):
        async with beam(client, options, size=(120, 40)) as seat:
            await seat.sees("2 to review")
            await seat.send("/external-diff")
            await seat.sees("+be brief")
            await seat.press("a")
            await seat.sees("flagged: it changes AGENTS.md")
            await seat.press("f", "down")
            await seat.sees("+1000", "allow flagged")
            await seat.press(*["pagedown"] * 9)
            await seat.sees("+1100")
            await seat.press("k")
            await seat.loses("+1100")
            await seat.press("j", "d", "n")
            await seat.sees("+1100", "Nothing was discarded")
            await seat.press("d", "y")
            await seat.sees(f"Discarded {plain['id']}", "+be brief")

            for typed, told in (("0" * 12, "Nothing was applied"), (digits(flagged), "Landed")):
                await seat.press(*"fa"[typed != "0" * 12 :])
                await seat.sees("Enter apply")
                assert branches(own.cwd) == ["main"]
                await seat.press(*typed, "enter")
                await seat.sees(told)
            await seat.press("escape")
            await seat.sees("tokens")
            await seat.loses("to review")

            await seat.press(*"/mission")
            await seat.sees("--policy acpx")
            assert seat.app.screen.query_one("Picker").choices[0].name == "--policy acpx"

    within(own, work)
    assert branches(own.cwd) == [f"external/{flagged['id']}", "main"]


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("", (None, "", "")),
        ("a", (None, "a", "")),
        ('a it\'s "so"\n--policy x', (None, "a", 'it\'s "so"\n--policy x')),
        ("--policy p a do it", ("p", "a", "do it")),
        ("--policy=p  a\ndo", ("p", "a", "do")),
        ("a --policy p do", ("p", "a", "do")),
        ("--policy", ("", "", "")),
    ],
)
def test_a_mission_line_keeps_its_intent_as_typed(rest, expected):
    assert parse_mission(split_command(f"/mission {rest}")[1]) == expected


@pytest.mark.parametrize("rest", ["--auto a do", "--policy p a --policy q do", "--policyx a b"])
def test_a_mission_line_takes_no_other_option(rest):
    with pytest.raises(Invalid, match="takes one option"):
        parse_mission(rest)


def test_a_path_is_no_command():
    assert split_command("/etc/hosts is wrong") == ("", "/etc/hosts is wrong")
