"""Reads one word by bash's rules of quoting, and follows the expansions inside it."""

import re
from collections.abc import Callable

from remit.policies.shell.script import MAX_NESTING, Script, Unreadable, Word

_JOINS = r"(?>(?:\\\n)*)"
_UNQUOTED = re.compile(
    r"""(?P<bare>[^ \t\n|&;()<>'"\\$`]+)|'(?P<single>[^']*+)'|\\(?P<escaped>[^\n])"""
    r"""|\$'(?P<ansi>(?>(?:[^'\\]++|\\.)*))'|(?P<double>\$?")|(?P<join>\\\n(?![ \t]))"""
    r"""|(?P<process>[<>]\()|(?P<expansion>[$`])|(?P<broken>'|\\\Z)""",
    re.DOTALL,
)
_QUOTED = re.compile(r"""[^\\$`"'}\]<>]+|[<>]\(|\\.|.""", re.DOTALL)
_EXPANSION = re.compile(
    rf"\${_JOINS}(?:(?P<open>[({{\[])|\w+|[@*#?$!-])|`(?P<ticks>(?>(?:[^`\\]++|\\.)*))`", re.DOTALL
)
_PATTERN = re.compile(r"[*?]|^~|^\w++\+?=(?:.*:)?~|^[^\[]*+\[.*\]|^[^{]*+\{(?>.*?(?:,|\.\.)).*\}")
_ANSI = re.compile(r"\\(?:x([0-9a-fA-F]{1,2})|[uU]([0-9a-fA-F]{1,4})|([0-7]{1,3})|(.))", re.DOTALL)
_LETTERS = dict(zip("abefnrtv\\'\"", "\a\b\x1b\f\n\r\t\v\\'\"", strict=True))
_PARENTHESIS = re.compile(r"[()]")

ReadScript = Callable[[str, int, bool, int], int]
"""Reads commands from (text, position, up to a closing parenthesis, depth); gives the end."""


class Words:
    def __init__(self, text: str, script: Script, read_script: ReadScript, depth: int) -> None:
        if depth > MAX_NESTING:
            raise Unreadable(f"it is nested deeper than {MAX_NESTING} levels")
        self._text, self._script, self._read_script, self._depth = text, script, read_script, depth

    def word(self, start: int) -> Word:
        text, at = self._text, start
        pieces: list[str] = []
        exposed = ""  # the word as globbing sees it, with a blank for each quoted part
        literal, quoted = True, False
        while match := _UNQUOTED.match(text, at):
            kind, end = match.lastgroup or "", match.end()
            piece = match[kind]
            if kind == "double":
                piece, plain, end = self.quoted(end, '"')
                literal &= plain and text[at] == '"'
            elif kind == "ansi":
                literal &= all(escape[3] in _LETTERS for escape in _ANSI.findall(piece))
                piece = decode_escapes(piece)
            elif kind == "process":
                end = self._substitution(end)
                piece, literal = text[at:end], False
            elif kind == "expansion":
                end = self._expansion(at, in_quotes=False)
                piece = text[at:end]
                literal &= piece == "$" and not text.startswith(("\\\n", "'"), end)
            elif kind == "join":
                self._script.obstruct("a word is split over two lines")
                at = end
                continue
            elif kind == "broken":
                raise Unreadable("a quote is never closed, or a backslash ends the line")
            quoted |= kind in ("single", "double", "escaped", "ansi")
            exposed += piece if kind == "bare" else " "
            pieces.append(piece)
            at = end
        if at == start:
            raise Unreadable("a redirect has no target")
        return Word("".join(pieces), literal and not _PATTERN.search(exposed), quoted, start, at)

    def quoted(self, at: int, closer: str = "", in_quotes: bool = True) -> tuple[str, bool, int]:
        """Text in which only expansions act, up to `closer`; whether it has none; and its end."""
        text, literal = self._text, True
        pieces: list[str] = []
        while match := _QUOTED.match(text, at):
            piece, end = match[0], match.end()
            if piece == closer:
                return "".join(pieces), literal, end
            if piece in ("$", "`"):
                end = self._expansion(at, in_quotes)
                piece = text[at:end]
                literal &= piece == "$"
            elif piece[0] == "\\" and piece[1:] in ("\n", "\\", "$", "`", closer or "$"):
                piece = piece[1:].strip("\n")
            elif closer == "}" and piece in ("<(", ">(") and not in_quotes:
                end = self._substitution(end)
            elif closer == "}" and piece == '"':
                end = self._deeper(text).quoted(end, '"')[2]
            elif closer == "}" and piece == "'" and not in_quotes:
                end = text.find("'", end) + 1 or len(text)
            pieces.append(piece)
            at = end
        if closer:
            raise Unreadable(f"a closing {closer} is missing")
        return "".join(pieces), literal, at

    def expanded(self, text: str) -> Word:
        """The body of an unquoted heredoc, or of an arithmetic expression."""
        value, literal, _ = self._deeper(text).quoted(0)
        return Word(value, literal)

    def arithmetic(self, at: int) -> int | None:
        """The end of `((…))` whose second parenthesis is at `at`. None for nested subshells."""
        depth = 0
        for match in _PARENTHESIS.finditer(self._text, at):
            depth += 1 if match[0] == "(" else -1
            if depth > MAX_NESTING:
                raise Unreadable(f"it is nested deeper than {MAX_NESTING} levels")
            if depth == 0:
                inside = self._text[at + 1 : match.start()]
                if self._text.startswith(")", match.end()):
                    self.expanded(inside)
                    return match.end() + 1
                # Bash backs up to read it again as subshells, and may then run a heredoc's body.
                self._script.certain = False
                return None
        raise Unreadable("a closing ) is missing")

    def _expansion(self, at: int, in_quotes: bool) -> int:
        """The end of what the `$` or backtick at `at` opens."""
        text = self._text
        match = _EXPANSION.match(text, at)
        if not match:
            if text[at] == "`":
                raise Unreadable("a closing ` is missing")
            return at + 1
        end, opener = match.end(), match["open"]
        if opener == "{":
            close = self._deeper(text).quoted(end, "}", in_quotes)[2]
            if text[end] in " \t\n|":  # a command substitution since bash 5.3
                self._script.substitutes = True
                self._read_script(text[end + 1 : close - 1], 0, False, self._depth + 1)
            return close
        self._script.substitutes |= bool(opener) or match["ticks"] is not None
        if opener == "[":
            return self._deeper(text).quoted(end, "]")[2]
        if opener:
            arithmetic = text.startswith("(", end) and self.arithmetic(end)
            return arithmetic or self._substitution(end)
        if match["ticks"]:
            inner = re.sub(r'\\([\\$`"])' if in_quotes else r"\\([\\$`])", r"\1", match["ticks"])
            self._read_script(inner, 0, False, self._depth + 1)
        return end

    def _substitution(self, at: int) -> int:
        self._script.substitutes = True
        return self._read_script(self._text, at, True, self._depth + 1)

    def _deeper(self, text: str) -> "Words":
        return Words(text, self._script, self._read_script, self._depth + 1)


def decode_escapes(text: str) -> str:
    """Backslash escapes as `$'…'` and `printf` read them."""

    def decode(match: re.Match[str]) -> str:
        if match[4]:
            return _LETTERS.get(match[4], match[0])
        return chr(int(match[3], 8) if match[3] else int(match[1] or match[2], 16))

    return _ANSI.sub(decode, text)
