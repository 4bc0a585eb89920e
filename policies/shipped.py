"""The six envelopes that come with remit."""

from functools import cache
from pathlib import Path

from remit.policies.tables.layers import Layers, tables_in
from remit.policies.toml import read_toml

SHIPPED_FILE = Path(__file__).with_name("shipped.toml")


@cache
def shipped_envelopes() -> Layers:
    """A `Mapping[str, Envelope]`. Its `with_file` adds the envelopes of an `agents.toml`."""
    return Layers(tables_in(read_toml(SHIPPED_FILE)))
