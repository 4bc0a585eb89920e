"""pydantic-ai on DBOS, with Postgres."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import work
from dbos import DBOS
from pydantic_ai import Agent
from pydantic_ai.durable_exec.dbos import DBOSDurability
from scripted import MODEL, UNLIMITED

DBOS(
    config={
        "name": "reader",
        "system_database_url": work.POSTGRES,
        "enable_otlp": False,
        "log_level": "ERROR",
    }
)


@DBOS.step()
async def read_file(path: str) -> str:
    """Read a text file."""
    return work.read(path)


agent = Agent(MODEL, name="reader", tools=[read_file], capabilities=[DBOSDurability()])


@DBOS.workflow()
async def run(steps: int) -> str:
    return (await agent.run(str(steps), usage_limits=UNLIMITED)).output


@asynccontextmanager
async def engine() -> AsyncIterator[work.Run]:
    DBOS.launch()
    try:
        yield run
    finally:
        DBOS.destroy()
