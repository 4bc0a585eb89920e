"""What a notification says, and its two forms."""

import html
import json
from collections.abc import Callable
from datetime import datetime
from typing import Any

from remit.definitions.hooks import Hook
from remit.policies.frozen import Frozen
from remit.store.events import Fact
from remit.store.hooks import Delivery

_TEXT = 2000
# Slack takes 3000 characters in a block, and an escape spends up to five on one.
_SLACK_TEXT = 560
_HEADLINES = {
    "ask.opened": "Mission {mission} asks",
    "ask.expiring": "An ask of mission {mission} is about to expire",
    "ask.resolved": "An ask of mission {mission} was {outcome}",
    "review.pending": "Mission {mission} has changes to review",
    "mission.ended": "Mission {mission} ended: {status}",
    "test": "This is a test of remit's notifications",
}


class Notice(Frozen):
    type: str
    timestamp: datetime
    data: dict[str, Any]


def notice_of(
    hook: Hook,
    delivery: Delivery,
    fact: Fact | None,
    ask: dict[str, Any],
    redact: Callable[[str], str],
) -> Notice:
    """`ask` is the ledger's entry for the ask that it is about, if any."""
    data: dict[str, Any] = {"url": f"{hook.inbox}/"}
    if fact:
        card, said = fact.card, fact.data
        page = f"{'reviews' if fact.kind == 'review' else 'missions'}/{fact.mission}"
        data = {
            "url": f"{hook.inbox}/{'asks/' + ask['id'] if ask else page}",
            "nid": fact.nid,
            "mission": fact.mission,
            "parent": card.parent or None,
            "agent": card.agent,
            "intent": fact.card.intent,
            "workspace": card.workspace,
        }
        if card.ref:
            data["ref"] = card.ref
        if ask:
            data |= {"ask": ask["id"], **{k: ask[k] for k in ("kind", "summary", "expires_at")}}
        if fact.kind == "resolved":
            data |= {"outcome": said["outcome"], "by": said["by"]}
        elif fact.kind == "review":
            data |= {"summary": said["text"], "hash": said["hash"]}
        elif fact.kind == "ended":
            data |= {"status": said["status"], "reason": said["reason"]}
    for key in data.keys() & {"agent", "intent", "workspace", "summary", "by", "reason"}:
        # Redacted first, so that the cut splits no secret.
        data[key] = _cut(redact(data[key][: _TEXT + 4096]), _TEXT)
    return Notice(type=delivery.topic, timestamp=delivery.at, data=data)


def body_of(hook: Hook, notice: Notice) -> bytes:
    form = _for_slack(notice) if hook.format == "slack" else notice.model_dump(mode="json")
    return json.dumps(form, separators=(",", ":")).encode()


def _for_slack(notice: Notice) -> dict[str, Any]:
    """Only remit's own words are markup. All else is plain text, and escaped even so."""
    data = notice.data
    headline = _HEADLINES[notice.type].format_map(data)
    said = _plain(data.get("summary") or data.get("reason") or "")
    about = [_plain(f"{key}: {data[key]}") for key in ("by", "agent", "intent") if data.get(key)]
    if data.get("expires_at") and "outcome" not in data:
        about.append(f"expires: {datetime.fromisoformat(data['expires_at']):%Y-%m-%d %H:%M %Z}")
    link = f"*{headline}* <{html.escape(data['url'], quote=False)}|Open the inbox>"
    blocks: list[dict[str, Any]] = [
        {"type": "section", "text": {"type": "mrkdwn", "text": link, "verbatim": True}}
    ]
    if said:
        blocks.append({"type": "section", "text": _element(said)})
    if about:
        blocks.append({"type": "context", "elements": list(map(_element, about))})
    return {
        "text": f"{headline}: {said}" if said else headline,
        "blocks": blocks,
        **dict.fromkeys(("mrkdwn", "link_names", "unfurl_links", "unfurl_media"), False),
    }


def _element(text: str) -> dict[str, Any]:
    return {"type": "plain_text", "text": text, "emoji": False}


def _plain(text: str) -> str:
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in " ".join(text.split()))
    return html.escape(_cut(shown, _SLACK_TEXT), quote=False)


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
