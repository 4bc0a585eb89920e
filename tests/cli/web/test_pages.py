import re

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)

from remit.store.ledger import Entry
from tests.cli.web.served import store_review
from tests.harness import ASK_ALL, LAND, call, calls, sh


def test_answers_carry_the_persons_name_and_a_loser_is_told_who_won(inbox, remit):
    question = call("mission_ask_attention", summary="Which branch?", detail="Two fit.")
    mission = remit.fire([calls(sh("touch one")), calls(question), LAND], ASK_ALL)
    first, second = inbox.visitor(), inbox.visitor()

    path = f"/asks/{remit.ask(mission)['id']}"
    assert f'href="{path}"' in first.get("/").text
    assert first.send_form(path[:12], choice="approve").status_code == 404
    for _tap in range(2):
        assert first.send_form(path, choice="deny", text="not\r\ntonight").status_code == 303
    lost = second.send_form(path, choice="approve")
    assert lost.status_code == 409
    assert f"already denied by {first.person}" in lost.text
    assert 'value="approve"' not in lost.text

    path = f"/asks/{remit.ask(mission)['id']}"
    for misfit in ({"choice": "approve"}, {"choice": "answer", "text": " "}, {}):
        assert second.send_form(path, **misfit).status_code == 422
    too_long = second.send_form(path, choice="answer", text="é" * 40_000)
    assert (too_long.status_code, "é" * 40_000 in too_long.text) == (422, True)
    assert second.send_form(path, choice="answer", text="größer").status_code == 303
    answers = [(a["by"], a["outcome"], a["text"]) for a in remit.wait(mission)["answers"]]
    assert answers == [
        (first.person, "denied", "not\ntonight"),
        (second.person, "answered", "größer"),
    ]
    assert not (remit.cwd / "one").exists()


def test_where_a_rule_names_approvers_the_page_gives_the_command_that_counts(inbox, remit):
    key = Ed25519PrivateKey.generate()
    public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
    private = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()).decode()
    visitor = inbox.visitor()
    policy = {
        "approvers": {"<ops>": [{"name": visitor.person, "keys": [public]}]},
        "rules": [{"tools": "local_shell", "action": "approve", "approvers": "<ops>"}],
    }
    ask = remit.ask(mission := remit.fire([calls(sh("true")), LAND], policy))
    page = visitor.get(path := f"/asks/{ask['id']}").text
    assert "1 of &lt;ops&gt;" in page
    assert 'name="choice"' not in page
    for choice in ("approve", "deny"):
        assert visitor.send_form(path, choice=choice).status_code == 409
    assert remit.ask(mission)["id"] == ask["id"]

    command = re.search(">remit (approvals respond [^<]*)<", page)[1]
    (file := remit.write("key", private)).chmod(0o600)
    remit.ok(*command.split(), "--key", file)
    assert remit.wait(mission)["status"] == "landed"
    assert "(signed)" in visitor.get(path).text


def test_a_long_diff_is_paged_whole_and_approved_from_its_last_page(inbox, remit):
    content = "".join(f"row {n}\n" for n in range(2500))
    write = call("write_file", path="big.txt", content=content)
    ask = remit.ask(mission := remit.fire([calls(write), LAND], ASK_ALL))
    visitor, path = inbox.visitor(), f"/asks/{ask['id']}"
    pages = [visitor.get(path, params={"page": n}).text for n in (1, 2, 3)]
    assert ask["partial"]
    assert re.findall(r">\+(row \d+)<", re.sub("</?i>", "", "".join(pages))) == content.splitlines()
    assert ['value="approve"' in page for page in pages] == [False, False, True]
    assert all('value="deny"' in page for page in pages)
    assert visitor.send_form(path, choice="remember").status_code == 303
    assert remit.wait(mission)["answers"][0]["scope"]
    assert (remit.cwd / "big.txt").read_text() == content


def test_a_long_ledger_is_paged_with_each_entry_once(inbox, remit):
    mission = remit.run([LAND])["id"]
    said = [f"said {n}." for n in range(250)]
    texts = [*said, "x" * 300_000 + "its-end"]
    entries = [Entry(key=f"p{n}", kind="print", data={"text": t}) for n, t in enumerate(texts)]
    remit.use(lambda client: client.ledger.append(mission, entries))
    visitor, query, pages = inbox.visitor(), [""], []
    while query:
        pages.append(visitor.get(f"/missions/{mission}{query[0]}").text)
        query = re.findall(r'href="(\?until=\d+)#timeline">Older', pages[-1])
    assert re.findall(r"said \d+\.", "".join(pages)) == said[::-1]
    assert max(map(len, pages)) < 50_000
    whole = re.search(r'href="([^"]*/entry\?seq=\d+)"', pages[0])[1]
    assert "its-end" in visitor.get(f"{whole}&page=4").text


def test_a_review_is_shown_with_its_command_and_cannot_be_landed(inbox, remit):
    mission = remit.run([LAND])["id"]
    store_review(
        remit, mission, b"@@ -1 +1 @@\n-old\n+new \xff\n", "Makefile", flagged=["Makefile"]
    )
    visitor, path = inbox.visitor(), f"/reviews/{mission}"
    assert f'href="{path}"' in visitor.get("/").text
    page = visitor.get(path).text
    assert f"remit write apply {mission} --allow-flagged" in page
    assert "+new <mark>" in page
    assert re.findall('<form[^>]* action="([^"]*)"', page) == ["/logout"]
    assert visitor.send_form(path, choice="approve").status_code == 405
    remit.ok("write", "discard", mission)
    assert "remit write apply" not in visitor.get(path).text


def test_an_ask_that_expired_or_lost_its_mission_says_so_and_has_no_buttons(inbox, remit):
    ask = remit.ask(mission := remit.fire([calls(sh("true")), LAND], ASK_ALL))
    remit.ok("mission", "stop", mission)
    brief = {"rules": [{"tools": "local_shell", "action": "approve", "timeout_s": 1}]}
    expired = remit.run([calls(sh("true")), LAND], brief)["answers"][0]["ask"]
    visitor = inbox.visitor()
    for gone, word in ((ask["id"], "Withdrawn"), (expired, "Expired")):
        page = visitor.get(f"/asks/{gone}").text
        assert word in page
        assert 'name="choice"' not in page
        assert visitor.send_form(f"/asks/{gone}", choice="approve").status_code == 409


def test_odd_addresses_get_a_page_and_no_traceback(inbox):
    visitor = inbox.visitor()
    for kind in ("asks", "missions", "reviews"):
        for odd in ("zz", "%00", "%ff%fe", "a" * 5000):
            assert visitor.get(f"/{kind}/{odd}").status_code == 404
    for query in ("page=0", "page=-1", "page=" + "9" * 99, "page=999", "status=%3Cb%3E"):
        assert visitor.get(f"/?{query}").is_success
        assert visitor.get(f"/missions?{query}").is_success
    assert visitor.post("/login", content=b"\xff" * 1000).status_code == 403
