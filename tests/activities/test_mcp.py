import asyncio
import os
import socket
import subprocess
import sys
import uuid
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

import pytest
import uvicorn

from remit.activities.keys import Keys, MissingKey
from remit.activities.tools.mcp import connection as mcp_connection
from remit.activities.tools.mcp import toolset as mcp
from remit.activities.tools.mcp.toolset import McpSessions
from remit.activities.tools.tool import MAX_OUTPUT_BYTES, ToolError
from remit.definitions.servers import McpServer
from tests.activities import mcp_server

TOKEN = "s3cret-token"


@pytest.fixture
def context(make_context):
    return make_context(search_path="/usr/bin:/bin")


@pytest.fixture
def keys():
    return Keys(MCP_TEST_TOKEN=TOKEN, OTHER="not for this server")


@pytest.fixture
async def sessions(context, keys):
    sessions = McpSessions(context.sandbox, keys)
    yield sessions
    await sessions.close()


@pytest.fixture
def tools_of(sessions, context):
    async def tools_of(server, mission="mission-1"):
        tools = await sessions.tools(
            mission, server, context.root, context.judge, context.search_path
        )
        return {tool.name: tool for tool in tools}

    return tools_of


@pytest.fixture
def call(tools_of, run_tool, context):
    async def call(server, tool, /, **args):
        return await run_tool((await tools_of(server))[tool], context, **args)

    return call


@pytest.fixture
def local():
    """The last word lets a test find this server's processes."""
    argv = (sys.executable, mcp_server.__file__, uuid.uuid4().hex)
    return McpServer(name="sample", transport="stdio", argv=argv, env=("MCP_TEST_TOKEN",), hosts=())


def is_running(server):
    for entry in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if server.argv[-1].encode() in entry.read_bytes():
                return True
    return False


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


@asynccontextmanager
async def remote(transport):
    """The sample server on a loopback port, behind a check of the token."""
    sample = mcp_server.build()
    app = sample.sse_app() if transport == "sse" else sample.streamable_http_app()

    async def guarded(scope, receive, send):
        wanted = {(b"authorization", f"Bearer {TOKEN}".encode()), (b"x-team", TOKEN.encode())}
        if scope["type"] == "lifespan" or wanted <= set(scope["headers"]):
            return await app(scope, receive, send)
        await send({"type": "http.response.start", "status": 401})
        return await send({"type": "http.response.body"})

    server = uvicorn.Server(uvicorn.Config(guarded, log_config=None, timeout_graceful_shutdown=0))
    server.capture_signals = nullcontext
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = (
            f"http://127.0.0.1:{listener.getsockname()[1]}/{'sse' if transport == 'sse' else 'mcp'}"
        )
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield McpServer(
                name="sample",
                transport=transport,
                url=url,
                bearer_env="MCP_TEST_TOKEN",
                header_env={"X-Team": "MCP_TEST_TOKEN"},
            )
        finally:
            for connection in list(server.server_state.connections):
                connection.transport.abort()
            server.should_exit = True
            await serving


@pytest.fixture(params=["stdio", "http", "sse"])
async def server(request, local):
    async with nullcontext(local) if request.param == "stdio" else remote(request.param) as server:
        yield server


async def test_a_server_s_tools_are_listed_screened_and_called(server, tools_of, call):
    tools = await tools_of(server)
    assert list(tools) == ["echo", "fail", "instance", "variable", "read", "append", "fetch"]
    echo = tools["echo"]
    assert (echo.toolset, echo.kind, echo.description) == ("sample", "effect", "Says it back.")
    assert echo.schema["required"] == ["text"]
    assert await call(server, "echo", text="é\n", times=2) == "é\né\n"
    assert await call(server, "echo", text="x", times=5_000_000) == "x" * 5_000_000
    with pytest.raises(ToolError, match="no such luck"):
        await call(server, "fail", reason="no such luck")
    with pytest.raises(ToolError, match="'tims' was unexpected"):
        await call(server, "echo", text="a", tims=2)


async def test_a_cancelled_call_is_stopped_and_the_next_one_works(server, call, workspace):
    log = workspace / "log"
    task = asyncio.create_task(call(server, "append", path=str(log), then="wait"))
    await until(log.exists)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    if server.argv:
        assert not is_running(server)
    else:
        await until((workspace / "log.cancelled").exists)
    assert await call(server, "echo", text="on") == "on"
    assert log.read_text() == "called\n"


async def test_a_local_server_sees_only_what_it_was_given(
    local, call, workspace, tmp_path_factory, monkeypatch
):
    shown, hidden = (tmp_path_factory.mktemp(name) / "f" for name in ("shown", "hidden"))
    for file in (shown, hidden, workspace / "plain", workspace / ".env"):
        file.write_text("content")
    monkeypatch.setenv("OF_THE_WORKER", "private")
    argv = (*local.argv, str(workspace), str(workspace / ".env"))
    server = local.model_copy(update={"reads": (str(shown.parent),), "argv": argv})
    names = ("MCP_TEST_TOKEN", "OTHER", "OF_THE_WORKER")
    assert [await call(server, "variable", name=name) for name in names] == [
        TOKEN,
        "unset",
        "unset",
    ]
    assert await call(server, "append", path="new") == "appended"
    readable = []
    for path in (shown, hidden, "plain", ".env"):
        with suppress(ToolError):
            readable += [path] * (await call(server, "read", path=str(path)) == "content")
    assert readable == [shown, "plain"]
    with pytest.raises(ToolError, match="Read-only"):
        await call(server, "append", path=str(shown))


async def test_a_local_server_reaches_only_its_hosts(local, call):
    reached = []

    async def answer(reader, writer):
        reached.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 204 X\r\n\r\n")
        writer.close()

    listeners = [await asyncio.start_server(answer, "127.0.0.1", 0) for _ in range(2)]
    named, other = (f"127.0.0.1:{one.sockets[0].getsockname()[1]}" for one in listeners)
    server = local.model_copy(update={"hosts": (named,)})
    async with listeners[0], listeners[1]:
        assert await call(server, "fetch", url=f"http://{named}/") == "204"
        with pytest.raises(ToolError):
            await call(server, "fetch", url=f"http://{other}/")
    assert len(reached) == 1


async def test_each_mission_has_one_session_until_it_is_released(
    local, sessions, tools_of, run_tool, context
):
    first, again, second = await asyncio.gather(
        tools_of(local), tools_of(local), tools_of(local, "mission-2")
    )
    instances = [await run_tool(tools["instance"], context) for tools in (first, again, second)]
    assert instances[0] == instances[1] != instances[2]
    await sessions.release("mission-1")
    assert await run_tool(second["instance"], context) == instances[2]
    await sessions.release("mission-2")
    assert not is_running(local)


@pytest.mark.long
async def test_an_idle_session_closes_and_only_a_call_reopens_it(
    local, tools_of, call, monkeypatch
):
    monkeypatch.setattr(mcp, "IDLE_SECONDS", 0.3)
    first = await call(local, "instance")
    await until(lambda: not is_running(local))
    with pytest.raises(StopIteration):  # the list is at hand, with nothing to wait for
        tools_of(local).send(None)
    assert await call(local, "instance") != first


async def test_a_task_under_a_stricter_envelope_gets_stricter_masks(
    local, tools_of, run_tool, context, make_context, workspace
):
    (workspace / ".env").write_text("content")
    read = (await tools_of(local))["read"]
    lax = replace(context, judge=make_context({"default_action": "allow"}).judge)
    assert await run_tool(read, lax, path=".env") == "content"
    with suppress(ToolError):
        assert await run_tool(read, context, path=".env") != "content"


async def test_a_crash_is_reported_with_stderr_and_the_call_is_not_repeated(local, call, workspace):
    with pytest.raises(ToolError, match="may have taken effect: it exited") as failure:
        await call(local, "append", path="log", then="exit")
    assert str(failure.value).endswith("$MCP_TEST_TOKEN\nlast words")
    assert await call(local, "echo", text="x", times=MAX_OUTPUT_BYTES + 1) == (
        f"{'x' * MAX_OUTPUT_BYTES}\n[Cut after 16777216 of 16777217 bytes.]"
    )
    assert (workspace / "log").read_text() == "called\n"


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        (("sh", "-c", "echo no module named x >&2; exit 3"), "(?s)exited.*no module named x"),
        (("no-such-program",), "no-such-program"),
    ],
)
async def test_a_server_that_does_not_start_says_why(tools_of, argv, cause):
    with pytest.raises(ToolError, match=cause):
        await tools_of(McpServer(name="broken", transport="stdio", argv=argv, hosts=()))


ONE_ERA = """
import json, sys
era, = sys.argv[1:]
common = dict(capabilities={"tools": {}}, resultType="complete", ttlMs=0, cacheScope="public")
results = {
    "initialize": {"protocolVersion": "2024-11-05", "serverInfo": {"name": "", "version": ""}},
    "server/discover": {"supportedVersions": ["2026-07-28"]},
    "tools/list": {"tools": [{"name": era, "inputSchema": {"type": "object"}}]},
}
for request in map(json.loads, sys.stdin):
    method = request["method"]
    assert (era, method) != ("old", "server/discover")
    answer = {"result": common | results.get(method, {})}
    if (era, method) == ("new", "initialize"):
        answer = {"error": {"code": -32601, "message": "unknown method"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""


@pytest.mark.parametrize("era", ["old", "new"])
async def test_a_server_may_know_only_one_of_the_handshakes(tools_of, era):
    argv = (sys.executable, "-c", ONE_ERA, era)
    assert list(await tools_of(McpServer(name="s", transport="stdio", argv=argv, hosts=()))) == [
        era
    ]


async def test_a_server_that_never_answers_is_given_up_and_ended(tools_of, monkeypatch):
    monkeypatch.setattr(mcp_connection, "START_SECONDS", 0.2)
    argv = ("sh", "-c", "cat > /dev/null", uuid.uuid4().hex)
    server = McpServer(name="mute", transport="stdio", argv=argv, hosts=())
    with pytest.raises(ToolError, match="did not answer within"):
        await tools_of(server)
    assert not is_running(server)


async def test_a_call_has_a_time_limit(call, workspace, monkeypatch):
    monkeypatch.setattr(mcp_connection, "CALL_SECONDS", 0.1)
    async with remote("http") as server:
        with pytest.raises(ToolError, match="stopped after 100ms"):
            await call(server, "append", path=str(workspace / "log"), then="wait")


@pytest.mark.parametrize("transport", ["http", "sse"])
async def test_a_missing_key_is_raised_every_time_and_a_wrong_one_is_named(
    transport, tools_of, call, keys
):
    async with remote(transport) as server:
        await tools_of(server)
        del keys["MCP_TEST_TOKEN"]
        with pytest.raises(MissingKey):
            await tools_of(server)
        keys["MCP_TEST_TOKEN"] = "a wrong one"
        with pytest.raises(ToolError, match="answered 401"):
            await call(server, "echo", text="a")
        keys["MCP_TEST_TOKEN"] = f"{TOKEN}\r\n"
        assert await call(server, "echo", text="a") == "a"


@pytest.mark.parametrize("transport", ["http", "sse"])
async def test_a_remote_server_that_goes_away_fails_the_call_once(transport, call, workspace):
    log = workspace / "log"
    async with remote(transport) as server:
        task = asyncio.create_task(call(server, "append", path=str(log), then="wait"))
        await until(log.exists)
    with pytest.raises(ToolError, match="may have taken effect"):
        await task
    assert log.read_text() == "called\n"


def test_the_mcp_package_is_not_imported_until_a_server_is_used():
    code = "import sys, remit.activities.tools.mcp.toolset; sys.exit('mcp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], env=os.environ).returncode == 0
