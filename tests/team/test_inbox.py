import pytest

from tests.cli.web.served import Served
from tests.harness import ASK_ALL, LAND, LOOP, call, calls


@pytest.mark.long
def test_a_job_fires_on_a_team_and_is_answered_in_its_inbox(team):
    team.worker()
    job, write = team.member(), call("write_file", path="a.txt", content="kept")
    order = [*job.options(LOOP, [calls(write), LAND], ASK_ALL), "do it"]
    order += ["--idempotency-key", "1", "--json"]
    ask = job.ask(job.ok("mission", "fire", *order).json["id"])
    with Served(job) as inbox:
        visitor = inbox.visitor()
        assert visitor.get("/healthz").is_success
        assert visitor.get(f"/missions/{ask['mission']}").is_success
        assert visitor.send_form(f"/asks/{ask['id']}", choice="approve").status_code == 303
    ended = job.ok("run", *order).json
    assert (ended["id"], ended["answers"][0]["by"]) == (ask["mission"], visitor.person)

    del job.env["REMIT_DATABASE_URL"]
    refused = job("web", "--port", "0")
    assert (refused.code, "Set REMIT_DATABASE_URL" in refused.err) == (2, True)
