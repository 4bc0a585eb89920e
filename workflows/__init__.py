"""Deterministic code: missions, chains and the gate."""
