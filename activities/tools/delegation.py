"""The supervising tools of the `mission` toolset. Only `mission_start` is gated."""

from typing import Annotated, Any

from pydantic import Field

from remit.activities.tools.mission import Prose
from remit.activities.tools.tool import Arguments, Context, Output, Preview, Tool

Name = Annotated[str, Field(max_length=256)]


class Start(Arguments):
    intent: Annotated[str, Field(pattern=r"\S", max_length=200_000)]
    """The whole task. The child sees nothing of this conversation."""
    agent: Name = "default"
    policy: Name = ""
    """A further envelope for the child, by name. Yours holds for it in any case."""


class Wait(Arguments):
    mission_id: Name = Field(alias="missionId")


class Answer(Arguments):
    ask_id: Name = Field(alias="askId")
    answer: Annotated[Prose, Field(max_length=10_000)]
    """For a call that waits for permission: "approve" or "deny"."""


async def start(args: Start, context: Context) -> Output:
    return await context.children().start(args.intent, args.agent, args.policy)


async def wait(args: Wait, context: Context) -> Output:
    return await context.children().wait(args.mission_id.strip())


async def list_children(args: Arguments, context: Context) -> Output:
    return await context.children().list()


async def answer(args: Answer, context: Context) -> Output:
    return await context.children().answer(args.ask_id.strip(), args.answer)


async def _show_start(args: Start, context: Context) -> Preview:
    await context.children().role(args.agent, args.policy)
    under = f" under envelope {args.policy}" if args.policy else ""
    heading = f"start a mission for agent {args.agent}{under}"
    return Preview(summary=f"{heading}: {args.intent}", text=f"{heading}:\n\n{args.intent}")


# Each may be repeated after a crash: a child's id and an answer's come from the call's own.
START = Tool(
    "mission",
    "mission_start",
    "Give a task to another agent, as a child mission that spends from your budget. Returns when "
    "it ends, with its reports, or when it has an ask that you may answer.",
    Start,
    start,
    "read",
    preview=_show_start,
)
TOOLS: tuple[Tool[Any], ...] = (
    START,
    Tool(
        "mission",
        "mission_wait",
        "Go on waiting for a child mission. An ask that you have not answered is left to a person.",
        Wait,
        wait,
        "read",
    ),
    Tool("mission", "mission_list", "List your child missions.", Arguments, list_children, "read"),
    Tool(
        "mission",
        "mission_answer",
        "Answer a child mission's ask, then call mission_wait. If you are not sure of the answer, "
        "leave the ask to a person.",
        Answer,
        answer,
        "read",
    ),
)
