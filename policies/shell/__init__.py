"""Reads a shell call without running it: what it names, and whether it is plain enough."""
