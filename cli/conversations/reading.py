"""Reads ledger entries as events, with whole texts in place of the ledger's excerpts."""

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from remit.cli.client import Remit
from remit.cli.conversations.events import (
    Asked,
    Called,
    Closed,
    Event,
    Noted,
    Planned,
    Prompted,
    Reported,
    Resolved,
    Spoke,
    TurnEnded,
)
from remit.cli.views import arguments_of
from remit.definitions.answers import Ask, Resolution
from remit.store.ledger import Entry

# Their report, plan or ask says it all.
_SHOWN_OTHERWISE = {"mission.mission_report", "mission.mission_plan"}
# An external agent's steps are worth a line only where they are out of the ordinary.
_ROUTINE = ("opened a session", "reopened its session", "is prompted", ": end_turn", ": cancelled")
_QUESTION = "mission.mission_ask_attention"


class Reader:
    """For one mission: the conversation itself, or one that was started from it."""

    def __init__(self, remit: Remit, mission: str, source: str = "") -> None:
        self._remit, self._mission, self.source = remit, mission, source
        self._asks: dict[str, Ask] = {}
        self._open: dict[str, Ask] = {}
        self._resolved_at: dict[str, int] = {}
        """Pages are read going back, so an ask may be read again after its resolution."""

    async def read(self, entries: Sequence[Entry]) -> list[tuple[Entry, Event]]:
        """An ask must have been read before its resolution is."""
        keys = [key for entry in entries for key in _stored_under(entry)]
        stored = await self._remit.transcripts.values(self._mission, keys) if keys else {}
        return [(entry, event) for entry in entries for event in self._events(entry, stored)]

    def _events(self, entry: Entry, stored: Mapping[str, Any]) -> Iterator[Event]:
        data, source = entry.data, self.source
        if entry.kind == "ended":
            # A workflow that was terminated withdrew nothing itself.
            for left in self._open.values():
                gone = Resolution(
                    ask=left.id, outcome="withdrawn", at=entry.at or datetime.now(UTC)
                )
                yield Resolved(ask=left, source=source, resolution=gone)
        match entry.kind:
            case "ask":
                ask = Ask.model_validate(data)
                if ask.partial and (text := stored.get(f"ask/{ask.id}")):
                    ask = ask.model_copy(update={"text": text, "partial": False})
                self._asks[ask.id] = ask
                if entry.seq > self._resolved_at.get(ask.id, 0):
                    self._open[ask.id] = ask
                yield Asked(ask=ask, source=source)
            case "resolved" if asked := self._asks.get(data["ask"]):
                if entry.seq > self._resolved_at.get(asked.id, 0):
                    self._resolved_at[asked.id] = entry.seq
                    self._open.pop(asked.id, None)
                yield Resolved(ask=asked, source=source, resolution=Resolution(**data))
            case "report":
                summary, detail = data["summary"], data["detail"]
                text = detail if detail.startswith(summary) else f"{summary}\n\n{detail}"
                yield Reported(source=source, kind=data["kind"], text=text.strip())
            case "waiting":
                yield Noted(text=data["text"], tone="warning")
            case "ended" if source:
                ended = f"{source} {data['status']}: {data['reason']}".removesuffix(": ")
                yield Noted(text=ended, tone="plain" if data["status"] == "landed" else "warning")
            case _ if not source:
                yield from _own_events(entry, stored)


def _own_events(entry: Entry, stored: Mapping[str, Any]) -> Iterator[Event]:
    data = entry.data
    match entry.kind:
        case "prompt":
            yield Prompted(number=data["number"], text=_text(stored.get(entry.key), data["text"]))
        case "turn_end":
            yield TurnEnded(number=data["number"], status=data["status"], reason=data["text"])
        case "model" if "compacts" in data:
            done = f"{data['compacts']} older messages were summed up, to fit the model's window."
            failed = "No summary could be had, so the oldest messages leave the model's view."
            yield Noted(text=done if data["compacts"] else failed)
        case "model" if "error" in data:
            if not data.get("stopped"):
                yield Noted(text=data["error"], tone="passing")
        case "model" if not data.get("outcome", {}).get("token"):  # which only a route gives
            if (text := _text(stored.get(entry.key), data["text"])).strip():
                yield Spoke(key=entry.key, text=text)
        case "call" | "result":
            call = _called(entry, stored)
            asked = call.tool == _QUESTION and call.status in ("answered", "denied")
            if not asked and (call.failed or call.tool not in _SHOWN_OTHERWISE):
                yield call
        case "plan":
            yield Planned(entries=data["entries"])
        case "agent" if data["text"].endswith(_ROUTINE):
            pass
        case "notice" | "child" | "agent" | "workspace" | "print":
            yield Noted(text=data["text"], fired=data.get("fired", ""))
        case "ended":
            yield Closed(reason=data["reason"])


def _called(entry: Entry, stored: Mapping[str, Any]) -> Called:
    data, key = entry.data, _call_key(entry)
    arguments = data.get("args") or stored.get(f"{key}/args") or {}
    status = data.get("status", "running")
    output = _text(stored.get(key), data.get("error", "")) if entry.kind == "result" else ""
    return Called(
        key=key,
        tool=data["tool"],
        subject=_subject(arguments) or arguments_of(entry),
        status=status,
        arguments=arguments,
        output=_printed(output) if "exit_code" in data else output,
        diff=stored.get(f"{key}/diff", "") if status == "ok" else "",
        exit_code=data.get("exit_code") or 0,
    )


def _subject(arguments: Mapping[str, Any]) -> str:
    if command := arguments.get("command"):
        more = arguments.get("args") or []
        return " ".join(map(str, [command, *([more] if isinstance(more, str) else more)]))
    named = (arguments.get(name) for name in ("pattern", "path", "url", "intent"))
    return " ".join(str(value) for value in named if value)


def _printed(result: str) -> str:
    """A command's output, where its result is still whole enough to be read as JSON."""
    try:
        fields = json.loads(result)
        return "\n".join([fields["stdout"] + fields["stderr"], *fields.get("notes", ())])
    except (ValueError, LookupError, TypeError):
        return result


def _call_key(entry: Entry) -> str:
    return entry.key.partition("/start/")[0]


def _stored_under(entry: Entry) -> list[str]:
    match entry.kind:
        case "prompt" | "model":
            return [entry.key]
        case "call" | "result":
            key = _call_key(entry)
            return [key, f"{key}/args", f"{key}/diff"]
        case "ask" if entry.data["partial"]:
            return [f"ask/{entry.data['id']}"]
    return []


def _text(stored: Any, otherwise: str) -> str:
    """Of a stored text, or of the message that a step added last."""
    if isinstance(stored, dict) and stored.get("messages"):
        return str(stored["messages"][-1].get("content", ""))
    return stored if isinstance(stored, str) else otherwise
