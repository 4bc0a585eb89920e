"""Takes keys and credentials out of text that is going to be kept or shown."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from remit.activities.placeholders import is_placeholder
from remit.definitions.backends import SETTING_VARIABLES

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

REDACTED = "[redacted]"
# A shorter value is a placeholder, and would match all over ordinary text.
MIN_KEY_LENGTH = 8

Span = tuple[int, int]

# MCP servers are given settings as well as keys.
_SETTING = re.compile(
    r"(^|_)(REGION|LOCATION|PROFILE|PROJECT|PATH|DIR|FILE|HOME|HOST|USER|LEVEL|MODE|ENV|LANG|TZ)$"
)
_ESCAPE = re.compile(r'\\[\\nrt"]')
_BLANKED = {'\\"': ' "', "\\\\": "\\\\"}

# How the name of a credential ends, and a value that is too opaque to be a word or a checksum.
_NAMES = (
    *(
        rf"{end}(?i:(?<=api.key)|(?<=apikey)|(?<=access.key)|(?<=secret.key))"
        for end in ("ey", "EY")
    ),
    *(rf"{end}(?i:(?<=access.token)|(?<=auth.token)|(?<=api.token))" for end in ("oken", "OKEN")),
    *("ecret", "ECRET", "assword", "ASSWORD"),
)
_ASSIGNED = (
    r"""["']? {0,3}[:=] {0,3}["']?(?!sha\d)(?=[A-Za-z+/]{0,40}\d[\d+/]{0,40}[A-Za-z])"""
    r"([A-Za-z0-9+/]{20,}+=*+)(?![\w(\[.,;)-])"
)

# What the scanner lets by. Each rule starts with a literal, which keeps the search fast, and
# scans no character twice. A value must hold a digit where a word or a name could stand instead.
_RULES = tuple(
    re.compile(rule, re.ASCII)
    for rule in (
        r"(sk-(?<![\w-]...)(?:ant|proj|svcacct|admin|or)-[\w-]{20,})",
        *(rf"({kind}k_test_(?<!\w.{{8}})[A-Za-z0-9]{{20,}})" for kind in "sr"),
        r"(A[KS]IA(?<!\w....)[A-Z0-9]{16})\b",
        r"(AIza[\w-]{35})",
        r"(hf_(?<!\w...)[A-Za-z0-9]{34,})",
        r"(whsec_[A-Za-z0-9+/]{24,}+=*+)",
        r"(GOCSPX-[\w-]{28})",
        r"(ya29\.[\w.-]{50,})",
        r":(?<=\d{6}:)(AA[\w-]{32,33})(?![\w-])",  # a Telegram bot's, after its public id
        r"/api/webhooks/\d{17,20}/([\w-]{60,})",
        r"AccountKey=([A-Za-z0-9+/]{40,}+=*+)",
        *(name + _ASSIGNED for name in _NAMES),
        r"""(?:uthorization|UTHORIZATION)["']?[:=] ?["']?(?:[Bb]earer|[Bb]asic|[Tt]oken) +"""
        r"(?=[a-z_.-]*+[A-Z0-9])([\w.~+/=-]{8,})",
        r"earer(?<=[Bb]earer) +(?=[A-Za-z_.~+/=-]*+\d)([\w.~+/=-]{16,})",
        r"""://[^\s:/"'<>]*+:(?![${<]|%[s(])([^\s/"'\\]+)@""",
        r"""=(?:(?<=PASSWORD=)|(?<=SECRET=)|(?<=TOKEN=)|(?<=API_KEY=)|(?<=ACCESS_KEY=))"""
        r""" ?["']?(?=[A-Za-z_.~+/-]*+\d)([\w.~+/-]{8,}+=*+)(?![(\[])""",
    )
)
_KEY_BLOCK = re.compile(
    r"BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY[A-Z ]{0,7}-{4,5}((?>(?:[^-]{1,64}+|-(?!---)){0,512}))"
)
_BASE64 = re.compile(r"[A-Za-z0-9+/=]{2,}")
# A password may hold an odd `$` or `&`. It takes more than that to run something.
_COMMAND = re.compile(r"[\s`]|[$<>]\(|[;|&<>][^;|&<>${]*+[;|&<>${]")
_OPAQUE = re.compile(r"[\w+/=-]{24,}")
# Where nothing after it could be another credential.
_URL_PASSWORD = re.compile(
    r"[\w+:]+://[^\s:/@]*:([^\s/@]+)@(?!.*(?i:pass|pwd|secret|token|key|sig)\w{0,20}=)[^@]*"
)
# The commonest of what is otherwise left to the scanner.
_PREFIXED = (
    r"\b(?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-|[sr]k_live_|npm_(?=\w{36})|eyJ)[\w.-]{20,}"
)


@cache
def _scanner() -> "Future[Scanner]":
    """Compiling the rules takes seconds on a machine's first run, so it starts in a thread."""
    from kingfisher_sdk import Scanner

    pool = ThreadPoolExecutor(1)
    try:
        return pool.submit(Scanner, base64=False)
    finally:
        pool.shutdown(wait=False)


class Redactor:
    """`keys` may change at any time. A key that was replaced stays secret."""

    def __init__(self, keys: Mapping[str, str]) -> None:
        self._keys = keys
        self._spellings: dict[tuple[str, str], set[str]] = {}
        self.ready = _scanner()
        """Until this is done, `redact` blocks."""

    def redact(self, text: str) -> str:
        plain = _unescaped(text)
        return _without(text, [*self._held(text), *_shaped(plain, self._scanned(plain))])

    def redacted(self, data: Any) -> Any:
        """JSON data with each string redacted, its keys too."""
        if isinstance(data, dict):
            return {self.redacted(key): self.redacted(value) for key, value in data.items()}
        if isinstance(data, list):
            return [self.redacted(value) for value in data]
        return self.redact(data) if isinstance(data, str) else data

    def _held(self, text: str) -> Iterator[Span]:
        for held in tuple(self._keys.items()):
            if held not in self._spellings:
                self._spellings[held] = _spellings(*held)
        for spellings in tuple(self._spellings.values()):
            for secret in spellings:
                end = 0
                while (start := text.find(secret, end)) >= 0:
                    yield start, (end := start + len(secret))

    def _scanned(self, text: str) -> Iterator[Span]:
        # One byte a character keeps offsets true.
        findings = self.ready.result().scan(text.encode("ascii", "replace"))
        # An invisible finding is only context for another, such as a user's name.
        places = (finding.location for finding in findings if finding.visible)
        return ((place["start_offset"], place["end_offset"]) for place in places)


def roughly_redacted(text: str) -> str:
    """The common formats alone, for a short text and a command that cannot wait for the scanner."""
    plain = _unescaped(text)
    return _without(text, _shaped(plain, (key.span() for key in re.finditer(_PREFIXED, plain))))


def _unescaped(text: str) -> str:
    """Blanking JSON's escapes lets rules see the line breaks and quotes that they stand for."""
    return _ESCAPE.sub(lambda escape: _BLANKED.get(escape[0], "  "), text)


def _without(text: str, spans: Iterable[Span]) -> str:
    pieces: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if not pieces or start > done:
            pieces += text[done:start], REDACTED
        # Every line keeps its number, which a patch depends on.
        pieces.append(f"\n{REDACTED}" * text.count("\n", max(start, done), end))
        done = max(done, end)
    return "".join(pieces) + text[done:]


def _shaped(text: str, found: Iterable[Span]) -> Iterator[Span]:
    for span in {*found, *(match.span(1) for rule in _RULES for match in rule.finditer(text))}:
        # The scanner reports a database's URL whole.
        url = _URL_PASSWORD.fullmatch(text, *span)
        if is_placeholder(url[1] if url else text[slice(*span)]):
            continue
        if _COMMAND.search(text, *span):
            # A command dressed up as a credential must stay in sight.
            yield from (run.span() for run in _OPAQUE.finditer(text, *span))
        else:
            yield span
    for block in _KEY_BLOCK.finditer(text):
        yield from _key_lines(text, *block.span(1))


def _spellings(name: str, value: str) -> set[str]:
    value = value.strip()
    if len(value) < MIN_KEY_LENGTH or name in SETTING_VARIABLES or _SETTING.search(name):
        return set()
    return {value, json.dumps(value)[1:-1], quote(value, safe="", errors="replace")}


def _key_lines(text: str, start: int, end: int) -> Iterator[Span]:
    """A key's lines, but not what stands among them: quotes, line numbers, commands."""
    runs = list(_BASE64.finditer(text, start, end))
    lines = [run for run in runs if len(run[0]) >= 24 and not run[0].islower()]
    if lines and text.startswith("----", end):
        # The last line is the short one.
        last = [run for run in runs if run.start() > lines[-1].start()]
        lines += [run for run in last if re.search("[A-Z=]", run[0])]
    return (line.span() for line in lines)
