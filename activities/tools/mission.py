"""The `mission` toolset: how an agent reports, asks, plans and finishes. None of it is gated."""

from typing import Annotated, Any, Literal

from pydantic import Field

from remit.activities.requests import Awaited
from remit.activities.tools.tool import Arguments, Context, Output, Preview, Tool, ToolError
from remit.store.missions import Ended

Line = Annotated[str, Field(pattern=r"\S", max_length=4000)]
Prose = Annotated[str, Field(max_length=200_000)]
Lines = Annotated[list[Line], Field(max_length=200)]


class Noted(Output):
    """The ledger gets `note`, in the same write as the call's result."""

    kind: Literal["report", "plan", "child"]
    note: dict[str, Any]


class Awaiting(Output):
    """No result yet. The call is made again once there is news of the child."""

    child: Awaited
    agent: str = ""


class Finished(Output):
    status: Ended
    reason: str


class Handover(Arguments):
    outcome: Prose = ""
    artifacts: Lines = Field(default_factory=list)
    handover_for_next: Prose = Field("", alias="handoverForNext")
    caveats: Prose | Lines = ""


class Report(Arguments):
    summary: Line
    """One sentence."""
    kind: Literal["progress", "finding", "blocker", "result"] = "progress"
    detail: Prose = ""
    refs: Lines = Field(default_factory=list)
    """Paths or URLs that bear it out."""
    handover: Handover | None = None
    """What whoever continues the work must know."""


class Question(Arguments):
    summary: Line
    """The question, in one sentence."""
    detail: Prose = ""
    """The choices, and what depends on them."""


class PlanEntry(Arguments):
    id: Annotated[str, Field(max_length=100)] = ""
    content: Line
    status: Literal["pending", "in_progress", "completed"] = "pending"
    priority: Literal["high", "medium", "low"] = "medium"


class Plan(Arguments):
    entries: list[PlanEntry] = Field(max_length=200)
    explanation: Prose = ""


class Finish(Arguments):
    status: Ended
    """landed: done. derailed: it failed. stuck: it needs help. abandoned: not worth going on."""
    reason: Prose = ""


async def report(args: Report, context: Context) -> Output:
    return Noted(value="Reported.", kind="report", note=args.model_dump(by_alias=True))


async def plan(args: Plan, context: Context) -> Output:
    named = [entry.id for entry in args.entries if entry.id]
    if len(set(named)) < len(named):
        raise ToolError("two entries have the same id. Give each its own")
    free = (str(n) for n in range(1, 2 * len(args.entries) + 1) if str(n) not in named)
    entries = [{**entry.model_dump(), "id": entry.id or next(free)} for entry in args.entries]
    note = {"entries": entries, "explanation": args.explanation}
    return Noted(value="The plan is replaced.", kind="plan", note=note)


async def finish(args: Finish, context: Context) -> Output:
    return Finished(value=f"The mission is {args.status}.", status=args.status, reason=args.reason)


async def ask(args: Question, context: Context) -> Output:
    """A question's result is its answer, so only one that the gate never saw gets here."""
    raise ToolError("the question was not put to anyone")


async def _show_question(args: Question, context: Context) -> Preview:
    return Preview(summary=args.summary, text=f"{args.summary}\n\n{args.detail}".strip())


QUESTION = Tool(
    "mission",
    "mission_ask_attention",
    "Ask a person a question and wait for the answer, which can take days. "
    "Use it only for what you cannot find out or decide yourself.",
    Question,
    ask,
    "read",
    preview=_show_question,
)
FINISH = Tool(
    "mission",
    "mission_finish",
    "End the mission with a verdict. Nothing runs after this call.",
    Finish,
    finish,
    "quick_read",
)
TOOLS: tuple[Tool[Any], ...] = (
    Tool(
        "mission",
        "mission_report",
        "Tell the people who follow this mission of progress, a finding, a blocker or the result.",
        Report,
        report,
        "quick_read",
    ),
    QUESTION,
    Tool("mission", "mission_plan", "Replace the mission's plan.", Plan, plan, "quick_read"),
    FINISH,
)
