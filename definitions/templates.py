"""Fills in a task's templates. Macros and actions share one pass, so values stay text."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from remit.definitions.knobs import Think, parse_max_tokens, parse_think
from remit.definitions.macros import (
    Macros,
    TemplateError,
    check_size,
    compact,
    edges_read,
    expand,
    uses_tools,
)
from remit.definitions.template_syntax import (
    Apply,
    Choice,
    Constant,
    Lookup,
    Node,
    Value,
    Words,
    parse,
)
from remit.policies.problems import suggest

__all__ = [
    "Macros",
    "TemplateError",
    "Think",
    "edges_read",
    "expand",
    "parse_max_tokens",
    "parse_think",
    "render",
    "uses_tools",
    "variables_read",
]


def render(text: str, macros: Macros, data: Any) -> str:
    """`data` is plain JSON data. Text prints as it is, `None` as nothing, the rest as JSON."""
    return "".join(_Rendering(macros, data).emit(parse(text)))


def variables_read(text: str) -> frozenset[str] | None:
    """The top-level keys of the data that a template reads. `None` is all of them."""
    paths = list(paths_read(text))
    return frozenset(path[0] for path in paths) if all(paths) else None


def paths_read(text: str) -> Iterator[tuple[str, ...]]:
    pending: list[Node] = list(parse(text))
    while pending:
        match pending.pop():
            case Lookup(start, keys) if start is None:
                yield keys
            case Lookup(start, _) if start is not None:
                pending.append(start)
            case Apply(_, arguments):
                pending.extend(arguments)
            case Choice(arms):
                pending.extend(node for condition, body in arms for node in (condition, *body))


class _Rendering:
    def __init__(self, macros: Macros, data: Any) -> None:
        self.macros, self.data = macros, data
        self.written = self.encoded = 0

    def emit(self, nodes: Sequence[Node]) -> Iterator[str]:
        for node in nodes:
            if isinstance(node, Choice):
                yield from self.emit(next((b for test, b in node.arms if self.value(test)), ()))
            else:
                text = self.text(self.value(node))
                self.written += len(text)
                check_size(self.written)
                yield text

    def value(self, node: Value) -> Any:
        match node:
            case Words(text):
                return expand(text, self.macros)
            case Constant(value):
                return value
            case Lookup(start, keys):
                return _follow(self.data if start is None else self.value(start), keys)
            case Apply(function, arguments):
                return self.apply(function, [self.value(argument) for argument in arguments])

    def apply(self, function: str, arguments: list[Any]) -> Any:
        first, last = arguments[0], arguments[-1]
        if function == "eq":
            return any(_equal(first, other) for other in arguments[1:])
        if function == "toJson":
            return self.json(first)
        if function == "last":
            if not isinstance(first, list | tuple):
                raise TemplateError("last is given no list. Give it one, like .task.Messages")
            return first[-1] if first else None
        if type(first) is not int:
            raise TemplateError("trunc is given no length. Write it like .name | trunc 200")
        return self.text(last)[first:] if first < 0 else self.text(last)[:first]

    def text(self, value: Any) -> str:
        return value if isinstance(value, str) else "" if value is None else self.json(value)

    def json(self, value: Any) -> str:
        # Counted apart from the output: `toJson | toJson | …` doubles text that `trunc` then hides.
        text = compact(value)
        self.encoded += len(text)
        check_size(self.encoded)
        return text


def _follow(value: Any, keys: Sequence[str]) -> Any:
    for key in keys:
        if not isinstance(value, Mapping):
            raise TemplateError(f'".{key}" is read from a value that has no keys. Use it whole')
        if key not in value:
            raise TemplateError(f'there is no key "{key}".{suggest(key, value)}'.rstrip("."))
        value = value[key]
    return value


def _equal(left: Any, right: Any) -> bool:
    kinds = {_kind(left), _kind(right)} - {"null"}
    if len(kinds) > 1:
        # Go refuses this too. Answering false would send the run down the wrong branch unseen.
        compared = " with ".join(sorted(kinds))
        raise TemplateError(f"eq compares {compared}. Put quotes around text only")
    return bool(left == right)


def _kind(value: Any) -> str:
    match value:
        case None:
            return "null"
        case bool():
            return "true or false"
        case int() | float():
            return "a number"
    return "text" if isinstance(value, str) else "a list or object"
