"""Reads the files that users write, and says on which line a fault stands."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails

from remit.policies.frozen import Frozen
from remit.policies.problems import Invalid, Problem, refuse, suggest

MAX_FILE_BYTES = 1 << 20
MAX_NESTING = 64

Place = tuple[str | int, ...]
M = TypeVar("M", bound=BaseModel)

_TOKEN = re.compile(r'"(?>(?:[^"\\]++|\\.)*)"|[{}\[\],:]|[^\s{}\[\],:"]+')
_EXPECTED = {
    "string_type": "text in quotes",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "float_type": "a number",
    "float_parsing": "a number",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "tuple_type": "a list, like [...]",
    "list_type": "a list, like [...]",
    "dict_type": "an object, like {...}",
    "model_type": "an object, like {...}",
}


class Authored(Frozen):
    """Part of a hand-written file. Unknown keys are errors, and `null` means absent."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
    takes_comments: ClassVar[bool] = True

    @model_validator(mode="before")
    @classmethod
    def _drop_comments(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = _keys(cls)
        return {
            key: value
            for key, value in data.items()
            if not (cls.takes_comments and str(key).startswith(("//", "$schema")))
            and not (value is None and key in known)
        }


class Document:
    """A file's data, and the means to point at a place in it."""

    def __init__(self, source: str, text: str, data: Any) -> None:
        self.source, self.text, self.data = source, text, data

    @cached_property
    def lines(self) -> Mapping[Place, int]:
        """The line of each place. This reads JSON; a document in another syntax overrides it."""
        return dict(_places(self.text))

    def problem(self, place: Sequence[str | int], message: str, warning: bool = False) -> Problem:
        return Problem(message, self.source, self._line(tuple(place)), _spell(place), warning)

    def parse(self, model: type[M]) -> M:
        """Raises `Invalid` with every fault, in the order of the file."""
        try:
            return model.model_validate(self.data)
        except ValidationError as error:
            problems = [self._explain(model, details) for details in error.errors()[:200]]
        # A misspelt key also shows as a missing one: the spelling is the fault to lead with.
        problems.sort(key=lambda p: (p.message.startswith("missing key"), p.line))
        raise Invalid(*problems)

    def _line(self, place: Place) -> int:
        known = (place[:n] for n in range(len(place), -1, -1) if place[:n] in self.lines)
        return self.lines.get(next(known, ()), 1)

    def _explain(self, model: type[BaseModel], error: ErrorDetails) -> Problem:
        place, kind = error["loc"], error["type"]
        got = json.dumps(error["input"], ensure_ascii=False, default=str)
        got = got if len(got) <= 60 else got[:59] + "…"
        if kind == "extra_forbidden":
            key, parent = str(place[-1]), place[:-1]
            message = f'unknown key "{key}".{suggest(key, _keys_at(model, parent))}'
            return Problem(message, self.source, self._line(place), _spell(parent))
        if kind == "missing":
            return self.problem(place[:-1], f'missing key "{place[-1]}". Add it.')
        if kind in ("literal_error", "enum"):
            choices = re.findall(r"'([^']+)'", error["ctx"]["expected"])
            fix = suggest(str(error["input"]), choices) or f" Use {error['ctx']['expected']}."
            return self.problem(place, f"unknown value {got}.{fix}")
        if kind in _EXPECTED:
            return self.problem(place, f"found {got}. Write {_EXPECTED[kind]}.")
        if kind == "value_error":
            return self.problem(place, str(error["ctx"]["error"]).rstrip(".").replace("?.", "?"))
        return self.problem(place, f"found {got}. {error['msg'].replace('Input', 'It', 1)}.")


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    try:
        with path.open("rb") as file:
            return decode(file.read(limit + 1), str(path), limit)
    except OSError as error:
        reason = (error.strerror or "it cannot be read").lower()
        raise Invalid(Problem(f"{reason}. Check the path.", str(path))) from None


def decode(raw: bytes, source: str, limit: int = MAX_FILE_BYTES) -> str:
    if len(raw) > limit:
        raise Invalid(Problem(f"larger than the limit of {limit >> 20} MiB. Shorten it.", source))
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise Invalid(Problem("this is not UTF-8. Save it as UTF-8.", source, line)) from None


def read_json(path: Path, limit: int = MAX_FILE_BYTES) -> Document:
    return parse_json(read_text(path, limit), str(path))


def parse_json(text: str, source: str) -> Document:
    """Refuses repeated keys, which other readers would settle differently."""
    repeated: list[str] = []

    def to_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found = dict(pairs)
        if len(found) < len(pairs):
            counts = Counter(key for key, _ in pairs)
            repeated.extend(k for k, n in counts.items() if n > 1 and not k.startswith("//"))
        return found

    nested = Problem(f"nested deeper than {MAX_NESTING} levels. Flatten it.", source)
    try:
        data = json.loads(text, object_pairs_hook=to_object)
        if too_deep(data):
            raise Invalid(nested)
        # NaN and half a surrogate pair pass Python's reader, and nothing after it.
        json.dumps(data, ensure_ascii=False, allow_nan=False).encode()
    except json.JSONDecodeError as error:
        raise Invalid(_syntax_problem(error, source)) from None
    except RecursionError:
        raise Invalid(nested) from None
    except ValueError:
        message = "holds NaN, an endless number or half of a \\u surrogate pair. Remove it."
        raise Invalid(Problem(message, source)) from None
    if repeated:
        refuse(_repeats(text, source, set(repeated)))
    return Document(source, text, data)


def too_deep(data: Any) -> bool:
    level = [data]
    for _ in range(MAX_NESTING + 1):
        nested = [v for v in level if isinstance(v, dict | list)]
        if not nested:
            return False
        level = [child for v in nested for child in (v.values() if isinstance(v, dict) else v)]
    return True


def _syntax_problem(error: json.JSONDecodeError, source: str) -> Problem:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    line = error.lineno
    if not error.doc.strip():
        message = "it is empty. Write a JSON object, like {...}."
    elif "trailing comma" in error.msg or (before.endswith(",") and rest.startswith(("}", "]"))):
        line = line if rest.startswith(",") else before.count("\n") + 1
        message = "a trailing comma. Remove it."
    elif rest.startswith(("//", "/*", "#")):
        message = 'JSON has no comments. Use a key that starts with "//" instead.'
    elif rest.startswith(("'", "\u201c", "\u201d", "\u2018", "\u2019")):
        message = f'{rest[0]} is not a JSON quote. Use straight double quotes (").'
    elif not rest:
        message = "it ends too early. Close every { and [."
    elif "control character" in error.msg:
        message = "a line break or tab inside quotes. Close the quotes, or write \\n or \\t."
    elif "escape" in error.msg:
        message = "a backslash that escapes nothing. Write it as \\\\."
    elif "',' delimiter" in error.msg:
        message = f"a comma or closing bracket is missing before column {error.colno}. Add it."
    else:
        cause = error.msg.removesuffix(" at").lower()
        message = f"not valid JSON at column {error.colno} ({cause}). Correct {rest[:12]!r}."
    return Problem(message, source, line)


def _places(text: str) -> Iterator[tuple[Place, int]]:
    """Each key and list item of valid JSON, with its line."""
    place: list[str | int] = []
    line, counted, previous = 1, 0, ""
    for match in _TOKEN.finditer(text):
        token = match.group()
        line += text.count("\n", counted, match.start())
        counted = match.start()
        if not previous:
            yield (), line
        elif previous in "{[," and token not in "]}":
            last = place[-1]
            place[-1] = last + 1 if isinstance(last, int) else json.loads(token)
            yield tuple(place), line
        if token in "{[":
            place.append("" if token == "{" else -1)
        elif token in "]}":
            place.pop()
        previous = token


def _repeats(text: str, source: str, keys: set[str]) -> Iterator[Problem]:
    seen: set[Place] = set()
    for place, line in _places(text):
        if place in seen and place[-1] in keys:
            message = f'the key "{place[-1]}" is repeated. Keep one.'
            yield Problem(message, source, line, _spell(place[:-1]))
        seen.add(place)


def _spell(place: Sequence[str | int]) -> str:
    return "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in place).removeprefix(".")


def _keys(model: type[BaseModel]) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}


def _keys_at(annotation: Any, place: Place) -> list[str]:
    """The keys that the models under `annotation` take at `place`."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        keys = _keys(annotation)
        step = next((n for n, part in enumerate(place) if part in keys), None)
        return list(keys) if step is None else _keys_at(keys[str(place[step])], place[step + 1 :])
    return [key for inner in get_args(annotation) for key in _keys_at(inner, place)]
