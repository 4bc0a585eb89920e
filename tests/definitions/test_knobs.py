import pytest

from remit.definitions.knobs import parse_max_tokens, parse_think


@pytest.mark.parametrize(
    ("words", "level"),
    [
        (["", "default", "auto"], "auto"),
        (["true", "on", "YES", "1", " high "], "high"),
        (["false", "no", "0", "none", "disable", "disabled", "off"], "off"),
        (["xhigh"], "xhigh"),
    ],
)
def test_each_spelling_of_a_level_is_read(words, level):
    assert {parse_think(word) for word in words} == {level}


def test_an_unknown_level_lists_the_known_ones():
    with pytest.raises(ValueError, match="minimal, low, medium"):
        parse_think("lots")


def test_a_blank_or_zero_cap_is_no_cap():
    assert [parse_max_tokens(text) for text in ("", "0", " 4096 ")] == [None, None, 4096]


@pytest.mark.parametrize("text", ["-1", "4k", "1_000", "1.5", "²", "9" * 10])
def test_a_cap_that_is_not_plain_digits_is_refused(text):
    with pytest.raises(ValueError, match="like 16384"):
        parse_max_tokens(text)
