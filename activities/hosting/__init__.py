"""Launches external agents, each confined and with a home of its own."""
