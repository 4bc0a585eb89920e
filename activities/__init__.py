"""Effects: model calls, tools and the sandbox."""
