"""Write runs as every interface reaches them: firing one, reading it, and deciding on it."""
