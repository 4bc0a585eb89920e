"""Disposable worktrees: making one, reading what changed in it, and landing that."""
