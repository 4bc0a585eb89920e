"""Conversations, as beam and the ACP server use them. Those two only show things."""
