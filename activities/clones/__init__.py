"""Workspaces that a pool's worker clones, and that another can take over."""
