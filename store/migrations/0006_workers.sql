-- A team's workers. Each renews its row while it can reach both servers.
CREATE TABLE workers (
    name text PRIMARY KEY,
    presence json NOT NULL,
    seen_at timestamptz NOT NULL DEFAULT now()
);
