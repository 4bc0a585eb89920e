import os
from dataclasses import replace
from datetime import UTC, datetime

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.activities.limits import Limits, Unserved, origin_of
from remit.activities.sandbox.job import Job, Stay
from remit.activities.sandbox.network import ANY_PUBLIC, Refused
from remit.definitions.charter import Charter, Pinned
from remit.definitions.envelopes import NamedEnvelope
from remit.definitions.external import Hosted, RunConfig
from remit.definitions.servers import Backend, McpServer
from remit.policies.containment import Root
from remit.policies.envelope import Envelope
from remit.policies.judge import Judge
from remit.worker.stack.home import Home
from remit.worker.team.confinement import TeamGuard, TeamSandbox
from remit.worker.team.servers import Team

GATEWAY = "https://models.test:443"


def limits(ceiling=None, **more):
    named = ceiling and NamedEnvelope.compiled("top", "", Envelope.model_validate(ceiling))
    return replace(Limits("w", (), os.defpath, named, frozenset({"LENT"}), (GATEWAY,)), **more)


def charter(**role):
    return Charter(
        **{"backends": (), "mcp_servers": (), **role},
        chain=Pinned(name="c", sha256=""),
        is_agent=True,
        variables={},
        envelope=None,
        workspace="/w",
        search_path="/the/firers",
        queue="q",
        ceiling_s=1,
        fired_at=datetime.now(UTC),
    )


def stdio(name, *argv, **more):
    return McpServer(name=name, transport="stdio", argv=argv, **more)


def test_only_what_the_operator_allows_is_left_of_a_charter():
    backends = (
        Backend(name="own", type="anthropic"),
        Backend(name="gateway", type="openai", url="https://MODELS.test/v1", api_key_env="LENT"),
        Backend(name="-url", type="anthropic", url="https://api.anthropic.com.other.test"),
        Backend(name="-key", type="anthropic", api_key_env="OPENAI_API_KEY"),
        Backend(name="-path", type="vertex-google", url="/v1/projects/p/locations/other.test"),
    )
    servers = (
        stdio("listed", "npx", "good", "--flag", env=("LENT",)),
        stdio("-program", "npx", "bad"),
        stdio("-key", "npx", "good", env=("ANTHROPIC_API_KEY",)),
        McpServer(name="-url", transport="http", url="https://other.test/mcp"),
        McpServer(name="-bearer", transport="http", url=GATEWAY, bearer_env="REMIT_CODEC_KEY"),
    )
    capped = limits({"default_action": "allow"}, programs=(("npx", "good"),))
    left, why = capped.narrowed(charter(backends=backends, mcp_servers=servers))
    assert [one.name for one in (*left.backends, *left.mcp_servers)] == ["own", "gateway", "listed"]
    assert (len(why), left.search_path) == (7, os.defpath)


def test_an_external_agent_is_refused_where_the_ceiling_could_not_hold_it():
    hosted = charter(hosted=Hosted(name="a", config=RunConfig(transport="stdio", command="a")))
    assert limits().narrowed(hosted)[0].hosted
    with pytest.raises(Unserved, match="--program"):
        limits({"default_action": "allow"}).narrowed(hosted)
    with pytest.raises(Unserved, match="cannot be enforced"):
        limits({"compute": {"maxCostUsd": 1}}, programs=(("a",),)).narrowed(hosted)


@given(st.lists(st.sampled_from([*"@\\/#?:.% \t", "models.test", "other.test", "443"]), max_size=6))
def test_an_address_that_passes_for_an_endpoint_is_one_to_the_http_client_too(pieces):
    for url in (f"https://models.test{''.join(pieces)}", f"https://{''.join(pieces)}models.test"):
        if origin_of(url) == GATEWAY:
            assert (httpx2.URL(url).host, httpx2.URL(url).port) == ("models.test", None)


async def test_a_server_on_a_port_of_the_web_is_closed_under_any_name():
    async def resolve(name, port):
        return ["93.184.216.2" if name == "other.test" else "93.184.216.1"]

    guard = TeamGuard(frozenset({443}), resolve, (("temporal.test", 443),))
    assert await guard.addresses("other.test", 443, ANY_PUBLIC)
    for name in ("temporal.test", "alias.test"):
        with pytest.raises(Refused, match="remit's own"):
            await guard.addresses(name, 443, ANY_PUBLIC)


async def test_a_job_sees_and_reaches_no_more_than_the_operator_shows(bwrap, tmp_path):
    for name in ("work", "shown", "reads", "writes", "path"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_text(f"{name}\n")
    team = Team(Home(tmp_path / "home"), {"TEMPORAL_ADDRESS": "temporal.test:7233"})
    work, shown = str(tmp_path / "work"), str(tmp_path / "shown")
    capped = limits({"network": {"hosts": ["listed.test"]}}, roots=(work,), shown=(shown,))
    sandbox = TeamSandbox(bwrap, team, capped, ())
    connect = "exec 3<>/dev/tcp/127.0.0.1/${HTTPS_PROXY##*:}"
    ask = r"printf 'CONNECT other.test:443 HTTP/1.1\r\n\r\n' >&3; cat <&3 >&2"
    job = Job(
        ("bash", "-c", f"cat ../*/file; {connect}; {ask}"),
        Root(work),
        Judge((), ""),
        f"{os.defpath}:{tmp_path}/path",
        reads=(shown, str(tmp_path / "reads")),
        hosts=ANY_PUBLIC,
        stay=Stay(writes=(str(tmp_path / "writes"),)),
    )

    async def resolve(name, port):
        raise AssertionError(f"{name} was looked up")

    sandbox.guard = replace(sandbox.guard, resolve=resolve)
    done = await sandbox.run(job, timeout=60)
    assert done.stdout == b"shown\nwork\n"
    assert b"not an allowed host" in done.stderr
