import pytest

from remit.policies.problems import Invalid
from remit.policies.toml import parse_toml, read_toml

TEXT = '''# [not.a.table]
top = 1.5
[a."b.c"]
text = """
x = [1]
"""
dotted . key = 'it # is'  # a comment
list = [
  1, [2,
  3],
  { k = "v", deep.er = [] },
]
[[rules]]
when = 1979-05-27 07:32:00
[[rules]]
[rules.inner]
"é" = {}
[[rules.more]]
last = true
'''
LINES = {
    ("top",): 2,
    ("a", "b.c", "text"): 4,
    ("a", "b.c", "dotted", "key"): 7,
    ("a", "b.c", "list", 1, 0): 9,
    ("a", "b.c", "list", 1, 1): 10,
    ("a", "b.c", "list", 2, "deep", "er"): 11,
    ("rules", 0, "when"): 14,
    ("rules", 1): 15,
    ("rules", 1, "inner", "é"): 17,
    ("rules", 1, "more", 0, "last"): 19,
}


def places(data, place=()):
    items = data.items() if isinstance(data, dict) else enumerate(data)
    for key, value in items:
        yield (*place, key)
        if isinstance(value, dict | list):
            yield from places(value, (*place, key))


@pytest.mark.parametrize(("bom", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_every_key_and_item_has_its_line(tmp_path, bom, newline):
    path = tmp_path / "a.toml"
    path.write_bytes((bom + TEXT.replace("\n", newline)).encode())
    document = read_toml(path)
    assert document.data == parse_toml(TEXT, "").data
    assert set(document.lines) == set(places(document.data))
    assert {place: document.lines[place] for place in LINES} == LINES


@pytest.mark.parametrize(
    ("text", "start", "fix"),
    [
        ("a = 1\nb = allow\n", "f:2:", "quotes"),
        ("a = 1\n\na = 2\n", "f:3:", "repeated"),
        ("[a]\n[a]\n", "f:2:", "repeated"),
        ("a: 1\n", "f:1:", "key = value"),
        ('a = "x\nb = 1\n', "f:1:", "Close the quotes"),
        ('a = [\n"x"\n"y"]\n', "f:3:", "comma"),
        ("a = {b = 1,}\n", "f:1:", "trailing comma"),
        ("a = " + "[" * 10_000, "f:", "Flatten it"),
        ("a" + ".a" * 400_000 + " = 1", "f:", "Flatten it"),
    ],
    ids=range(9),
)
def test_bad_toml_gets_one_line_with_its_place_and_fix(text, start, fix):
    with pytest.raises(Invalid) as raised:
        parse_toml(text, "f")
    [message] = str(raised.value).splitlines()
    assert message.startswith(start)
    assert fix in message
