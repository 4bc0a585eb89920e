"""The audit record: showing it, exporting it, and checking an export."""
