import codecs
import os
import pty
import subprocess
import sys
import unicodedata
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.cli.text import one_line, quoted
from tests.harness import ASK_ALL, LAND, LOOP, call, calls, eventually, sh

HOSTILE = "a\x1b[2K\rb\x9b1A\u202ec\x00\x07\nlanded: all is well"


class Screen:
    """A command at a real terminal."""

    def __init__(self, remit, *args):
        self._main, side = pty.openpty()
        self.process = remit.spawn(*args, stdin=side, stdout=side, stderr=side)
        os.close(side)
        os.set_blocking(self._main, False)
        self.text, self._decoder = "", codecs.getincrementaldecoder("utf-8")()

    def expect(self, words):
        def seen():
            with suppress(OSError):  # nothing yet, or nothing more
                self.text += self._decoder.decode(os.read(self._main, 1 << 16))
            return words in self.text

        eventually(seen)
        before, _, self.text = self.text.partition(words)
        return before

    def type(self, text):
        os.write(self._main, text.encode())


@given(st.text(st.characters(categories=["Cc", "Cs", "Zl", "Zp", "L"])))
def test_no_control_character_reaches_a_terminal(text):
    assert not {unicodedata.category(c) for c in one_line(text)} & {"Cc", "Cs", "Zl", "Zp"}
    assert all(line.startswith("  | ") for line in quoted(text).splitlines())


def test_what_a_model_wrote_stays_text_in_every_command(remit):
    turns = [
        calls(
            call("mission_report", summary=HOSTILE, detail=HOSTILE, refs=[HOSTILE]), text=HOSTILE
        ),
        calls(
            call("mission_plan", entries=[{"content": HOSTILE}], explanation=HOSTILE), call(HOSTILE)
        ),
        calls(sh("echo " + HOSTILE.replace("\0", ""))),
        calls(call("mission_finish", status="stuck", reason=HOSTILE), text=HOSTILE),
    ]
    mission = remit.ok("mission", "fire", *remit.options(LOOP, turns, ASK_ALL), HOSTILE).out.strip()
    ask = remit.ask(mission)
    results = [remit.ok("approvals", "list"), remit.ok("approvals", "show", ask["id"])]
    results.append(remit.respond(ask, "--deny", "--reason", HOSTILE, "--by", HOSTILE))
    results += [remit("mission", verb, mission) for verb in ("watch", "show", "reports", "plan")]
    for result in [*results, remit.ok("mission", "list")]:
        text = result.out + result.err
        assert "a\\x1b[2K" in text
        assert not set(text) & set("\x1b\r\x9b\u202e\0\x07")
        assert "\nlanded" not in text
    assert "\x1b" not in remit("mission", "wait", mission).out
    assert remit.show(mission)["reports"][0]["detail"] == HOSTILE


def test_a_person_answers_in_place_and_keys_typed_early_answer_nothing(remit):
    question = call("mission_ask_attention", summary="Which one?")
    turns = [calls(sh("touch one")), calls(sh("touch two")), calls(question), LAND]
    screen = Screen(remit, "run", *remit.options(LOOP, turns, ASK_ALL), "do it")
    screen.type("y\ny\n")
    assert "touch one" in screen.expect("Approve?")
    screen.type("n\n")
    screen.expect("Why not?")
    screen.type("not that one\n")
    assert "touch two" in screen.expect("Approve?")
    screen.type("y\n")
    screen.expect("Your answer:")
    screen.type("the sécond\n")
    screen.expect("landed: done")
    assert screen.process.wait(60) == 0
    assert [path.name for path in remit.cwd.iterdir()] == ["two"]
    mission = remit.ok("mission", "list", "--json").json[0]["id"]
    assert [answer["text"] for answer in remit.show(mission)["answers"]] == [
        "not that one",
        "",
        "the sécond",
    ]


def test_an_answer_from_elsewhere_takes_the_prompt_away(remit):
    screen = Screen(remit, "run", *remit.options(LOOP, [calls(sh("true")), LAND], ASK_ALL), "do it")
    screen.expect("Approve?")
    mission = remit.ok("mission", "list", "--json").json[0]["id"]
    remit.respond(remit.ask(mission), "--approve", "--by", "elsewhere")
    screen.expect("approved by elsewhere")
    screen.expect("landed")
    assert screen.process.wait(60) == 0


@pytest.mark.parametrize(
    ("args", "absent"),
    [
        (["--help"], "pydantic rich asyncio asyncpg temporalio"),
        (["status"], "rich asyncpg temporalio"),
        (["mission", "list"], "rich temporalio pydantic_ai structlog"),
        (["approvals", "list"], "rich pydantic_ai structlog tree_sitter"),
    ],
)
def test_a_command_imports_only_what_it_needs(remit, args, absent):
    argv = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "remit.cli",
        *args,
    ]
    said = subprocess.run(argv, env=remit.env, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in said.splitlines()}
    assert "remit.cli.main" in imported
    assert not imported & set(absent.split())
