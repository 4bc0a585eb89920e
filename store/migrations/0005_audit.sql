-- Each entry's hash covers the one before it, and the first covers the mission's charter.
-- `agent`, `person` and `verdict` are columns because json operators fail on a \u0000 in `data`.
ALTER TABLE ledger ADD hash bytea NOT NULL DEFAULT '',
    ADD agent text COLLATE "C", ADD person text COLLATE "C", ADD verdict text COLLATE "C";

-- The writer holds the mission's row, so the last entry is the last for good.
CREATE FUNCTION chain_entry() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    previous bytea;
    first_agent text;
BEGIN
    SELECT hash, agent INTO previous, first_agent
    FROM ledger WHERE mission = NEW.mission ORDER BY seq DESC LIMIT 1;
    IF NOT FOUND THEN
        SELECT decode(charter, 'hex') INTO previous FROM missions WHERE id = NEW.mission;
    END IF;
    NEW.agent := coalesce(first_agent, NEW.agent);
    NEW.hash := sha256(
        previous
        || convert_to(concat_ws(' ', NEW.mission, NEW.seq, NEW.kind,
            to_char(NEW.at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'), NEW.key), 'UTF8')
        || '\x00'::bytea
        || convert_to(NEW.data::text, 'UTF8')
    );
    RETURN NEW;
END $$;
CREATE TRIGGER ledger_chain BEFORE INSERT ON ledger FOR EACH ROW EXECUTE FUNCTION chain_entry();

CREATE INDEX ledger_by_verdict ON ledger (verdict, at) WHERE verdict IS NOT NULL;
CREATE INDEX ledger_by_agent ON ledger (agent, verdict, at) WHERE verdict IS NOT NULL;
CREATE INDEX ledger_by_person ON ledger (split_part(person, '@', 1), verdict, at)
    WHERE verdict IS NOT NULL AND person IS NOT NULL;

-- An approval's `person` is the last of its quorum to sign. These are the others.
CREATE TABLE cosigners (
    mission text COLLATE "C" NOT NULL REFERENCES missions ON DELETE CASCADE,
    seq bigint NOT NULL,
    at timestamptz NOT NULL,
    agent text COLLATE "C",
    person text COLLATE "C" NOT NULL,
    PRIMARY KEY (mission, seq, person)
);
CREATE INDEX cosigners_by_person ON cosigners (split_part(person, '@', 1), at);

CREATE FUNCTION list_cosigners() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO cosigners SELECT DISTINCT NEW.mission, NEW.seq, NEW.at, NEW.agent, signer
    FROM json_array_elements(event_field(NEW.data, 'votes')::json) vote,
        left(vote ->> 'name', 256) signer
    WHERE signer <> NEW.person;
    RETURN NULL;
END $$;
CREATE TRIGGER list_cosigners AFTER INSERT ON ledger
    FOR EACH ROW WHEN (NEW.verdict = 'approved') EXECUTE FUNCTION list_cosigners();

-- Pruning spares a pin that a firing has just stored, and whose mission has no row yet.
ALTER TABLE pins ADD pinned_at timestamptz NOT NULL DEFAULT now();
CREATE INDEX missions_by_charter ON missions (charter);
