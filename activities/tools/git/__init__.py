"""`native-git`: git, run in the sandbox."""
