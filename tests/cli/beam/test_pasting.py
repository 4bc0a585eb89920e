from hypothesis import given
from hypothesis import strategies as st
from textual.events import Key, Paste

from remit.cli.beam.pasting import PasteParser

PIECES = ["\x1b[31m", "\x1b", "\x1b[200~", "\x1b[20", "\x1b[I", "\r", "\ty", "/close", "é" * 40]


@given(st.lists(st.sampled_from(PIECES), min_size=1).map("".join), st.integers(1, 50))
def test_a_paste_is_one_text_and_no_keys_however_it_is_read(pasted, size):
    sent, parser = f"a\x1b[200~{pasted}\x1b[201~b", PasteParser()
    events = [e for at in range(0, len(sent), size) for e in parser.feed(sent[at : at + size])]
    assert [type(event) for event in events] == [Key, Paste, Key]
    assert events[1].text == pasted.replace("\x1b", "\\x1b")
