"""Envelopes, and how a call is judged under them."""
