"""Splits text into words and quotes them again, where no shell is involved."""

import re

_WORD = re.compile(
    r"""(?>(?:[^\s'"\\]++|\\.|'[^']*+'|"(?>(?:[^"\\]++|\\.)*)")+)|\S.*""", re.S | re.A
)
_QUOTED = re.compile(r"""\\(.)|'([^']*)'|"((?>(?:[^"\\]++|\\.)*))"|(['"\\])""", re.DOTALL)
_ESCAPED = re.compile(r'\\(["\\$`])')


def split(text: str) -> list[str]:
    """As `shlex.split`, which takes seconds over a long line. Raises `ValueError` with the fix."""
    words: list[str] = _WORD.findall(text)
    if "'" not in text and '"' not in text and "\\" not in text:
        return words
    plain = {word: _QUOTED.sub(_unquote, word) for word in set(words)}
    return [plain[word] for word in words]


def quote(word: str) -> str:
    """Always quoted, so that no word can be read as a keyword or an assignment."""
    return "'" + word.replace("'", "'\\''") + "'"


def _unquote(match: re.Match[str]) -> str:
    if match[4]:
        raise ValueError("a quote is never closed, or a backslash ends the text. Complete it")
    return match[1] or match[2] or _ESCAPED.sub(r"\1", match[3] or "")
