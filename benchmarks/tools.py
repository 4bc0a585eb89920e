"""Other kinds of step, beside the usual one. Each fetches the same 2 KB.

A run of two steps is taken from a longer one, which leaves out firing and a server's start.
"""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from statistics import median

from benchmarks.missions import Missions
from benchmarks.scratch import FINISH, READ, Scratch, calling, scratch
from remit.cli.client import connect
from remit.definitions.servers import Backend, McpServer
from tests.mock_models import MockModels, Turn

_SHORT = 2
_SERVER = '''
from pathlib import Path

from mcp.server import MCPServer

server = MCPServer("notes")


@server.tool(structured_output=False)
async def fetch(name: str) -> str:
    """Read a text file."""
    return Path(name).read_text()


server.run()
'''


async def _over_http(missions: Missions, steps: int) -> float:
    calls = [turn["tool_calls"][0] for turn in [READ] * (steps - 1) + [FINISH]]
    turns = [Turn(calls=[(call["name"], call["arguments"])]) for call in calls]
    with MockModels(turns, key=None) as model:
        name, url = f"mock{model.url.rpartition(':')[2]}", model.url_for("openai")
        order = await missions.order(Backend(name=name, type="vllm", url=url, model="mock"))
        return await missions.timed(order, steps)


async def _repeating(missions: Missions, turn: object, policy: str, steps: int) -> float:
    order = await missions.scripted([turn] * (steps - 1) + [FINISH], policy)
    return await missions.timed(order, steps)


async def _with_mcp(missions: Missions, steps: int) -> float:
    made = missions.made
    (program := made.directory / "notes_server.py").write_text(_SERVER)
    argv = (sys.executable, str(program))
    server = McpServer(name="notes", transport="stdio", argv=argv, hosts=(), reads=(sys.prefix,))
    await missions.remit.mcp_servers.add(server)
    turn = calling("notes.fetch", name=str(made.workspace / "notes.txt"))
    return await _repeating(
        missions, turn, made.write("all.json", {"default_action": "allow"}), steps
    )


async def _measure(made: Scratch, steps: int, rounds: int) -> None:
    async with connect(made.stack) as remit:
        missions = Missions(remit, made)
        cat = calling("local_shell", command="cat notes.txt")
        # MCP comes last: once its server is registered, every mission starts it.
        kinds: dict[str, Callable[[int], Awaitable[float]]] = {
            "scripted model, read_file": missions.steps,
            "model over HTTP, read_file": partial(_over_http, missions),
            "scripted model, shell": partial(_repeating, missions, cat, "bench"),
            "scripted model, MCP": partial(_with_mcp, missions),
        }
        print(f"{f'{steps} steps':28}  ms a step  ratio  a run of {_SHORT}, ms")
        usual = 0.0
        for kind, run in kinds.items():
            await run(_SHORT)
            pairs = [(await run(_SHORT), await run(steps)) for _ in range(rounds)]
            short, long = (median(each) * 1000 for each in zip(*pairs, strict=True))
            step = (long - short) / (steps - _SHORT)
            usual = usual or step
            print(f"{kind:28}  {step:9.1f}  {step / usual:5.2f}  {short:14.0f}", flush=True)


def main(steps: int = 100, rounds: int = 3) -> None:
    with scratch() as made:
        asyncio.run(_measure(made, steps, rounds))
