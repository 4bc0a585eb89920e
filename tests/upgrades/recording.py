"""A recording on disk: a directory of histories, a dump, the stack's files and an index."""

import json
import lzma
from pathlib import Path

RECORDINGS = Path(__file__).with_name("recordings")
HISTORIES, DUMP, FILES, INDEX = "histories.json.xz", "store.sql.xz", "files.tar.xz", "index.json"


def recordings():
    return sorted(path for path in RECORDINGS.iterdir() if path.is_dir())


def unpacked(recording, name):
    return lzma.decompress(Path(recording, name).read_bytes())


def histories(recording):
    """By name, each with its workflow's `id` and its `events`. The payloads are not sealed."""
    return json.loads(unpacked(recording, HISTORIES))


def index(recording):
    """The mission of each of its `scenes`, and what each of all its `missions` then had."""
    return json.loads(Path(recording, INDEX).read_text())
