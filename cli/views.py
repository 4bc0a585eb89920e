"""Missions, asks and ledger entries as people read them."""

import json
from datetime import UTC, datetime
from typing import Any

from remit.cli.client import Detail
from remit.cli.text import one_line, quoted, say, say_fields, shortened
from remit.definitions.answers import Ask, Resolution
from remit.policies.compute import Spend
from remit.policies.durations import format_duration
from remit.policies.wording import counted
from remit.store.ledger import Entry
from remit.store.missions import Card

_MARKS = {"pending": "[ ]", "in_progress": "[>]", "completed": "[x]"}


def when(moment: datetime | None) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}" if moment else ""


def expiry(ask: Ask) -> str:
    if ask.expires_at is None:
        return "never"
    left = (ask.expires_at - datetime.now(UTC)).total_seconds()
    return f"in {format_duration(left)}" if left > 0 else "now"


def envelope_of(card: Card) -> str:
    if card.envelope is None:
        return "none (--auto: no call is judged; the sandbox and the ledger hold)"
    pins = filter(None, (card.envelope, card.agent_envelope))
    return " + ".join(f"{pin.name} (sha256 {pin.sha256[:12]})" for pin in pins)


def model_of(card: Card) -> str:
    if card.scripted:
        return f"{card.backend} (scripted: a replayed dialog, not a model)"
    return f"{card.backend}/{card.model}" if card.backend else ""


def spend_of(spend: Spend) -> str:
    cost = f", ${spend.cost_usd:.4f}" if spend.cost_usd else ""
    calls = f"{counted(spend.model_calls, 'model call')}, {counted(spend.tool_calls, 'tool call')}"
    return f"{calls}, {counted(spend.tokens, 'token')}{cost}"


def show_mission(detail: Detail) -> None:
    say_fields(
        [
            ("mission", detail.id),
            ("status", detail.status),
            ("reason", detail.reason),
            ("waiting for", detail.waiting_for and f"{detail.waiting_for} ({detail.advice})"),
            ("unserved", detail.unserved),
            ("agent", detail.agent),
            ("parent", detail.parent),
            ("intent", detail.intent),
            ("envelope", envelope_of(detail)),
            ("model", model_of(detail)),
            ("workspace", detail.place),
            ("fired", f"{when(detail.fired_at)} by {detail.fired_by}"),
            ("ended", when(detail.ended_at)),
            ("spent", spend_of(detail.spend)),
            *(("child", child) for child in detail.children),
            *(("answered", f"{a['ask']} {Resolution(**a)}") for a in detail.answers),
            *(("open ask", f"{ask.id} {ask.summary}") for ask in detail.asks),
            *(("child's ask", f"{ask.id} {ask.summary}") for ask in detail.child_asks),
        ]
    )
    if detail.plan:
        say("", *plan_lines(detail.plan))
    for report in detail.reports:
        say("", *report_lines(report))
    if detail.output not in (None, ""):
        text = detail.output if isinstance(detail.output, str) else json.dumps(detail.output)
        say("", "output:", quoted(text))


def report_lines(report: dict[str, Any]) -> list[str]:
    lines = [f"report ({report['kind']}): {one_line(report['summary'])}"]
    lines += [quoted(report["detail"])] if report["detail"] else []
    lines += [f"  see: {one_line(ref)}" for ref in report["refs"]]
    for name, said in (report["handover"] or {}).items():
        if said:
            lines += [f"  {name}:", quoted(said if isinstance(said, str) else "\n".join(said))]
    return lines


def plan_lines(plan: dict[str, Any]) -> list[str]:
    entries = (
        f"  {_MARKS[entry['status']]} {one_line(entry['content'])} ({entry['priority']})"
        for entry in plan["entries"]
    )
    return [f"plan: {one_line(plan['explanation'])}".rstrip(), *entries]


def ask_lines(ask: Ask, looked_up: bool = False) -> list[str]:
    """One that was `looked_up` and is still partial was read without the store."""
    lines = [f"ask {ask.id} ({ask.kind}, expires {expiry(ask)}): {one_line(ask.summary)}"]
    if ask.reason:
        rule = f" ({ask.rule})" if ask.rule else ""
        lines.append(f"  why: {one_line(ask.reason + rule)}")
    if ask.needs:
        lines.append(f"  needs the signatures of: {one_line(ask.progress)}")
    lines.append(quoted(ask.text))
    if ask.partial:
        elsewhere = " in the inbox, or where REMIT_DATABASE_URL is set."
        where = elsewhere if looked_up else f": remit approvals show {ask.id}"
        lines.append(f"  This is cut or redacted. Read all of it{where}")
    if ask.scope:
        lines.append(f"  --remember would also approve: {one_line(ask.scope['text'])}")
    return lines


def how_to_answer(ask: Ask) -> str:
    choices = "--answer TEXT" if ask.kind == "question" else "--approve | --deny [--reason TEXT]"
    return f"  answer with: remit approvals respond {ask.id} {choices}"


def entry_lines(entry: Entry) -> list[str]:
    data = entry.data
    match entry.kind:
        case "fired":
            card = Card.model_validate(data)
            model = f", model {model_of(card)}" if card.backend else ""
            return [one_line(f"fired {card.agent} under envelope {envelope_of(card)}{model}")]
        case "turn":
            return [f"turn {data['number']}: reminded to give a verdict"] * (data["number"] > 1)
        case "prompt":
            return [one_line(f"prompt {data['number']}, by {data['by']}"), quoted(data["text"])]
        case "turn_end":
            ended = f"turn {data['number']} {data['status']}: {data['text']}"
            return [one_line(ended.removesuffix(": "))]
        case "model" if "error" in data:
            return [one_line(f"model call failed: {data['error']}")]
        case "model":
            return [quoted(data["text"])] if data["text"].strip() else []
        case "call" | "result":
            return _call_lines(entry)
        case "ask":
            ask = Ask.model_validate(data)
            return [*ask_lines(ask), how_to_answer(ask)]
        case "resolved":
            said = f": {data['text']}" if data["text"] else ""
            if data["arguments"] is not None:
                said += f" (with the arguments {shortened(json.dumps(data['arguments']), 200)})"
            scope = f" (and from now on: {data['scope']['text']})" if data["scope"] else ""
            return [one_line(f"ask {data['ask']} {Resolution.model_validate(data)}{said}{scope}")]
        case "ignored":
            by = f" by {data['by']}" if data.get("by") else ""
            return [one_line(f"ignored an answer{by}: {data['why']}")]
        case "report":
            return report_lines(data)
        case "plan":
            return plan_lines(data)
        case "print":
            return [quoted(data["text"])]
        case "task":
            return [one_line(f"task {data['task']} gave {data['output']}; next is {data['next']}")]
        case "failed":
            return [one_line(f"task {data['task']} failed: {data['error']}")]
        case "waiting" | "notice" | "child" | "agent" | "workspace" | "review":
            return [one_line(data["text"])]
        case "ended":
            return [one_line(f"{data['status']}: {data['reason']}".removesuffix(": "))]


def arguments_of(call: Entry) -> str:
    """The ledger has either a call's arguments or a summary of them."""
    spelt = " ".join(f"{name}={value}" for name, value in call.data.get("args", {}).items())
    return str(call.data.get("summary", spelt))


def _call_lines(entry: Entry) -> list[str]:
    data = entry.data
    if data["tool"].startswith("mission.") and data.get("status") in ("ok", "answered"):
        return []
    call = f"{data['tool']} {shortened(arguments_of(entry), 120)}".strip()
    call += ", unasked" if data.get("unasked") else ""
    if entry.kind == "call":
        return [one_line(f"running {call}")]
    if data["status"] == "ok":
        failed = f", exit code {data['exit_code']}" if data.get("exit_code") else ""
        return [one_line(f"ran {call} ({format_duration(data['seconds'])}{failed})")]
    rule = f" ({data['rule']})" if data["status"] == "denied" else ""
    return [one_line(f"{data['status']} {call}{rule}"), quoted(data.get("error", ""))]
