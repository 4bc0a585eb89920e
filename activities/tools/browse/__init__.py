"""`native-fs-browse`: listing and searching."""
