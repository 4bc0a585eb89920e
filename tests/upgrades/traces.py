"""Finds this machine's paths and names in a recording, however they are wrapped."""

import base64
import getpass
import io
import lzma
import re
import socket
import sys
import tarfile
import zlib
from contextlib import suppress
from pathlib import Path

from tests.chaos.enclosure import CHECKOUT


def own_words():
    paths = {CHECKOUT, Path.home(), Path(sys.prefix), Path(sys.base_prefix)} - {
        Path("/usr"),
        Path("/"),
    }
    return [*(f"{path}/" for path in paths), f"@{socket.gethostname()}", f"{getpass.getuser()}@"]


def traces(recording, words):
    layers = [
        (path.name, text) for path in recording.iterdir() for text in _layers(path.read_bytes())
    ]
    return sorted(
        {f"{name}: {word}" for name, text in layers for word in words if word.encode() in text}
    )


def _layers(content):
    if content.startswith(b"\xfd7zXZ"):
        content = lzma.decompress(content)
    yield content
    if content[257:262] == b"ustar":
        with tarfile.open(fileobj=io.BytesIO(content)) as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                yield from _layers(archive.extractfile(member).read())
        return
    # Git deflates a loose object, and each object of a pack.
    for start in re.finditer(rb"\x78[\x01\x5e\x9c\xda]", content):
        with suppress(zlib.error):
            yield zlib.decompressobj().decompress(memoryview(content)[start.start() :])
    for digits in re.findall(rb"\\\\x((?:[0-9a-f]{2})+)", content):
        yield from _layers(bytes.fromhex(digits.decode()))
    for letters in re.findall(rb'"data": "([A-Za-z0-9+/=]+)"', content):
        yield from _layers(base64.b64decode(letters))
