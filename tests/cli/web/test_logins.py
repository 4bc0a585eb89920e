import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from remit.cli.web.accounts import account_of
from remit.store.logins import Logins
from tests.cli.web.served import Served, field
from tests.harness import ALLOW_ALL, ASK_ALL, LAND, calls, eventually, sh

PAGES = ("/", "/asks/ab", "/reviews/ab", "/missions", "/missions/ab", "/missions/ab/output")


def sql(remit, query, *args):
    return remit.use(lambda client: client.database.fetch(query, *args))


def test_nothing_but_the_login_and_the_health_check_is_served_to_a_stranger(inbox):
    stranger = inbox.stranger()
    for path in (*PAGES, "/missions/ab/reports", "/missions/ab/entry"):
        response = stranger.get(path)
        assert (response.status_code, response.next_request.url.params["next"]) == (303, path)
    assert stranger.post("/asks/ab", data={"choice": "approve"}).status_code == 303
    assert stranger.get("/healthz", headers={"host": "inbox:1"}).text == "ok\n"
    for response in (stranger.get(p) for p in ("/login", "/nowhere", "/static/live.js")):
        policy = response.headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        assert response.headers["cache-control"] == "no-store"


def test_a_link_outlives_a_previewer_leads_on_and_is_good_once(inbox, remit):
    link = remit.ok("web", "link", "--port", inbox.port).out.strip()
    for method in ("HEAD", "GET"):
        assert inbox.stranger().request(method, link, follow_redirects=True).status_code == 200
    person = inbox.stranger()
    person.get("/missions/abc", follow_redirects=True)
    page = person.get(link, follow_redirects=True)
    assert page.url == f"{inbox.url}/login"
    form = {name: field(page, name) for name in ("code", "next")}
    with ThreadPoolExecutor(6) as threads:
        tries = list(threads.map(lambda _: inbox.stranger().post("/login", data=form), range(6)))
    assert sorted(response.status_code for response in tries) == [303, *[403] * 5]
    assert [r.headers["location"] for r in tries if r.is_redirect] == ["/missions/abc"]
    assert form["code"] not in inbox.log


def test_links_and_sessions_expire(inbox, remit):
    visitor = inbox.visitor()
    code = remit.use(lambda client: Logins(client.database).add_link(visitor.person))
    expire = "UPDATE logins SET expires_at = now() WHERE person = $1 AND kind != 'token'"
    sql(remit, expire, visitor.person)
    assert visitor.get("/").status_code == 303
    assert visitor.post("/login", data={"code": code}).status_code == 403


def test_a_login_never_leads_to_another_site(inbox):
    visitor = inbox.visitor()
    for wanted in ("//example.com", "https://example.com", "/\\example.com", "/a\r\nb", "/logout"):
        response = visitor.post("/login", data={"code": visitor.token, "next": wanted})
        assert response.headers["location"] == "/"


def test_tokens_are_kept_hashed_and_revoking_one_ends_its_sessions(inbox, remit):
    visitor, other = inbox.visitor(), inbox.visitor()
    stored = str(sql(remit, "SELECT logins::text FROM logins"))
    assert visitor.person in stored
    assert not any(secret[-20:] in stored for secret in (visitor.token, *visitor.cookies.values()))
    listed = {t["person"]: t for t in remit.ok("web", "token", "list", "--json").json}
    assert listed[visitor.person]["sessions"] == 1
    assert remit("web", "token", "add", visitor.person).code == 2
    assert remit("web", "token", "add", "a\u202eb").code == 2

    remit.ok("web", "token", "revoke", visitor.person)
    assert (visitor.get("/").status_code, other.get("/").status_code) == (303, 200)
    assert visitor.post("/login", data={"code": visitor.token}).status_code == 403
    assert remit("web", "token", "revoke", visitor.person).code == 2

    kept = dict(other.cookies)
    other.send_form("/logout")
    other.cookies.update(kept)
    assert other.get("/").status_code == 303


def test_a_form_from_elsewhere_and_a_rebound_name_do_nothing(inbox, remit):
    ask = remit.ask(mission := remit.fire([calls(sh("true")), LAND], ASK_ALL))
    visitor, path = inbox.visitor(), f"/asks/{ask['id']}"
    form = {"choice": "approve", "csrf": field(visitor.get(path), "csrf")}
    for origin in ("https://example.com", "null", "", f"http://127.0.0.1:{inbox.port + 1}"):
        assert visitor.post(path, data=form, headers={"origin": origin}).status_code == 403
        login = visitor.post("/login", data={"code": visitor.token}, headers={"origin": origin})
        assert login.status_code == 403
    for csrf in ("", "é", field(inbox.visitor().get("/"), "csrf")):
        assert visitor.post(path, data=form | {"csrf": csrf}).status_code == 403
    for name in ("example.com", "localhost.example.com", f"example.com:{inbox.port}"):
        rebound = {"host": name, "origin": f"http://{name}"}
        assert visitor.get(path, headers=rebound).status_code == 421
        assert visitor.post(path, data=form, headers=rebound).status_code == 421
    assert visitor.get(path, params=form).status_code == 200
    assert remit.ledger(mission, "resolved", "ignored") == []
    assert visitor.post(path, data=form).status_code == 303
    assert remit.wait(mission)["status"] == "landed"


def test_behind_a_tls_proxy_cookies_are_secure_whichever_host_it_passes_on(remit):
    public = "https://inbox.example.com"
    with Served(remit, "--url", public) as inbox:
        assert inbox.link.startswith(f"{public}/login?code=")
        token = inbox.token("behind a proxy")
        for host in ("inbox.example.com", f"127.0.0.1:{inbox.port}"):
            headers = {"host": host, "origin": public}
            response = inbox.stranger().post("/login", data={"code": token}, headers=headers)
            cookie, *flags = response.headers.get_list("set-cookie")[0].split("; ")
            assert cookie.startswith("__Host-remit-session=")
            assert {"Secure", "HttpOnly", "Path=/", "SameSite=lax"} <= set(flags)
            assert inbox.stranger().get("/", headers={"host": host, "cookie": cookie}).is_success
        headers = {"host": "inbox.example.com", "origin": "http://inbox.example.com"}
        assert inbox.stranger().post("/login", headers=headers).status_code == 403
        taken = remit("web", "--port", inbox.port)
        assert (taken.code, "another --host or --port" in taken.err) == (2, True)


def test_a_cookie_is_no_good_from_another_account_of_the_machine(inbox, remit):
    visitor = inbox.visitor()
    assert list(visitor.cookies) == [f"remit-session-{inbox.port}"]
    moved = "UPDATE logins SET account = '4242' WHERE person = $1 AND account = $2 RETURNING kind"
    assert len(sql(remit, moved, visitor.person, str(os.geteuid()))) == 1
    assert visitor.get("/").status_code == 303


def test_a_connection_is_its_openers_until_that_closes_it():
    user = os.geteuid() or 4242
    program = (
        "import os, socket, sys; import encodings.idna; os.setuid(int(sys.argv[1]));"
        "socket.create_connection(('127.0.0.1', int(sys.argv[2]))).recv(1)"
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        child = subprocess.Popen([sys.executable, "-c", program, str(user), str(address[1])])
        connection, peer = listener.accept()
        with connection:
            assert account_of(peer, address) == str(user)
            connection.send(b".")
            child.wait()
            assert account_of(peer, address) == ""


@pytest.mark.long
def test_with_no_terminal_it_prints_no_link_and_it_revives_a_crashed_stack(own):
    process = own.spawn("web", "--port", "0")
    try:
        url = process.stderr.readline().split()[-1]
        served = Served(own)
        served.url = url
        visitor = served.visitor()
        own.kill("postgres", "worker")
        assert visitor.get("/healthz").status_code == 503
        eventually(lambda: visitor.get("/").status_code == 200)
    finally:
        process.terminate()
    assert "remit_link" not in "".join(process.communicate())


def test_a_sandboxed_command_finds_no_way_in_even_if_it_may_reach_the_port(inbox, remit):
    fetch = f"curl -sS --noproxy '' -o /dev/null -w 'status %{{http_code}}' {inbox.url}/"
    turns = [calls(sh(fetch), sh(f"ls {remit.home}/state")), LAND]
    assert "status 000" in remit.told(remit.run(turns, ALLOW_ALL)["id"])[0]
    listed = ALLOW_ALL | {"network": {"hosts": [f"127.0.0.1:{inbox.port}"]}}
    fetched, state = remit.told(remit.run(turns, listed)["id"])[:2]
    assert "status 303" in fetched
    assert "codec.key" not in state
