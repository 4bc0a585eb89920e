"""The headless drivers: a vendor's CLI, run once in a write run's worktree."""
