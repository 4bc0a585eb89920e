"""SSH public keys, and signatures as `ssh-keygen -Y sign` makes them (PROTOCOL.sshsig).

Checking one takes no I/O, clock or randomness, so a workflow can do it.
"""

import hashlib
from base64 import b64decode, b64encode
from functools import lru_cache
from typing import Any, NamedTuple

_MAGIC = b"SSHSIG"
_BEGIN, _END = "-----BEGIN SSH SIGNATURE-----", "-----END SSH SIGNATURE-----"
_RSA_BITS = range(2048, 16385)
_ED25519_PRIME = 2**255 - 19
# For each type of key, the algorithms that it may sign with, and their hashes. SHA-1 is left out.
_ALGORITHMS: dict[str, dict[str, str]] = {
    "ssh-ed25519": {"ssh-ed25519": ""},
    "ssh-rsa": {"rsa-sha2-256": "SHA256", "rsa-sha2-512": "SHA512"},
    "ecdsa-sha2-nistp256": {"ecdsa-sha2-nistp256": "SHA256"},
    "ecdsa-sha2-nistp384": {"ecdsa-sha2-nistp384": "SHA384"},
    "ecdsa-sha2-nistp521": {"ecdsa-sha2-nistp521": "SHA512"},
    "sk-ssh-ed25519@openssh.com": {"sk-ssh-ed25519@openssh.com": ""},
    "sk-ecdsa-sha2-nistp256@openssh.com": {"sk-ecdsa-sha2-nistp256@openssh.com": "SHA256"},
}


class PublicKey(NamedTuple):
    type: str
    blob: bytes
    comment: str = ""

    @property
    def fingerprint(self) -> str:
        """As `ssh-keygen -l` prints it."""
        return f"SHA256:{b64encode(hashlib.sha256(self.blob).digest()).decode().rstrip('=')}"

    @property
    def line(self) -> str:
        return f"{self.type} {b64encode(self.blob).decode()}"


@lru_cache(maxsize=4096)
def read_key(line: str) -> PublicKey:
    """From the line in a `.pub` file. Raises `ValueError` with the fix, and never quotes it."""
    if "PRIVATE KEY" in line:
        raise ValueError("this is a private key. Replace it, and write the line of a .pub file")
    kind, encoded, comment, *_ = [*line.split(None, 2), "", "", ""]
    if len(line.strip().splitlines()) > 1:
        raise ValueError("this has several lines. Give each key its own quotes")
    if kind not in _ALGORITHMS:
        raise ValueError(
            "this is not an Ed25519, ECDSA or RSA public key. "
            'Write the line of a .pub file, like "ssh-ed25519 AAAA… name"'
        )
    try:
        key = PublicKey(kind, b64decode(encoded, validate=True), comment.strip())
        loaded = _load(key)
    except (ValueError, NotImplementedError):
        raise ValueError("this key is damaged. Copy the whole line of its .pub file") from None
    if kind == "ssh-rsa" and loaded.key_size not in _RSA_BITS:
        raise ValueError(f"an RSA key has {_RSA_BITS[0]} to {_RSA_BITS[-1]} bits. Make a new key")
    if "ed25519" in kind and _has_small_order(loaded.public_bytes_raw()):
        raise ValueError("anyone could sign for this key. Write one that ssh-keygen made")
    return key


def signer_of(signature: str, namespace: str, message: bytes) -> PublicKey:
    """The key that signed `message`. Raises `ValueError`, saying what is wrong."""
    from cryptography.exceptions import InvalidSignature

    try:
        fields = _Fields(b64decode(_unarmoured(signature), validate=True))
        header = fields.take(len(_MAGIC) + 4)
        blob, space, reserved, hash_name, signed = (fields.next() for _ in range(5))
        known = header == _MAGIC + b"\0\0\0\1" and hash_name in (b"sha256", b"sha512")
        kind = _Fields(blob).next().decode()
        if not known or reserved or fields.rest or kind not in _ALGORITHMS:
            raise ValueError
        key = read_key(PublicKey(kind, blob).line)
    except ValueError:
        raise ValueError("its signature is not one that `ssh-keygen -Y sign` makes") from None
    if space != namespace.encode():
        raise ValueError(f'its signature is not for the namespace "{namespace}"')
    digest = hashlib.new(hash_name.decode(), message).digest()
    try:
        _check(
            key, _Fields(signed), _MAGIC + b"".join(map(_field, (space, b"", hash_name, digest)))
        )
    except (InvalidSignature, KeyError, ValueError):
        raise ValueError("its signature is for something else, or was altered") from None
    return key


def _check(key: PublicKey, signed: "_Fields", data: bytes) -> None:
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec, padding, utils

    hash_name = _ALGORITHMS[key.type][signed.next().decode()]
    raw, loaded = signed.next(), _load(key)
    if key.type.startswith("sk-"):
        # A hardware key signs its application, its flags and its counter along with the data.
        application, state = _Fields(key.blob).last(), signed.take(5)
        data = hashlib.sha256(application).digest() + state + hashlib.sha256(data).digest()
    if signed.rest:
        raise ValueError
    if not hash_name:
        loaded.verify(raw, data)
    elif key.type == "ssh-rsa":
        whole = raw.rjust((loaded.key_size + 7) // 8, b"\0")
        loaded.verify(whole, data, padding.PKCS1v15(), getattr(hashes, hash_name)())
    else:
        pair = _Fields(raw)
        r, s = (int.from_bytes(pair.next(), signed=True) for _ in range(2))
        if pair.rest or min(r, s) < 1:
            raise ValueError
        loaded.verify(
            utils.encode_dss_signature(r, s), data, ec.ECDSA(getattr(hashes, hash_name)())
        )


def _has_small_order(point: bytes) -> bool:
    """Such a key, as one of all zeros is, has no secret. Orders 1, 2 and 4, then order 8."""
    y = int.from_bytes(point, "little") % 2**255
    return y * (y**2 - 1) * (121665 * y**4 - 121666 * (2 * y**2 - 1)) % _ED25519_PRIME == 0


def _load(key: PublicKey) -> Any:
    from cryptography.hazmat.primitives.serialization import load_ssh_public_key

    return load_ssh_public_key(key.line.encode())


def _unarmoured(signature: str) -> str:
    return "".join(signature.strip().removeprefix(_BEGIN).removesuffix(_END).split())


def _field(data: bytes) -> bytes:
    return len(data).to_bytes(4) + data


class _Fields:
    """SSH's wire format: each field follows its length."""

    def __init__(self, data: bytes) -> None:
        self.rest = data

    def take(self, size: int) -> bytes:
        if size > len(self.rest):
            raise ValueError
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken

    def next(self) -> bytes:
        return self.take(int.from_bytes(self.take(4)))

    def last(self) -> bytes:
        field = self.next()
        while self.rest:
            field = self.next()
        return field
