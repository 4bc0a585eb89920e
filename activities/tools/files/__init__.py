"""`local_fs`: reading and changing files."""
