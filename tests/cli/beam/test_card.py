"""No key approves what a person has not had before their eyes."""

import asyncio
import time

from remit.cli.beam.card import ARMING_S, Card
from remit.cli.conversations.conversation import Conversation
from tests.approving import guarded, keys
from tests.cli.beam.seat import beam
from tests.cli.conversations.talking import options_for, text, until, within
from tests.harness import ASK_ALL, calls, sh


def answers_sent(monkeypatch):
    """They are noted, and go no further: a key that was refused leaves no other trace."""
    sent = []

    async def answer(self, ask, **said):
        sent.append(said["verdict"])
        return ""

    monkeypatch.setattr(Conversation, "answer", answer)
    return sent


def test_no_key_approves_a_card_that_is_new_hidden_cut_off_or_unread(remit, monkeypatch):
    sent, long = answers_sent(monkeypatch), "touch a" + "\n: more" * 12 + "\n: the last line"
    options = options_for(remit, [calls(sh("touch short"), sh(long))], ASK_ALL)

    async def work(client):
        async with beam(client, options) as seat:

            async def refused(*pressed, at=None):
                await seat.press(*pressed, at=at)
                # Keys are taken in order, so this one shows that the others have been.
                await seat.press("x")
                await seat.until(lambda: seat.draft.endswith("x"))
                await seat.press("ctrl+c")
                await seat.holds("")
                assert not sent

            before = time.monotonic()
            await seat.send("go")
            await seat.card("touch short")
            await seat.sees("1 more waiting")
            await refused("f2", "f3", at=before)
            await seat.pilot.click(seat.app.screen.query_one("Card > .why"))
            await refused("y")
            await seat.press("shift+tab")
            await refused("y")
            await seat.card("touch short")
            await seat.press("tab")
            await seat.sees("y approve")
            await refused(*"okay")
            assert seat.screen.count("touch short") == 1

            await seat.send("/external-diff")
            await seat.sees("No review is pending.")
            hidden = time.monotonic()
            await seat.press("escape")
            await seat.card("touch short")
            await refused("f2", at=hidden)

            await seat.pilot.resize_terminal(80, 4)
            await seat.until(lambda: seat.app.screen.size.height == 4)
            await refused("f2", at=time.monotonic() + 100)
            await seat.pilot.resize_terminal(80, 24)

            await seat.press("f4")
            await seat.card("the last line")
            await seat.sees("F2 read on")
            now = time.monotonic()
            for repeat in range(10):
                await seat.press("f2", at=now + repeat * ARMING_S / 2)
            await refused()
            assert seat.app.screen.query_one(Card).query_one(".text").is_vertical_scroll_end
            await seat.press("f2", at=now + 7 * ARMING_S)
            assert await seat.until(lambda: sent) == ["approve"]
            await seat.conversation.close()

    within(remit, work)


def test_a_card_signs_for_a_named_approver_and_leaving_at_once_loses_nothing(
    remit, tmp_path, monkeypatch
):
    member, outsider = keys(tmp_path, "member", "outsider")
    options = options_for(remit, [calls(sh("touch made")), text("Made.")], guarded(member))
    say = Conversation.say

    async def work(client):
        async with beam(client, options) as seat:
            saying = asyncio.Event()

            async def say_late(self, words):
                saying.set()
                await until(lambda: not seat.app.is_running)
                return await say(self, words)

            monkeypatch.setattr(Conversation, "say", say_late)
            await seat.send("go")
            await saying.wait()
            await seat.press("ctrl+c")
        async with beam(client, options, seat.conversation.id) as seat:
            for key, told in ((outsider, "does not count"), (member, "approved by member")):
                with monkeypatch.context() as patched:
                    patched.setenv("REMIT_SIGNING_KEY", str(key.path))
                    await seat.card("touch made")
                    await seat.press("f2")
                    await seat.sees(told)
            await seat.sees("Made.")
            return seat.conversation.id

    (resolved,) = remit.ledger(within(remit, work), "resolved")
    assert (resolved["verified"], resolved["votes"][0]["key"]) == (True, member.fingerprint)
