"""The embedded stack: Temporal, Postgres and a worker under `REMIT_HOME`."""
