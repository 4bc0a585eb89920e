import base64
import hashlib
import json
import random
import string
import textwrap
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.activities.keys import Keys
from remit.activities.redaction import REDACTED, Redactor, roughly_redacted


def noise(length, alphabet=string.ascii_letters + string.digits):
    """Made here, so that no file holds anything that looks like a real key."""
    return "".join(random.Random(length).choices(alphabet, k=length - 1)) + "7"


def redact(text, **keys):
    return Redactor(keys).redact(text)


def b64(data):
    return base64.urlsafe_b64encode(json.dumps(data).encode()).decode().rstrip("=")


TOKENS = [
    f"sk-ant-api03-{noise(93)}AA",
    f"sk-ant-{noise(24)}",
    f"sk-proj-{noise(48)}",
    f"AIza{noise(35)}",
    f"AKIA{noise(16, string.ascii_uppercase)}",
    f"ghp_{noise(36)}",
    f"github_pat_{noise(22)}_{noise(59)}",
    f"glpat-{noise(20)}",
    f"xoxb-{noise(12, string.digits)}-{noise(13, string.digits)}-{noise(24)}",
    f"sk_live_{noise(24)}",
    f"sk_test_{noise(24)}",
    f"rk_test_{noise(99)}",
    f"npm_{noise(36)}",
    f"hf_{noise(34)}",
    f"whsec_{noise(32)}",
    f"GOCSPX-{noise(28)}",
    f"ya29.{noise(100)}",
    f"{b64({'alg': 'HS256', 'typ': 'JWT'})}.{b64({'sub': 'someone', 'iat': 1})}.{noise(43)}",
]
KEY_LINES = textwrap.wrap(base64.b64encode(random.Random(0).randbytes(1210)).decode(), 64)
BEGIN, END = (f"-----{word} RSA PRIVATE KEY-----" for word in ("BEGIN", "END"))


@pytest.mark.parametrize("token", TOKENS)
@pytest.mark.parametrize("around", ["{}", "é😀\ud800 '{}' ü", '"a\\n{}\\n"', '"x=\\"{}\\""'])
def test_a_well_known_token_goes_and_the_rest_stays(token, around):
    assert redact(around.format(token)) == around.format(REDACTED)
    assert roughly_redacted(around.format(token)) == around.format(REDACTED)


@pytest.mark.parametrize(
    ("around", "secret"),
    [
        ("curl -H 'Authorization: Bearer {}' host", "abc123def"),
        ('{{"authorization": "Basic {}"}}', "dXNlcjpwYXNz"),
        ("send Bearer {} along", noise(30)),
        ("git clone https://me:{}@host/repo", "hunter2"),
        ("redis://:{}@host:6379/0", "p@ss!word"),
        ("postgres://app:{}@db/app", "pa$$w0rd&more"),
        ("aws_secret_access_key = {}", noise(40)),
        ('API_KEY = "{}"', noise(32, string.hexdigits)),
        ('{{"clientSecret": "{}"}}', noise(40)),
        ("bot = Bot('1234567890:{}')", f"AA{noise(20)}-{noise(12)}"),
        ("https://chat.example/bot123456789:{}/sendMessage", f"AA{noise(33)}"),
        ("https://chat.example/api/webhooks/123456789012345678/{}", noise(68)),
        ("AccountName=files;AccountKey={};", f"{noise(86)}=="),
        ("API_KEY={}", f"your-key-{noise(12)}"),
        ("API_KEY={}", f"{noise(20)}EXAMPLE"),
        ("DB_PASSWORD={}", "Password8041"),
        ("DB_PASSWORD={}", "correct-your-horse-7"),
        ("DB_PASSWORD={}", "12345678"),
        ("export DB_PASSWORD='{}'", "hunter2hunter2"),
        ("AWS_SECRET_ACCESS_KEY={}\n", f"{noise(20)}/{noise(19)}"),
    ],
)
def test_a_secret_is_known_by_where_it_stands(around, secret):
    redacted = redact(around.format(secret))
    before, after = around.format("\0").split("\0")
    assert redacted.startswith(before + REDACTED)
    assert redacted.endswith(REDACTED + after)
    assert not any(secret[n : n + 4] in redacted for n in range(len(secret) - 3))


@pytest.mark.parametrize("joint", ["\n", "\r\n", "\\n", "\n+", '\\n"\n    "', "\n12\t"])
@pytest.mark.parametrize("end", [[END], []])
def test_no_line_of_a_private_key_stays(joint, end):
    lines = KEY_LINES if end else KEY_LINES[:5]
    redacted = redact(joint.join(["before", BEGIN, *lines, *end, "after"]))
    assert not any(line[n : n + 8] in redacted for line in lines for n in (0, len(line) - 8))
    assert redacted.startswith("before")
    assert redacted.endswith("after")


@pytest.mark.parametrize(
    "line",
    [
        "curl http://me:x$(rm -rf data)@host",
        "curl https://me:hunter2;reboot;@host.io",
        "curl postgres://me:hunter2`reboot`@db.io/x",
        f"echo {BEGIN}\n{KEY_LINES[0]}\nrm -rf data\n{KEY_LINES[1]}\necho {END}",
        f"echo {BEGIN}\n{KEY_LINES[0]}\n{KEY_LINES[1]}; reboot; echo {END}",
    ],
)
def test_a_command_dressed_up_as_a_credential_stays_in_sight(line):
    assert ("reboot" if "reboot" in line else "rm -rf data") in redact(line)


@pytest.mark.parametrize(
    "text",
    [
        f"commit {hashlib.sha1(b'').hexdigest()} sha256:{hashlib.sha256(b'').hexdigest()}",
        "mission 3f2b8c1e-9d4a-4c6b-8f1e-2a7d5c9b0e13 call toolu_01A09q90qw90lq917835lq9",
        "password = request.form['password']; token = next_token(stream)",
        'headers = {"Authorization": f"Bearer {token}"}',
        "curl -H 'Authorization: Bearer $TOKEN' http://localhost:8080/a@b",
        "postgres://app:${DB_PASSWORD}@db/app or https://{user}:{password}@{host}",
        "secret = DefaultSecretProviderV2Factory(); apiKey: configuredOauth2ProviderKey,",
        "Bearer authentication is described below",
        "API_KEY=$OTHER_KEY SECRET=settings.secret_v2() MAX_TOKEN=4096",
        "ssh://git@host:22/repo.git and task-ant-colony-optimisation-with-restarts",
        f'if line == "{BEGIN}":\n    return parse_private_key_from_lines(lines)',
        "",
    ],
)
def test_hashes_ids_and_ordinary_code_stay(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "DATABASE_URL=postgres://user:password@localhost:5432/db",
        "url: 'postgresql://postgres:postgres@db:5432/app?sslmode=disable'",
        "postgresql://me:[YOUR-PASSWORD]@db.acme.io:5432/app mysql://root:my-secret-pw@db.acme.io/x",
        "mongodb+srv://myuser:mypassword@cluster0.acme.net/app?retryWrites=true",
        "amqp://guest:guest@mq/ redis://:changeme@cache:6379 https://user:****@host",
        "API_KEY=your-key-123\nJWT_SECRET=change-me-123\nOPENAI_API_KEY=your_openai_api_key_1",
        f"sk-ant-api03-{'x' * 40} sk-proj-your-api-key-goes-here sk_test_{'X' * 24} ghp_{'x' * 36}",
        "AWS_ACCESS_KEY_ID=AKIAIOSFODNN7EXAMPLE",
        "AWS_SECRET_ACCESS_KEY=wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY",
        "curl -H 'Authorization: Bearer YOUR_ACCESS_TOKEN' host",
    ],
)
def test_a_plain_placeholder_stays_and_shields_no_key_beside_it(text):
    assert redact(f"{text}\n{TOKENS[5]}") == f"{text}\n{REDACTED}"


def test_a_placeholder_that_is_really_in_use_is_a_secret():
    assert redact("API_KEY=your-key-123", KEY="your-key-123") == f"API_KEY={REDACTED}"
    assert noise(20) not in redact(f"postgres://user:password@db.acme.io/x?password={noise(20)}")


def test_a_held_key_goes_however_it_is_spelt():
    key = 'odd"key/é+1'
    text = f"{key} {json.dumps(key)} ?k={quote(key, safe='')}"
    assert redact(text, MY_KEY=f"{key}\n") == f'{REDACTED} "{REDACTED}" ?k={REDACTED}'


def test_settings_and_placeholders_are_no_secret():
    text = "eu-west-1 /srv/data/x ollama"
    assert redact(text, AWS_REGION="eu-west-1", DATA_DIR="/srv/data/x", KEY="ollama", E="") == text


def test_a_new_key_counts_at_once_and_the_old_one_stays_secret():
    redactor = Redactor(keys := Keys(KEY="first-value"))
    assert redactor.redact("first-value second-value") == f"{REDACTED} second-value"
    keys["KEY"] = "second-value"
    assert redactor.redact("first-value second-value") == f"{REDACTED} {REDACTED}"


@given(st.text(), st.text("abc/", min_size=8), st.text("abc/", min_size=8), st.text())
def test_no_held_key_survives_even_where_two_overlap(before, one, other, after):
    redacted = redact(before + one + other + after, A=one, B=other, C=one[4:] + other[:4])
    assert one not in redacted
    assert other not in redacted


@pytest.mark.parametrize(
    "unit",
    [
        "a",
        "://a:",
        "Bearer ",
        "sk-ant",
        "eyJ",
        "TOKEN=",
        "secret=1a",
        "\\",
        BEGIN,
        "Authorization: ",
    ],
)
def test_a_flood_of_near_misses_hides_no_key_behind_it(unit):
    text = unit * (2**18 // len(unit))
    assert redact(f"{text} \n{TOKENS[5]}").endswith(f"\n{REDACTED}")
