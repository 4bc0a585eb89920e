import hashlib
from base64 import b64decode, b64encode

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st

from remit.policies.sshsig import read_key, signer_of
from tests.approving import Key, ssh

KINDS = [("ed25519", 256), ("ecdsa", 256), ("ecdsa", 384), ("ecdsa", 521), ("rsa", 2048)]


@pytest.fixture(scope="module", params=KINDS, ids=str)
def signing(request, tmp_path_factory):
    kind, bits = request.param
    key = Key.make(tmp_path_factory.mktemp("keys"), "one two", "-t", kind, "-b", bits)
    return key, key.sign("said", "ours")


def fields(*parts):
    return b"".join(len(part).to_bytes(4) + part for part in parts)


def body_of(signature):
    return b64decode("".join(signature.splitlines()[1:-1]))


def test_what_ssh_keygen_signs_verifies_for_that_message_and_namespace_only(signing):
    key, signature = signing
    printed = ssh("ssh-keygen", "-l", "-f", key.path).split()[1]
    for same in (
        signature,
        signature.replace("\n", "\r\n"),
        b64encode(body_of(signature)).decode(),
    ):
        assert signer_of(same, "ours", b"said").fingerprint == printed
    assert signer_of(key.sign("said", "ours", "-O", "hashalg=sha256"), "ours", b"said")
    assert read_key(f" {key.line.strip()}\r\n").comment == "one two"
    with pytest.raises(ValueError, match="for something else"):
        signer_of(signature, "ours", b"said ")
    with pytest.raises(ValueError, match="namespace"):
        signer_of(key.sign("said", "git"), "ours", b"said")


def test_a_signature_with_any_byte_changed_or_cut_is_refused(signing):
    body = body_of(signing[1])
    for at in range(len(body)):
        for damaged in (body[:at], body[:at] + bytes([body[at] ^ 1]) + body[at + 1 :]):
            with pytest.raises(ValueError, match="its signature"):
                signer_of(b64encode(damaged).decode(), "ours", b"said")


@given(st.text() | st.binary().map(lambda data: b64encode(b"SSHSIG\0\0\0\1" + data).decode()))
def test_nonsense_is_refused_in_words(text):
    with pytest.raises(ValueError, match="its signature"):
        signer_of(text, "ours", b"")


def test_a_signature_cannot_carry_its_key_in_the_name_of_its_type(signing):
    key, signature = signing
    body, line = body_of(signature), " ".join(key.line.split()[:2])
    after_key = body[10 + len(fields(b64decode(line.split()[1]))) :]
    smuggled = body[:10] + fields(fields(line.encode())) + after_key
    with pytest.raises(ValueError, match="not one that"):
        signer_of(b64encode(smuggled).decode(), "ours", b"said")


@pytest.mark.parametrize(
    "point",
    [
        "00" * 32,
        "01" + "00" * 31,
        "ec" + "ff" * 30 + "7f",
        "ee" + "ff" * 31,
        "26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05",
        "c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac03fa",
    ],
)
def test_a_key_that_anyone_can_sign_for_is_refused(point):
    for kind, *more in (("ssh-ed25519",), ("sk-ssh-ed25519@openssh.com", b"ssh:")):
        blob = fields(kind.encode(), bytes.fromhex(point), *more)
        with pytest.raises(ValueError, match="anyone could sign"):
            read_key(f"{kind} {b64encode(blob).decode()}")


def test_a_hardware_keys_signature_verifies_here_as_it_does_in_ssh_keygen(tmp_path):
    token, kind, state = Ed25519PrivateKey.generate(), b"sk-ssh-ed25519@openssh.com", b"\1\0\0\0\7"
    blob = fields(kind, token.public_key().public_bytes_raw(), b"ssh:")
    data = b"SSHSIG" + fields(b"ours", b"", b"sha512", hashlib.sha512(b"said").digest())
    raw = token.sign(hashlib.sha256(b"ssh:").digest() + state + hashlib.sha256(data).digest())
    body = b"SSHSIG\0\0\0\1" + fields(blob, b"ours", b"", b"sha512", fields(kind, raw) + state)
    signature = (
        f"-----BEGIN SSH SIGNATURE-----\n{b64encode(body).decode()}\n-----END SSH SIGNATURE-----\n"
    )
    (file := tmp_path / "sig").write_text(signature)
    theirs = ssh("ssh-keygen", "-Y", "check-novalidate", "-n", "ours", "-s", file, stdin=b"said")
    assert signer_of(signature, "ours", b"said").fingerprint in theirs
    with pytest.raises(ValueError, match="something else"):
        signer_of(signature, "ours", b"other")


def test_a_key_that_will_not_do_is_refused_without_being_repeated(tmp_path):
    weak, good = Key.make(tmp_path, "weak", "-t", "rsa", "-b", 1024), Key.make(tmp_path, "good")
    for line, why in [
        (weak.line, "2048"),
        (good.path.read_text(), "private key"),
        (good.line[:40], "damaged"),
        (good.line.replace("ssh-ed25519", "ssh-rsa"), "damaged"),
        (good.line + good.line, "several lines"),
        (good.line.split()[1], "not an Ed25519"),
    ]:
        with pytest.raises(ValueError, match=why) as refused:
            read_key(line)
        assert "AAAAC3" not in str(refused.value)
