-- A conversation is a mission with a row here. Prompt N waits in `items` as `said/N`.
CREATE TABLE conversations (
    id text COLLATE "C" PRIMARY KEY REFERENCES missions ON DELETE CASCADE,
    workspace_sha256 bytea NOT NULL,
    used_at timestamptz NOT NULL DEFAULT now(),
    prompts integer NOT NULL DEFAULT 0
);
CREATE INDEX conversations_by_use ON conversations (workspace_sha256, used_at DESC);
