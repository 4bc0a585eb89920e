"""Redaction must not keep ordinary commits from landing."""

import base64
import hashlib
import re
from pathlib import Path

import pytest

from remit.activities.redaction import REDACTED, Redactor
from tests.activities.test_redaction import TOKENS
from tests.writes.projects import git
from tests.writes.test_capture import Run

_TOP = Path(__file__).parents[2]
# A line that gives a password or a key by name, in a URL, or after a vendor's prefix.
_CREDENTIAL = re.compile(
    r"(?i)://[^/\s]*:[^/\s]+@|bearer |basic |(key|token|secret|password)\W{0,3}[=:]|sk-|AKIA|ghp_"
)


def lock_files():
    files = dict.fromkeys(("package-lock.json", "yarn.lock", "uv.lock", "Cargo.lock", "go.sum"), "")
    files |= dict.fromkeys(("requirements.txt", "ci.yml", "flake.lock", "composer.lock"), "")
    names = ("aws-sdk", "jsonwebtoken", "secretstorage", "api-key", "stripe", "github", "password")
    for n, name in enumerate((*names, "sentry-sdk", "twilio", "algolia", "datadog", "oauth") * 8):
        digest = hashlib.sha512(b"%d" % n).digest()
        sha1, sha256 = digest[:20].hex(), digest[:32].hex()
        long, short = base64.b64encode(digest).decode(), base64.b64encode(digest[:32]).decode()
        url = f"https://packages.example/{name}/-/{name}-1.0.{n}.tgz"
        lines = {
            "package-lock.json": f'"{name}":\n"resolved": "{url}",\n"integrity": "sha512-{long}"',
            "yarn.lock": f'{name}@^1:\n  resolved "{url}#{sha1}"\n  integrity sha512-{long}',
            "uv.lock": f'name = "{name}"\nsdist = {{ url = "{url}", hash = "sha256:{sha256}" }}',
            "Cargo.lock": f'name = "{name}"\nchecksum = "{sha256}"',
            "go.sum": f"example.com/{name} v1.0.{n} h1:{short}",
            "requirements.txt": f"{name}==1.{n} --hash=sha256:{sha256}",
            "ci.yml": f"- uses: {name}/action@{sha1}\n  image: {name}@sha256:{sha256}",
            "flake.lock": f'"repo": "{name}",\n"rev": "{sha1}",\n"narHash": "sha256-{short}"',
            "composer.lock": f'"name": "{name}/{name}",\n"reference": "{sha1}"',
        }
        files = {file: f"{text}{lines[file]}\n" for file, text in files.items()}
    return files


def test_lock_files_land_and_each_common_key_among_them_is_caught(tmp_path):
    run = Run(tmp_path, {"a.txt": "one\n"})
    keys = {f"key{n}": f"value = '{token}'\n" for n, token in enumerate(TOKENS)}
    for name, text in (lock_files() | keys).items():
        (run.path / name).write_text(text)
    assert set(run.capture().redacted) == set(keys)
    assert run.patch.count(REDACTED.encode()) == len(keys)


def flagged_in(text):
    pairs = zip(text.split("\n"), Redactor({}).redact(text).split("\n"), strict=True)
    return [line for line, clean in pairs if line != clean and not _CREDENTIAL.search(line)]


def test_of_remits_own_source_only_what_is_shaped_like_a_credential_is_flagged():
    folders = ("activities", "cli", "definitions", "policies", "store", "worker", "docs", "schemas")
    paths = [
        p for f in folders for kind in ("py", "md", "json") for p in (_TOP / f).rglob(f"*.{kind}")
    ]
    assert len(paths) > 100
    assert flagged_in("".join(path.read_text() for path in paths)) == []


@pytest.mark.long
def test_of_the_last_200_commits_only_what_is_shaped_like_a_credential_is_flagged():
    assert flagged_in(git(_TOP, "log", "-200", "-p", "--format=", "--full-index")) == []
