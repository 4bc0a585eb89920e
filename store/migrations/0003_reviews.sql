-- A write run has a row from before its worktree exists, so that none is left behind unnoticed.
CREATE TABLE reviews (
    mission text COLLATE "C" PRIMARY KEY REFERENCES missions ON DELETE CASCADE,
    state text NOT NULL DEFAULT 'working',
    review json,
    patch bytea,
    changed_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX reviews_by_state ON reviews (state, changed_at DESC);
