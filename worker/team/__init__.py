"""A team: shared Temporal and Postgres, and the workers that an operator runs for them."""
