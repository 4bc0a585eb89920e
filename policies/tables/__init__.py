"""Envelopes written as `[envelopes.<name>]` tables of TOML."""
