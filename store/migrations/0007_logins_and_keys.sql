-- What opens the inbox. Only hashes are kept. A session ends with the token that began it.
CREATE TABLE logins (
    sha256 text PRIMARY KEY,
    kind text NOT NULL CHECK (kind IN ('token', 'link', 'session')),
    person text NOT NULL,
    token text REFERENCES logins ON DELETE CASCADE,
    account text NOT NULL DEFAULT '',
    made_at timestamptz NOT NULL DEFAULT now(),
    used_at timestamptz,
    expires_at timestamptz
);
CREATE UNIQUE INDEX logins_one_token_each ON logins (person) WHERE kind = 'token';

-- The latest mission of each idempotency key. Its row in `missions` may be yet to come, or gone.
CREATE TABLE idempotency_keys (
    sha256 text PRIMARY KEY,
    mission text NOT NULL,
    digests json NOT NULL
);
CREATE INDEX idempotency_keys_by_mission ON idempotency_keys (mission);
