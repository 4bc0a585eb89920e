"""The inbox in headless Chromium. With SCREENSHOTS=DIR, each page that is checked is saved."""

import asyncio
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.cli.web.served import store_review
from tests.harness import ASK_ALL, LAND, LOOP, PATIENCE_S, call, calls, sh

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "color_scheme": "dark"}
DESKTOP = {"viewport": {"width": 1280, "height": 800}, "color_scheme": "light"}
MARKUP = "\"'></textarea></title><script>alert(1)</script><img src=x onerror=alert(1)>{{7*7}}"
HOSTILE = f"{MARKUP}\u202egpj.exe\x1b[2K\r\u200b שלום e{chr(0x301) * 30} {'W' * 90}"
FLAGS = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
)

# Every character has a box inside the screen, and no element clips or scrolls its content.
UNSEEN = """() => {
  const faults = [], width = document.documentElement.clientWidth, range = document.createRange();
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const text = walker.currentNode.data;
    range.selectNodeContents(walker.currentNode);
    if (/[\\u202e\\u200b\\x1b\\r]/.test(text)) faults.push(`raw: ${text}`);
    for (const box of range.getClientRects())
      if (text.trim() && (box.left < 0 || box.right > width)) faults.push(`outside: ${text}`);
  }
  for (const element of document.querySelectorAll("main *:not(input, textarea)"))
    if (getComputedStyle(element).overflow !== "visible") faults.push(`clips: ${element.tagName}`);
  if (document.documentElement.scrollWidth > width) faults.push("the page scrolls sideways");
  return faults;
}"""
LEFTS = """(line) => {
  const walker = document.createTreeWalker(line, NodeFilter.SHOW_TEXT), lefts = [];
  while (walker.nextNode())
    for (let n = 0; n < walker.currentNode.length; n++) {
      const range = document.createRange();
      range.setStart(walker.currentNode, n), range.setEnd(walker.currentNode, n + 1);
      lefts.push(range.getBoundingClientRect().left);
    }
  return lefts;
}"""


class Apart:
    """A terminal whose commands run their own event loop. Playwright leaves its set as running."""

    def __init__(self, terminal):
        self._terminal = terminal

    def __getattr__(self, name):
        def call_apart(*args, **options):
            paused = asyncio._get_running_loop()
            asyncio._set_running_loop(None)
            try:
                return getattr(self._terminal, name)(*args, **options)
            finally:
                asyncio._set_running_loop(paused)

        return call_apart


@pytest.fixture
def remit(remit):
    return Apart(remit)


@pytest.fixture
def browser():
    if not (chromium := shutil.which(os.environ.get("CHROMIUM", "chromium"))):
        pytest.fail(
            "The inbox's tests need Chromium. Install it (apt-get install chromium), name it in "
            "CHROMIUM, or leave them out: "
            "PYTEST_ADDOPTS='--ignore tests/cli/web/test_browser.py' make test",
            pytrace=False,
        )
    expect.set_options(timeout=PATIENCE_S * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def neighbour(inbox):
    """Another site on this machine. It serves what a test gives it."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("content-type", "text/html")
            self.end_headers()
            self.wfile.write(server.page.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, ThreadPoolExecutor(1) as thread:
        thread.submit(server.serve_forever, 0.01)
        yield server
        server.shutdown()


def open_page(browser, **device):
    page = browser.new_context(**device).new_page()
    page.set_default_timeout(PATIENCE_S * 1000)
    return page


def sign_in(page, remit, inbox, person, path="/"):
    page.goto(inbox.url + path)
    page.get_by_label("Your token").fill(remit.ok("web", "token", "add", person).out)
    page.get_by_role("button", name="Sign in").click()
    expect(page).to_have_url(inbox.url + path)


def check(page, name):
    page.wait_for_load_state()
    if folder := os.environ.get("SCREENSHOTS"):
        path = Path(folder, f"{name}-{page.viewport_size['width']}.png")
        page.screenshot(path=path, full_page=True)
    assert page.evaluate(UNSEEN) == []
    assert page.locator("body :is(script, img, iframe)").count() == 0
    assert MARKUP in page.locator("main").inner_text()


@pytest.mark.parametrize("device", [PHONE, DESKTOP], ids=["phone", "desktop"])
def test_hostile_text_in_every_field_stays_text_and_all_of_it_shows(browser, inbox, remit, device):
    command = f"echo one{' ' * 200}&& echo two\n\n\necho אבג 12 דהו\ncat <<'END'\n{HOSTILE}\nEND"
    plan = {"content": HOSTILE, "status": "in_progress", "priority": "high"}
    turns = [
        calls(
            call("mission_plan", entries=[plan], explanation=HOSTILE),
            call("mission_report", kind="finding", summary=HOSTILE, detail=HOSTILE, refs=[HOSTILE]),
            text=HOSTILE,
        ),
        calls(sh(command)),
        calls(call("write_file", path="<b>\u202e.txt", content=f"{HOSTILE}\nmore\n")),
        calls(call("mission_ask_attention", summary=HOSTILE, detail=HOSTILE)),
        calls(call("mission_finish", status="landed", reason=HOSTILE)),
    ]
    envelope = remit.write("hitl-policy-<i>\u202e&.json", ASK_ALL)
    workspace = envelope.with_name("<u onclick=alert(1)>\u202e")
    workspace.mkdir()
    options = remit.options(LOOP, turns, envelope)
    fired = remit.ok("mission", "fire", *options, HOSTILE, "--workspace", workspace)
    ask = remit.ask(mission := fired.out.strip())
    page, alarms = open_page(browser, **device), []
    page.on("dialog", lambda dialog: (alarms.append(dialog.message), dialog.dismiss()))
    page.on("pageerror", lambda error: alarms.append(error))
    page.on("console", lambda said: said.type == "error" and alarms.append(said.text))
    person = f"{MARKUP} {mission}"

    sign_in(page, remit, inbox, person, f"/asks/{ask['id']}")
    check(page, "command")
    lines = page.locator(".lines > div > span")
    assert lines.all_text_contents()[-7:-2] == command.split("\n")[:5]
    lefts = lines.nth(-4).evaluate(LEFTS)
    assert lefts == sorted(set(lefts))
    assert page.get_by_role("button", name="Deny").bounding_box()["height"] >= 44
    page.get_by_label("A reason").fill(HOSTILE)
    page.get_by_role("button", name="Deny").click()
    expect(page.get_by_role("status")).to_contain_text(f"Denied by {person}")
    check(page, "denied")

    page.goto(f"{inbox.url}/asks/{remit.ask(mission)['id']}")
    check(page, "diff")
    page.get_by_role("button", name="Approve once").click()
    expect(page.get_by_role("status")).to_contain_text("Approved by")

    question = remit.ask(mission)
    page.get_by_role("link", name="Back to the inbox").click()
    expect(page).to_have_url(f"{inbox.url}/")
    check(page, "inbox")
    page.locator(f"a[href='/asks/{question['id']}']").click()
    page.get_by_label("Your answer").fill(HOSTILE)
    check(page, "question")
    page.get_by_role("button", name="Send the answer").click()
    expect(page.get_by_role("status")).to_contain_text("Answered by")

    assert [answer["by"] for answer in remit.wait(mission)["answers"]] == [person] * 3
    patch = f"@@ -1 +1 @@\n-old\n+{HOSTILE}\n".encode()
    store_review(remit, mission, patch, HOSTILE, task=HOSTILE, agent=HOSTILE, flagged=[HOSTILE])
    for name, path in {
        "mission": f"/missions/{mission}",
        "reports": f"/missions/{mission}/reports",
        "missions": "/missions",
        "review": f"/reviews/{mission}",
    }.items():
        page.goto(inbox.url + path)
        check(page, name)
    assert alarms == []


def test_open_pages_follow_the_mission_and_say_when_they_cannot(browser, inbox, remit):
    turns = [calls(sh("true")), calls(sh("echo later"), text="Now for the second."), LAND]
    ask = remit.ask(mission := remit.fire(turns, ASK_ALL))
    page = open_page(browser, **PHONE)
    sign_in(page, remit, inbox, mission, f"/asks/{ask['id']}")
    timeline = page.context.new_page()
    timeline.goto(f"{inbox.url}/missions/{mission}")

    remit.respond(ask, "--approve", "--by", "someone else")
    expect(page.get_by_role("status")).to_contain_text("Approved by someone else")
    expect(page.get_by_role("button", name="Approve once")).to_be_hidden()
    expect(timeline.locator("#timeline")).to_contain_text("Now for the second.")

    remit.ok("web", "token", "revoke", mission)
    expect(timeline.get_by_text("no longer being updated")).to_be_visible()
    remit.ok("mission", "stop", mission)


def test_without_scripts_a_link_from_another_site_leads_through_login_to_a_verdict(
    browser, inbox, remit, neighbour
):
    ask = remit.ask(mission := remit.fire([calls(sh("true")), LAND], ASK_ALL))
    page, wanted = open_page(browser, **PHONE, java_script_enabled=False), f"/asks/{ask['id']}"
    neighbour.page = (
        f'<a href="{inbox.url}{wanted}">open</a><iframe src="{inbox.url}{wanted}"></iframe>'
        f'<form method="post" action="{inbox.url}{wanted}">'
        '<button name="choice" value="approve">forged</button></form>'
    )

    def arrive():
        page.goto(f"http://localhost:{neighbour.server_port}")
        page.get_by_role("link", name="open").click()

    arrive()
    expect(page.get_by_role("heading")).to_have_text("Sign in")
    page.goto(remit.ok("web", "link", "--port", inbox.port).out.strip())
    page.get_by_role("button", name="Sign in").click()
    expect(page).to_have_url(inbox.url + wanted)
    history = page.context.new_cdp_session(page).send("Page.getNavigationHistory")["entries"]
    assert not [entry for entry in history if "code=" in entry["url"]]

    # The same site as far as cookies go, so the session is sent along.
    page.goto(f"http://127.0.0.1:{neighbour.server_port}")
    assert not page.frames[1].url.startswith(inbox.url)
    page.get_by_role("button", name="forged").click()
    expect(page.locator("body")).to_contain_text("nothing was done")

    arrive()
    page.get_by_role("button", name="Approve once").click()
    assert remit.wait(mission)["status"] == "landed"
