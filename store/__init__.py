"""Postgres: the ledger, transcripts and registries."""
