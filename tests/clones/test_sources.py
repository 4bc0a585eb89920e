import asyncio
import http.server
import os
import random
import shutil
import subprocess
import sys
import threading
import uuid
from contextlib import contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.activities.clones import sources
from remit.activities.clones.checkout import Checkout
from remit.activities.clones.sources import Gone, source_of
from remit.activities.limits import Limits, Unserved
from remit.activities.sandbox.network import Guard
from remit.activities.worktrees.git import GitError
from remit.definitions.repos import Repo, check_ref, lies_under, remote_of
from remit.policies.problems import Invalid
from tests.harness import eventually, processes_with
from tests.writes.projects import commit, git, project, put

GIT = shutil.which("git")


@pytest.fixture(autouse=True)
def _own_home(tmp_path, monkeypatch):
    for name in [name for name in os.environ if "proxy" in name.lower() or name[:4] == "GIT_"]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))


def source(url, ref="HEAD", limits=None, guard=None):
    return asyncio.run(source_of(Repo(url=str(url), ref=ref), GIT, limits, guard or Guard()))


def resolve(*args, **options):
    return asyncio.run(source(*args, **options).resolve())


@contextmanager
def listener():
    """Wants a password, and then redirects. Yields its port and what it was sent."""
    heard = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append((self.path, self.headers["Authorization"]))
            self.send_response(302 if self.headers["Authorization"] else 401)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            self.send_header("Location", "/elsewhere/info/refs?service=git-upload-pack")
            self.end_headers()

    with serving(Handler) as port:
        yield port, heard


@contextmanager
def serving(handler):
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("url", "scheme", "host"),
    [
        ("https://example.com:8443/team/app.git", "https", "example.com"),
        ("https://example.com/My%20Team/_git/café", "https", "example.com"),
        ("ssh://git@[::1]:22/~me/app", "ssh", "[::1]"),
        ("git@example.com:team/app.git", "ssh", "example.com"),
        ("file:///srv/my%20app", "file", ""),
    ],
)
def test_the_usual_urls_are_read(url, scheme, host):
    assert (remote_of(url).scheme, remote_of(url).host) == (scheme, host)


@pytest.mark.parametrize(
    "url",
    [
        *("https://s3cret@example.com/a", "ssh://me:s3cret@example.com/a", "me:s3cret@host:a"),
        *("https://example.com/a?token=s3cret", "HTTPS://s3cret@example.com/a", "ext::true"),
        *("fd::3", "-oProxyCommand=true:a", "ssh://-oProxyCommand=true/a", "host:-a", "ftp://h/a"),
        *("https://example.com/team/../a", "https://example.com/team/%2e%2e/a", "a\nb", "app"),
        *("https://example.com\\@other/a", "file://host/a", "file:///a%00"),
    ],
)
def test_any_other_url_is_refused_and_not_repeated(url):
    with pytest.raises(Invalid) as refused:
        remote_of(url)
    assert "s3cret" not in str(refused.value)


@given(st.text("ab/.-+@{:^*~ lock", max_size=8))
def test_a_ref_that_passes_is_one_to_git_and_no_option_or_refspec(ref):
    try:
        check_ref(ref)
    except Invalid:
        return
    assert ref[0] not in "-+"
    git("/", "check-ref-format", "--allow-onelevel", ref)


def test_a_prefix_covers_whole_names():
    assert lies_under("https://h/team/app.git", "https://h/team")
    assert lies_under("https://h/team/app.git", "https://h/team/app")
    assert lies_under("git@h:team/app", "git@h:")
    assert not lies_under("https://h/team-two/app", "https://h/team")
    assert not lies_under("https://h.other/app", "https://h")


@pytest.mark.parametrize("hashes", ["sha1", "sha256"])
def test_a_ref_is_one_commit_wherever_it_moves_until_that_is_gone(tmp_path, hashes):
    app = tmp_path / "app"
    first = project(app, None, f"--object-format={hashes}")
    git(app, "tag", "-am", "A tag", "v1")
    second = commit(app, {"a.txt": "two\n"})
    assert [resolve(app, ref) for ref in ("v1", "main", "HEAD")] == [first, second, second]
    git(app, "branch", "v1")
    with pytest.raises(Gone, match="both a tag and a branch"):
        resolve(app, "v1")

    git(app, "branch", "-D", "v1")
    git(app, "commit", "-q", "--amend", "-m", "Rewritten")
    asyncio.run(source(app, "main").fetch(second, tmp_path / "early"))
    git(app, "reflog", "expire", "--expire=now", "--all")
    git(app, "gc", "-q", "--prune=now")
    with pytest.raises(Gone, match=f'no commit {second}, which "main" named'):
        asyncio.run(source(app, "main").fetch(second, tmp_path / "late"))


def test_a_repository_is_cloned_over_http(tmp_path):
    first = project(tmp_path / "app", {"a.txt": "one\n"})

    class Backend(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            path, _, query = self.path.partition("?")
            env = {"PATH_INFO": path, "QUERY_STRING": query, "REQUEST_METHOD": self.command}
            env |= {"GIT_PROJECT_ROOT": str(tmp_path), "GIT_HTTP_EXPORT_ALL": "1"}
            env |= {"CONTENT_TYPE": self.headers.get("Content-Type", "")}
            env |= {"GIT_PROTOCOL": self.headers["Git-Protocol"]}
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            said = subprocess.check_output([GIT, "http-backend"], input=body, env=env)
            self.wfile.write(b"HTTP/1.0 200 OK\r\n" + said)

        def do_POST(self):
            self.do_GET()

    with serving(Backend) as port:
        url = f"http://127.0.0.1:{port}/app"
        limits = Limits("w", (), "", repos=(url,))
        assert resolve(url, "main", limits) == first
        asyncio.run(source(url, "main", limits).fetch(first, tmp_path / "source"))
    Checkout(GIT, tmp_path / "clone", first).create(tmp_path / "source", [])
    assert (tmp_path / "clone/a.txt").read_text() == "one\n"


def test_no_helper_of_git_outlives_a_process_that_is_killed(tmp_path):
    word = uuid.uuid4().hex
    put(tmp_path, {".gitconfig": f'[core]\nsshCommand = "sleep 600; : {word}"\n'})
    script = "from tests.clones.test_sources import resolve; resolve('ssh://forge.invalid/app')"
    with subprocess.Popen([sys.executable, "-c", script]) as process:
        eventually(lambda: processes_with(word))
        process.kill()
    eventually(lambda: not processes_with(word))


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a": random.Random(0).randbytes(200_000).hex()}, "its last commits are over"),
        ({"a": "x" * 40_000, "b": "x" * 40_000}, "its files are over"),
        ({f"d/{n}": "" for n in range(10)}, "or 10 paths"),
    ],
)
def test_a_repository_past_the_limits_is_refused(tmp_path, monkeypatch, files, cause):
    monkeypatch.setattr(sources, "MAX_BYTES", 1 << 16)
    monkeypatch.setattr(sources, "MAX_PATHS", 10)
    first = project(tmp_path / "app", files)
    with pytest.raises(Gone, match=cause):
        asyncio.run(source(tmp_path / "app").fetch(first, tmp_path / "source"))
    assert all(path.stat().st_size <= 1 << 16 for path in (tmp_path / "source").rglob("*"))


def test_no_hook_filter_or_submodule_command_runs(tmp_path):
    app, run = tmp_path / "app", f"touch {tmp_path}/ran"
    modules = f'[submodule "m"]\npath = m\nurl = ext::{run}\n'
    first = project(app, {".gitattributes": "* filter=f\n", ".gitmodules": modules})
    git(app, "update-index", "--add", "--cacheinfo", f"160000,{first},m")
    git(app, "commit", "-qm", "A submodule")
    git(app, "config", "uploadpack.packObjectsHook", run)
    for hook in ("post-checkout", "reference-transaction", "post-index-change"):
        put(tmp_path, {f"hooks/{hook}": f"#!/bin/sh\n{run}\n"})
        (tmp_path / "hooks" / hook).chmod(0o755)
    settings = f'[filter "f"]\nsmudge = {run}\nclean = {run}\n[submodule]\nrecurse = true\n'
    put(tmp_path, {".gitconfig": f"{settings}[core]\nhooksPath = {tmp_path}/hooks\n"})

    asyncio.run(source(app).fetch(head := resolve(app), tmp_path / "source"))
    checkout = Checkout(GIT, tmp_path / "clone", head)
    checkout.create(tmp_path / "source", [])
    assert checkout.patch() == b""
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("way", ["link", "pointer", "alternates"])
def test_a_local_repository_cannot_lead_outside_the_roots(tmp_path, way):
    (root := tmp_path / "root").mkdir()
    project(outside := tmp_path / "outside")
    if way == "link":
        (root / "app").symlink_to(outside)
    elif way == "pointer":
        put(root, {"app/.git": f"gitdir: {outside}/.git\n"})
    else:
        git(root, "clone", "-q", "--shared", outside, "app")
    with pytest.raises(Unserved, match="outside the worker's roots"):
        source(root / "app", limits=Limits("w", (str(root),), ""))


def test_credentials_go_only_under_a_listed_prefix_and_no_redirect_is_followed(tmp_path):
    helper = "!f() { echo username=me; echo password=s3cret; }; f"
    put(tmp_path, {".gitconfig": f'[credential]\nhelper = "{helper}"\n'})
    with listener() as (port, heard):
        limits = Limits("w", (), "", repos=(f"http://127.0.0.1:{port}/team",))
        for scheme in ("http", "https", "git", "ssh"):
            with pytest.raises(Unserved, match="--repos"):
                resolve(f"{scheme}://127.0.0.1:{port}/other/app", limits=limits)
        assert heard == []
        with pytest.raises(GitError, match="No redirect is followed") as failed:
            resolve(f"http://127.0.0.1:{port}/team/app", limits=limits)
    assert "s3cret" not in str(failed.value)
    assert [(path[:9], bool(login)) for path, login in heard] == [
        ("/team/app", False),
        ("/team/app", True),
    ]


def test_an_unlisted_host_is_reached_only_at_its_checked_address_and_without_settings(tmp_path):
    class Lenient(Guard):
        async def addresses(self, host, port, hosts):
            return ["127.0.0.1"]

    async def private(host, port):
        return ["127.0.0.1"]

    put(tmp_path, {".gitconfig": '[url "/nowhere/"]\ninsteadOf = https://\n'})
    limits = Limits("w", (), "")
    with listener() as (port, _):
        url = f"https://forge.localhost:{port}/app"
        with pytest.raises(Unserved, match="public https hosts"):
            source(url, limits=limits, guard=Guard(resolve=private))
        pinned = source(url, limits=limits, guard=Lenient())
        assert pinned.settings == [f"http.curloptResolve=forge.localhost:{port}:127.0.0.1"]
        # The listener speaks no TLS, so this shows that it was reached.
        with pytest.raises(GitError, match=r"(?i)tls|ssl"):
            asyncio.run(pinned.resolve())
