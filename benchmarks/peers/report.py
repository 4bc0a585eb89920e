"""Prints what was measured, and each ratio beside its target."""

from typing import NamedTuple

from benchmarks.peers.peer import DBOS, HARNESS, LANGGRAPH, PEERS, PYDANTIC

OURS = "remit"


class Case(NamedTuple):
    steps: int
    at_once: int
    rounds: int

    def __str__(self) -> str:
        return f"{self.steps:,} steps" + f", {self.at_once} runs at once" * (self.at_once > 1)


class Figure(NamedTuple):
    ms_a_step: float
    stored: float


Figures = dict[str, Figure | str]
"""Text says why a side has no figure."""


def print_case(case: Case, figures: Figures) -> None:
    print(f"\n{case!s:28}  ms a step  steps/s  to remit  MB stored")
    for name in (OURS, *PEERS):
        figure = figures[name]
        if isinstance(figure, Figure):
            ms, ratio = figure.ms_a_step, _ratio(figures, name, "ms_a_step")
            figure = f"{ms:9.1f}  {1000 / ms:7.0f}  {ratio:8.2f}  {figure.stored / 1e6:9.2f}"
        print(f"  {name:26}  {figure}", flush=True)


def print_targets(measured: list[tuple[Case, Figures]]) -> None:
    short, many, middle, long = measured
    print(f"\n{'':68}  ratio  target")
    for (case, figures), name, field, least in (
        (short, PYDANTIC, "ms_a_step", 2),
        (many, PYDANTIC, "ms_a_step", 2),
        (short, HARNESS, "ms_a_step", 4),
        (many, HARNESS, "ms_a_step", 4),
        (long, LANGGRAPH, "ms_a_step", 2),
        (long, DBOS, "ms_a_step", 2),
        (middle, LANGGRAPH, "stored", 20),
    ):
        label = f"{'smaller' if field == 'stored' else 'faster'} than {name}, {case}"
        if ratio := _ratio(figures, name, field):
            _print(label, ratio, f"at least {least}", ratio >= least)
        else:
            print(f"{label:68}  it did not finish")
    first, second, last = (figures[OURS] for _, figures in (short, middle, long))
    slower = last.ms_a_step / first.ms_a_step
    _print(f"time a step, {long[0]} to {short[0]}", slower, "at most 1.2", slower <= 1.2)
    larger = (last.stored / long[0].steps) / (second.stored / middle[0].steps)
    _print(f"bytes a step, {long[0]} to {middle[0]}", larger, "at most 1.2", larger <= 1.2)


def _ratio(figures: Figures, name: str, field: str) -> float | None:
    if isinstance(figures[name], str):
        return None
    return float(getattr(figures[name], field) / max(getattr(figures[OURS], field), 1e-9))


def _print(label: str, ratio: float, target: str, met: bool) -> None:
    print(f"{label:68}  {ratio:5.2f}  {target:11}  {'met' if met else 'MISSED'}")
