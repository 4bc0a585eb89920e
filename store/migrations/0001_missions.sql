-- Text that a user, model or tool wrote is kept as json or bytea: text and jsonb refuse NUL.

CREATE TABLE pins (
    sha256 text PRIMARY KEY,
    body bytea NOT NULL
);

CREATE TABLE missions (
    id text COLLATE "C" PRIMARY KEY,
    fired_at timestamptz NOT NULL,
    charter text NOT NULL REFERENCES pins,
    card json NOT NULL,
    status text NOT NULL DEFAULT 'open',
    ended_at timestamptz,
    ending json,
    spend json NOT NULL DEFAULT '{}',
    last_seq bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 70);
CREATE INDEX missions_by_time ON missions (fired_at DESC);
CREATE INDEX missions_by_status ON missions (status, fired_at DESC);

CREATE TABLE ledger (
    mission text COLLATE "C" NOT NULL,
    seq bigint NOT NULL,
    key text COLLATE "C" NOT NULL,
    kind text NOT NULL,
    at timestamptz NOT NULL DEFAULT clock_timestamp(),
    data json NOT NULL,
    PRIMARY KEY (mission, seq),
    UNIQUE (mission, key)
);
CREATE INDEX ledger_asks ON ledger (key) WHERE kind = 'ask';
CREATE INDEX ledger_notes ON ledger (mission, seq)
    WHERE kind NOT IN ('model', 'call', 'result');

-- Values and transcripts. A transcript is a line of items, each adding to its parent.
CREATE TABLE items (
    mission text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    parent text COLLATE "C",
    body bytea NOT NULL,
    PRIMARY KEY (mission, key)
);

CREATE TABLE seen_files (
    mission text COLLATE "C" NOT NULL,
    path_sha256 bytea NOT NULL,
    sha256 text NOT NULL,
    whole boolean NOT NULL,
    PRIMARY KEY (mission, path_sha256)
);

CREATE TABLE registry (
    kind text NOT NULL,
    name text NOT NULL,
    spec json NOT NULL,
    PRIMARY KEY (kind, name)
);
