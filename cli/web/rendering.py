"""Fills the templates. Every value is escaped and made legible, unless it is markup already."""

import json
from datetime import UTC, datetime
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.responses import HTMLResponse

from remit.cli import views
from remit.cli.web.text import legible, marked, spaced
from remit.policies.durations import format_duration


def render(template: str, status: int = 200, **values: Any) -> HTMLResponse:
    page = _TEMPLATES.get_template(f"{template}.html").render({"visit": None, **values})
    return HTMLResponse(page, status)


def _finish(value: object) -> object:
    return value if isinstance(value, Markup) else legible(str(value))


def _relative(moment: datetime) -> str:
    """The server cannot know a phone's time zone, so this comes first."""
    left = (moment - datetime.now(UTC)).total_seconds()
    if abs(left) < 60:
        return f"in {left:.0f}s" if left >= 1 else "just now"
    span = format_duration(abs(left) // 60 * 60)
    return f"in {span}" if left > 0 else f"{span} ago"


def _is_near(deadline: datetime | None) -> bool:
    return deadline is not None and (deadline - datetime.now(UTC)).total_seconds() < 900


_TEMPLATES = Environment(
    loader=PackageLoader("remit.cli.web"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_finish,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.tests["near"] = _is_near
_TEMPLATES.filters.update(
    json=lambda data: json.dumps(data, ensure_ascii=False),
    marked=marked,
    spaced=spaced,
    relative=_relative,
    absolute=lambda moment: f"{moment.astimezone():%Y-%m-%d %H:%M %Z}",
    clock=lambda moment: f"{moment.astimezone():%H:%M:%S}",
    envelope=views.envelope_of,
    model=views.model_of,
    spend=views.spend_of,
)
