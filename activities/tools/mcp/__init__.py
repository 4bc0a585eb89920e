"""MCP servers, each as a toolset."""
