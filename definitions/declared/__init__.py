"""Agents declared in Markdown, and their compilation to a chain and an envelope."""
