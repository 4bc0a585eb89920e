"""A mission's end as a GitHub step summary. All that others wrote is in code blocks."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from remit.cli.client import Detail
from remit.cli.text import one_line, tell, visible
from remit.cli.views import (
    ask_lines,
    envelope_of,
    how_to_answer,
    model_of,
    plan_lines,
    report_lines,
    spend_of,
)
from remit.definitions.answers import Ask, Resolution
from remit.store.missions import Mission

MAX_SUMMARY_BYTES = 1 << 20
"""GitHub drops a step's whole summary if it is any larger."""
_SECTION_BYTES = 128 << 10
_CUT = "\n\nCut short. `remit mission show` has all of it.\n"


def write_summary(path: Path, detail: Detail, asks: Sequence[Ask]) -> None:
    """After what the step has written there already. A failure leaves the exit code alone."""
    try:
        with path.open("ab") as file:
            file.write(summary(detail, asks, MAX_SUMMARY_BYTES - file.tell()))
    except OSError as error:
        tell(one_line(f"could not write the step summary to {path}: {error.strerror}"))


def summary(detail: Detail, asks: Sequence[Ask], room: int) -> bytes:
    state = "is waiting for an answer" if asks else detail.status.replace("open", "goes on")
    page = f"\n\n## remit: mission `{detail.id}` {state}\n".encode()
    for title, text in _sections(detail, asks):
        left = min(room - len(page), _SECTION_BYTES)
        if text.strip() and left > 200:
            page += _section(title, text, left)
    return page if len(page) <= room else b""


def result_of(mission: Mission) -> str:
    if mission.output is None or isinstance(mission.output, str):
        return mission.output or ""
    return json.dumps(mission.output, indent=2, ensure_ascii=False)


def _sections(detail: Detail, asks: Sequence[Ask]) -> Iterator[tuple[str, str]]:
    facts = {
        "reason": detail.reason,
        "agent": detail.agent,
        "envelope": envelope_of(detail),
        "model": model_of(detail),
        "spent": spend_of(detail.spend),
    }
    yield "Mission", "\n".join(f"{name:9} {one_line(fact)}" for name, fact in facts.items() if fact)
    yield "Open asks", "\n\n".join("\n".join([*ask_lines(ask), how_to_answer(ask)]) for ask in asks)
    yield "Result", result_of(detail)
    yield "Reports", "\n\n".join("\n".join(report_lines(report)) for report in detail.reports)
    yield "Plan", "\n".join(plan_lines(detail.plan)) if detail.plan else ""
    yield "Answers", "\n".join(one_line(f"{a['ask']} {Resolution(**a)}") for a in detail.answers)


def _section(title: str, text: str, room: int) -> bytes:
    """Indented, since no text can close such a block, as some can close a fence."""
    lines = visible(text[:room]).split("\n")
    whole = (f"\n### {title}\n\n" + "".join(f"    {line}\n" for line in lines)).encode()
    if len(whole) <= room:
        return whole
    return (whole[: room - len(_CUT)].decode(errors="ignore") + _CUT).encode()
