"""Where things are wired: interceptor, codec, worker and the embedded stack."""
