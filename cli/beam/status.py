"""What stands around the conversation: the sidebar, the activity line and the status line."""

from textual.content import Content
from textual.widgets import Static

from remit.cli.beam.items import plan_text
from remit.cli.conversations.conversation import Conversation
from remit.cli.conversations.events import Planned
from remit.cli.text import one_line, shortened
from remit.policies.compute import Spend
from remit.policies.wording import counted

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_DOT = Content.styled(" · ", "dim")


class Line(Static):
    """It is drawn again only when it changes, and takes no room while it is empty."""

    def show(self, text: Content) -> None:
        if not (isinstance(self.content, Content) and text.is_same(self.content)):
            old = str(self.content)
            self.update(text, layout="\n" in old + text.plain)
            self.display = bool(text.plain)


def status(conversation: Conversation, width: int) -> Content:
    card = conversation.card
    model = "scripted" if card.scripted else card.model or card.backend or "its own model"
    envelope = " + ".join(pin.name for pin in (card.envelope, card.agent_envelope) if pin)
    spend = _spend(conversation.spend)
    # On a narrow screen the names give way, the longest first, and the spend stays.
    names = [one_line(name) for name in (card.agent, model, f"envelope {envelope}")]
    while sum(map(len, names)) + len(spend) + 9 > width and len(longest := max(names, key=len)) > 8:
        names[names.index(longest)] = longest[:-2] + "…"
    line = _DOT.join([Content.styled(names[0], "bold"), *map(Content, (*names[1:], spend))])
    gap = width - line.cell_length - len(conversation.id)
    if conversation.stored and gap > 2:
        line += Content.styled(" " * gap + conversation.id, "dim")
    return line


def activity(conversation: Conversation, passing: str, tick: int) -> Content:
    if not conversation.turn:
        return Content()
    waits = any(not asked.source for asked in conversation.asks.values())
    state = "Waiting for an answer" if waits else f"{_SPINNER[tick % len(_SPINNER)]} Working"
    parts = [Content.styled(state, "$text-warning"), Content.styled("Esc cancels", "dim")]
    if queued := [text for n, text in conversation.queued.items() if n > conversation.turn]:
        parts.append(Content(one_line(f"{len(queued)} queued: {shortened(queued[0], 80)}")))
    if passing and not waits:
        parts.append(Content.styled(one_line(shortened(passing, 200)), "$text-error"))
    return _DOT.join(parts)


def sidebar(conversation: Conversation, plan: Planned | None, reviews: int, wide: bool) -> Content:
    """On a narrow screen it is one row."""
    missions, parts = conversation.missions, []
    if reviews:
        count = Content.styled(f"{reviews} to review", "bold $text-warning")
        parts.append(count + Content.styled(" /external-diff", "dim"))
    if missions and wide:
        parts.append(Content.assemble(("Missions\n", "bold"), "\n".join(map(one_line, missions))))
    elif missions:
        parts.append(Content(f"{counted(len(missions), 'mission')} open"))
    if plan and plan.entries and wide:
        parts.append(Content.styled("Plan\n", "bold") + plan_text(plan))
    return (Content("\n\n") if wide else _DOT).join(parts)


def _spend(spend: Spend) -> str:
    count = spend.tokens
    tokens = f"{count / 1e6:.2f}M" if count >= 10**6 else f"{count / 1e3:.1f}k"
    cost = f" ${spend.cost_usd:.{2 if spend.cost_usd >= 0.1 else 4}f}" if spend.cost_usd else ""
    return (f"{tokens} tokens" if count >= 1000 else counted(count, "token")) + cost
