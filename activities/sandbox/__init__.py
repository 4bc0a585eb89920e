"""The bubblewrap sandbox and its one way out."""
