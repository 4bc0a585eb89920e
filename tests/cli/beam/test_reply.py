from hypothesis import given, settings
from hypothesis import strategies as st
from textual.geometry import Size
from textual.selection import SELECT_ALL

from remit.cli.beam.reply import Reply

PIECES = [
    "\n",
    "\n\n",
    "word ",
    "- ",
    "2",
    ". ",
    "```",
    "# ",
    "> ",
    "|a|b|\n|-|-|\n",
    "---",
    "\x1b",
]
ROOM = Size(40, 10), Size(40, 10), 40


def drawn(reply):
    reply.get_content_height(*ROOM)
    return reply.get_selection(SELECT_ALL)[0]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(PIECES), max_size=25))
def test_a_reply_that_streamed_looks_like_one_that_came_whole(pieces):
    streamed = Reply("Start")
    drawn(streamed)
    streamed.call_later = lambda catch_up: catch_up()
    for count in range(len(pieces) + 1):
        streamed.grow(text := "Start" + "".join(pieces[:count]))
    assert drawn(streamed) == drawn(Reply(text))
    assert "\x1b" not in drawn(streamed)
