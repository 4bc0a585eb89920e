import html
import re
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.cli.text import visible
from remit.cli.web import text
from remit.cli.web.site import Site
from remit.cli.web.text import legible, marked, page_of, spaced
from remit.policies.problems import Invalid


@given(st.text("ab \n", max_size=60))
def test_the_pages_of_a_text_hold_all_of_it_once_and_number_its_lines(whole):
    with patch.object(text, "PAGE_LINES", 3), patch.object(text, "PAGE_CHARACTERS", 7):
        pages = [page_of(whole, n + 1) for n in range(page_of(whole, 1).count)]
    lines = {}
    for page in pages:
        assert len(page.lines) <= 3
        assert sum(len(line.text) for line in page.lines) <= 7
        for number, piece in page.lines:
            lines[number or max(lines)] = (lines[max(lines)] if number is None else "") + piece
    assert lines == dict(enumerate(whole.removesuffix("\n").split("\n"), 1))


@given(st.text(st.characters() | st.sampled_from("<>&\"'\u202e\u0301\r")))
def test_marking_adds_no_markup_but_its_own_and_loses_nothing(typed):
    bare = re.sub("</?(?:mark|u)>", "", str(marked(typed)))
    assert not set(bare) & set("<>\"'")
    assert html.unescape(bare) == legible(typed)


def test_a_page_spells_out_all_that_a_terminal_does():
    every = "".join(map(chr, [*range(0x10000), *range(0xE0000, 0xE0200)]))
    assert visible(legible(every)) == legible(every)


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("a\u202eb", r"a<mark>\u202e</mark>b"),
        (r"a\u202eb", r"a\u202eb"),
        ("rm\u00a0-rf", r"rm<mark>\xa0</mark>-rf"),
        ("\u3164\u2800\ufe01", r"<mark>\u3164\u2800\ufe01</mark>"),
        ("ok\rrm", r"ok<mark>\r</mark>rm"),
        ("p\u0430ypal", "p<u>\u0430</u>ypal"),
        ("e" + "\u0301" * 4, "e<u>\u0301\u0301\u0301</u><mark>\\u0301</mark>"),
        ("\u26a0\ufe0f\t.", "<u>\u26a0\ufe0f</u>\t."),
    ],
)
def test_what_could_mislead_in_a_command_is_marked(typed, shown):
    assert marked(typed) == shown


def test_an_address_is_read_as_a_browser_would_spell_it():
    assert Site.at(" HTTPS://Inbox.Example.com:443/ ").url == "https://inbox.example.com"
    assert Site.at("http://[::1]:9000").cookie("session") == "remit-session-9000"
    for bad in ("inbox.example.com", "https://example.com/inbox", "https://a@example.com"):
        with pytest.raises(Invalid, match="with no path"):
            Site.at(bad)


def test_only_spaces_that_could_hide_something_are_shaded():
    def shaded(line):
        return str(spaced(marked(line))).replace("<i>", "[").replace("</i>", "]")

    assert shaded("+    a = b") == "+    a = b"
    assert shaded("rm tmp/ x /y   z ") == "rm tmp/[ ]x[ ]/y[   ]z[ ]"
    assert shaded("+  ") == "+[  ]"
