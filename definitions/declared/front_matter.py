"""Reads front matter as people type it. Every scalar is text, so `no` is never false."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import yaml

from remit.definitions.declared.markdown import Markdown
from remit.policies.documents import MAX_NESTING, Document, Place
from remit.policies.problems import Invalid, Problem

MAX_FRONT_CHARACTERS = 64 << 10

_DESCRIPTION = re.compile(r"^description *:(?=\s)(.*\n(?>(?:[ \t].*\n|\n)*))", re.MULTILINE)
_FIELD = re.compile(r"^(?:name|tools|model|color|posture|[a-z]+[A-Z]\w*) *:", re.MULTILINE)
# What YAML forbids, and what it would take for a line break where an editor shows none.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")
_BARE_STAR = re.compile(r"^(tools: +| *- +)\* *$", re.MULTILINE)


class FrontMatter(Document):
    def __init__(self, source: str, text: str) -> None:
        super().__init__(source, text, {})

    @cached_property
    def lines(self) -> dict[Place, int]:
        return {}

    def load(self, text: str) -> Any:
        """Builds the data from the parser's events: no alias is followed and no tag is run."""
        events = yaml.parse(text, yaml.BaseLoader)
        try:
            starts = (e for e in events if isinstance(e, yaml.DocumentStartEvent))
            found = [self._node(next(events), events, ()) for _ in starts]
        except yaml.YAMLError as error:
            raise Invalid(_explain(error, self.source)) from None
        return found[0] if len(found) == 1 else found or {}

    def _node(self, event: Any, events: Iterator[Any], place: Place) -> Any:
        if event.anchor or event.tag:
            raise self._fault(event, "a value starts with *, & or !. Put it in quotes.")
        if len(place) > MAX_NESTING:
            raise self._fault(event, f"nested deeper than {MAX_NESTING} levels. Flatten it.")
        if isinstance(event, yaml.ScalarEvent):
            if re.search("[\ud800-\udfff]", event.value):
                raise self._fault(event, "half of a \\u surrogate pair. Type the character.")
            return event.value
        items: dict[Any, Any] = {}
        listed = isinstance(event, yaml.SequenceStartEvent)
        while not isinstance(first := next(events), yaml.CollectionEndEvent):
            key = len(items) if listed else self._node(first, events, (*place, ""))
            if isinstance(key, dict | list):
                raise self._fault(first, "a value starts with {{ or [[. Put it in quotes.")
            if key in items:
                raise self._fault(first, f'the key "{key}" is repeated. Keep one.')
            self.lines[(*place, key)] = first.start_mark.line + 1
            items[key] = self._node(first if listed else next(events), events, (*place, key))
        return list(items.values()) if listed else items

    def _fault(self, event: Any, message: str) -> Invalid:
        return Invalid(Problem(message, self.source, event.start_mark.line + 1))


def read_front(markdown: Markdown) -> FrontMatter:
    """Its `data` is a mapping, empty where there is no front matter. Raises `Invalid`."""
    document = FrontMatter(markdown.source, markdown.front or "")
    if len(document.text) > MAX_FRONT_CHARACTERS:
        message = f"the front matter is over {MAX_FRONT_CHARACTERS >> 10} KiB. Shorten it."
        raise Invalid(document.problem((), message))
    if control := _CONTROL.search(document.text):
        line = document.text.count("\n", 0, control.start()) + 1
        raise Invalid(Problem("a control character. Remove it.", markdown.source, line))
    text, prose = _without_description(_BARE_STAR.sub(r'\1"*"', document.text))
    document.data = document.load(text)
    if not isinstance(document.data, dict):
        message = "the front matter has no fields. Write lines like name: value."
        raise Invalid(document.problem((), message))
    document.data.update(prose)
    return document


def _without_description(text: str) -> tuple[str, Mapping[str, str]]:
    """A description is prose, with colons and quotes that YAML would trip on. Take it out."""
    if not (found := _DESCRIPTION.search(text)):
        return text, {}
    end = found.end()
    # Generated files go on with unindented <example> blocks.
    following = _FIELD.search(text, end)
    examples = text.rfind("</example>", end, following.start() if following else None)
    if examples >= 0:
        end = text.index("\n", examples) + 1
    written = text[found.start(1) : end]
    rest = text[: found.start(1)] + "\n" * written.count("\n") + text[end:]
    prose = " ".join(written.split())
    if prose.startswith(("|", ">", '"', "'")):
        try:
            parsed = FrontMatter("", "").load(f"description:{written}")
        except Invalid:
            parsed = {"description": re.sub(r"^[|>][+-]? ", "", prose)}
        prose = str(parsed["description"]).strip() if isinstance(parsed, dict) else prose
    return rest, {"description": prose}


def _explain(error: yaml.YAMLError, source: str) -> Problem:
    cause, context = str(getattr(error, "problem", "")), str(getattr(error, "context", ""))
    unfinished = any(what in context for what in ("simple key", "quoted", "flow"))
    mark = getattr(error, "context_mark" if unfinished else "problem_mark", None)
    mark = mark or getattr(error, "problem_mark", None)
    if "'\\t'" in cause:
        message = "a tab, which YAML does not allow. Use spaces."
    elif "simple key" in context:
        message = "this line is not a field. Write name: value, with a space after the colon."
    elif "mapping values" in cause:
        message = "a colon that YAML cannot place. Quote the value, or mend the indent above it."
    elif unfinished:
        message = "a quote or bracket is not closed, or a comma is astray. Mend it."
    else:
        message = f"not valid YAML ({cause}). Check the indent, or put the value in quotes."
    return Problem(message, source, mark.line + 1 if mark else 1)
