-- A worker's place to keep clones in. It renews its row while it has any, and reaches both servers.
CREATE TABLE seats (
    name text PRIMARY KEY,
    seen_at timestamptz NOT NULL DEFAULT now()
);

-- One for a family, under its first mission. Each takeover raises the epoch.
CREATE TABLE clones (
    mission text COLLATE "C" PRIMARY KEY REFERENCES missions ON DELETE CASCADE,
    seat text NOT NULL,
    epoch integer NOT NULL DEFAULT 1,
    commit text NOT NULL DEFAULT '',
    state text NOT NULL DEFAULT 'cloning',
    lapse text NOT NULL DEFAULT '',
    patch bytea
);

-- The snapshot: each path that differs from the commit, as it last was. Mode 0 is a deletion.
CREATE TABLE clone_files (
    mission text COLLATE "C" NOT NULL REFERENCES clones ON DELETE CASCADE,
    path_sha256 bytea NOT NULL,
    path bytea NOT NULL,
    mode integer NOT NULL,
    modified_ns bigint NOT NULL,
    body bytea NOT NULL,
    PRIMARY KEY (mission, path_sha256)
);
