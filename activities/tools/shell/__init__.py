"""`local_shell`: commands, run in the sandbox."""
