"""The audit record as people read it."""

import json
from collections.abc import Iterator, Sequence

from remit.cli.audit.account import Account
from remit.cli.text import one_line, quoted, say, say_fields, say_table, shortened
from remit.cli.views import arguments_of, entry_lines, model_of, spend_of, when
from remit.definitions.answers import Ask, Resolution
from remit.store.audit import Link


def show_account(account: Account, with_files: bool) -> None:
    mission, signed = account.mission, account.fired_by_key
    proof = f"signed with {signed}" if signed else "unverified"
    broken = account.broken_at and f" (BROKEN at entry {account.broken_at}: {account.fault})"
    say_fields(
        [
            ("mission", mission.id),
            ("status", f"{mission.status}: {mission.reason}".removesuffix(": ")),
            ("parent", mission.parent),
            ("intent", mission.intent),
            ("workspace", mission.place),
            ("model", model_of(mission)),
            ("fired", f"{when(mission.fired_at)} by {mission.fired_by} ({proof})"),
            ("ended", when(mission.ended_at)),
            *((file.role, f"{file.name} (sha256 {file.sha256})") for file in account.files),
            ("envelope", "none (--auto)" if mission.auto else ""),
            ("spent", spend_of(mission.spend)),
            ("head", f"{account.head}{broken or ''}"),
        ]
    )
    say("")
    rows = [(when(link.at), _word(link), _told(link)) for link in account.entries]
    say_table(("TIME", "VERDICT", "WHAT"), rows, "")
    if rules := list(_deciding_rules(account)):
        say("", "rules that decided:", *rules)
    for file in account.files if with_files else ():
        text = json.dumps(file.document, indent=2, ensure_ascii=False)
        say("", one_line(f"{file.role} {file.name}:"), quoted(text))


def show_found(links: Sequence[Link]) -> None:
    rows = [(when(k.at), k.mission, k.agent or "", _word(k), _told(k)) for k in links]
    say_table(("TIME", "MISSION", "AGENT", "VERDICT", "WHAT"), rows, "Nothing matches.")


def _word(link: Link) -> str:
    return link.verdict or str(link.data.get("verdict") or link.kind)


def _told(link: Link) -> str:
    data = link.data
    match link.kind:
        case "call" | "result":
            notes = [_fate(link), _rule_of(link)]
            notes += [f"ask {data['ask']}"] if "ask" in data else []
            notes += [word for word in ("edited", "unasked") if data.get(word)]
            call = f"{data['tool']} {arguments_of(link)}".strip()
            cause = "" if data.get("status") == "denied" else shortened(data.get("error", ""), 200)
            return f"{call} ({', '.join(filter(None, notes))}): {cause}".removesuffix(": ")
        case "ask":
            ask = Ask.model_validate(data)
            needs = f", needs {ask.progress}" if ask.needs else ""
            return f"{ask.id} ({ask.kind}{needs}): {ask.summary}"
        case "resolved":
            return _answered(Resolution.model_validate(data))
        case "fired":
            return f"{data['agent']} by {data['fired_by']}"
        case "child" if "rule" in data:
            return f"{data['text']} ({_rule_of(link)})"
    line = shortened(" ".join(entry_lines(link)[:1]), 500)
    # The column before it has that word.
    return line.removeprefix(f"{link.kind} ") if link.kind in ("ignored", "report") else line


def _fate(call: Link) -> str:
    data = call.data
    status = str(data.get("status", "started, and left no result"))
    # With no verdict it was never judged, and with no ask never approved.
    held = data.get("verdict", "approve") == "approve" and not {"ask", "unasked"} & data.keys()
    return "not run" if held and status in ("error", "malformed") else status


def _answered(answer: Resolution) -> str:
    signers = " and ".join(f"{vote.name} (verified, {vote.key})" for vote in answer.votes)
    who = signers or (answer.actor and f"{answer.by} ({answer.actor}, unverified)")
    parts = [
        answer.ask,
        who and f"by {who}",
        answer.text and f"saying: {shortened(answer.text, 200)}",
    ]
    if answer.arguments is not None:
        parts.append(f"with the arguments {shortened(json.dumps(answer.arguments), 200)}")
    if answer.scope:
        parts.append(f"and from then on: {answer.scope['text']}")
    return " ".join(filter(None, parts))


def _rule_of(link: Link) -> str:
    return f"{link.data.get('envelope', '')} {link.data.get('rule', '')}".strip()


def _deciding_rules(account: Account) -> Iterator[str]:
    used = {_rule_of(link) for link in account.entries}
    for file in {file.sha256: file for file in account.files[1:]}.values():
        rules = {f"rules[{n}]": rule for n, rule in enumerate(file.document.get("rules") or ())}
        rules["default_action"] = file.document.get("default_action") or "approve"
        for name, rule in rules.items():
            if f"{file.name} {name}" in used:
                text = shortened(json.dumps(rule, ensure_ascii=False), 400)
                yield one_line(f"  {file.name} {name}: {text}")
