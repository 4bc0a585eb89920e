"""beam, the terminal client."""
