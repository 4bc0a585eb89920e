"""The inbox: server-rendered pages over the client that the commands use."""
