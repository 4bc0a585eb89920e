"""What users author. Nothing here knows of Temporal."""
