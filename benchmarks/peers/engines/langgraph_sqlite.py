"""LangGraph's usual loop of a model and a `ToolNode`, with `SqliteSaver` and sync durability."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from uuid import uuid4

import work
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


def read_file(path: str) -> str:
    """Read a text file."""
    return work.read(path)


def model(state: MessagesState) -> MessagesState:
    messages = state["messages"]
    if call := work.next_call(messages[0].content, len(messages), messages[-1].content):
        calls = [{"id": call, "name": work.TOOL, "args": work.ARGUMENTS}]
        return {"messages": [AIMessage("", tool_calls=calls)]}
    return {"messages": [AIMessage("done")]}


@asynccontextmanager
async def engine() -> AsyncIterator[work.Run]:
    builder = StateGraph(MessagesState).add_node(model).add_node(ToolNode([read_file]))
    builder.add_edge(START, "model").add_edge("tools", "model")
    builder.add_conditional_edges("model", tools_condition)
    with (
        SqliteSaver.from_conn_string(f"{work.DIRECTORY}/checkpoints.db") as saver,
        ThreadPoolExecutor(64) as threads,
    ):
        graph = builder.compile(checkpointer=saver)

        def run(steps: int) -> None:
            config = {"configurable": {"thread_id": uuid4().hex}, "recursion_limit": 2 * steps + 1}
            graph.invoke({"messages": [HumanMessage(str(steps))]}, config, durability="sync")

        yield lambda steps: asyncio.wrap_future(threads.submit(run, steps))
