-- An event points at the ledger entry that it tells of. The triggers below write it, and all that
-- it sets off, in that entry's own transaction: nothing is ever derived from the log afterwards.
CREATE TABLE events (
    nid bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    mission text COLLATE "C" NOT NULL REFERENCES missions ON DELETE CASCADE,
    seq bigint NOT NULL,
    kind text NOT NULL
);
CREATE INDEX events_by_mission ON events (mission, nid);
CREATE INDEX events_by_kind ON events (kind, nid);

-- Triggers and schedules. One that is retired stays, as the name of its firings.
CREATE TABLE standing_orders (
    id text COLLATE "C" PRIMARY KEY,
    kind text NOT NULL,
    workspace text NOT NULL,
    name text NOT NULL,
    live boolean NOT NULL DEFAULT true,
    charter text NOT NULL,
    variables text[] NOT NULL,
    spec json NOT NULL,
    -- A trigger's: the kinds of ledger entry that it fires on.
    listens text[] NOT NULL DEFAULT '{}',
    -- Its host's: the same path on another host is another workspace.
    queue text NOT NULL DEFAULT '',
    -- A schedule's. It is paused while it has no `next_at`.
    input json,
    next_at timestamptz,
    skipped bigint NOT NULL DEFAULT 0
);
CREATE INDEX triggers_by_workspace ON standing_orders USING hash (workspace) WHERE live;
CREATE UNIQUE INDEX schedules_by_name ON standing_orders (name) WHERE live AND kind = 'schedule';

CREATE TABLE firings (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    standing text COLLATE "C" NOT NULL,
    nid bigint REFERENCES events ON DELETE CASCADE,
    at timestamptz NOT NULL DEFAULT clock_timestamp(),
    status text NOT NULL DEFAULT 'running',
    reason text NOT NULL DEFAULT '',
    -- Chosen before any worker sees the row, so that every attempt launches the same mission.
    mission text COLLATE "C" NOT NULL UNIQUE
        DEFAULT left(replace(gen_random_uuid()::text, '-', ''), 12),
    -- Set by the first claim.
    charter text,
    launched boolean NOT NULL DEFAULT false,
    open_asks integer NOT NULL DEFAULT 0,
    due_at timestamptz NOT NULL DEFAULT '-infinity',
    UNIQUE (nid, standing)
);
CREATE INDEX firings_by_standing ON firings (standing, id);
CREATE INDEX firings_by_status ON firings (status, id);
CREATE INDEX firings_at_work ON firings (standing, id) WHERE status = 'running' AND open_asks = 0;
CREATE INDEX firings_parked ON firings (due_at) WHERE status = 'running' AND open_asks <> 0;

CREATE TABLE hooks (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE,
    topics text[] NOT NULL,
    variables text[] NOT NULL,
    spec json NOT NULL,
    held_until timestamptz NOT NULL DEFAULT '-infinity'
);

-- `hook` is no foreign key: removing a hook must not fail a mission's write.
CREATE TABLE deliveries (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    message uuid NOT NULL DEFAULT gen_random_uuid(),
    hook bigint NOT NULL,
    nid bigint REFERENCES events ON DELETE CASCADE,
    topic text NOT NULL,
    at timestamptz NOT NULL DEFAULT clock_timestamp(),
    due_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    status text NOT NULL DEFAULT 'pending',
    attempts integer NOT NULL DEFAULT 0,
    error text NOT NULL DEFAULT ''
);
CREATE INDEX deliveries_by_event ON deliveries (nid);
CREATE INDEX deliveries_by_hook ON deliveries (hook, id);
CREATE INDEX deliveries_by_status ON deliveries (status, id);
CREATE INDEX deliveries_due ON deliveries (hook, due_at, id) WHERE status = 'pending';

-- What pruning must leave: the missions whose events have yet to be fired on, and the charters of
-- what may still fire.
CREATE VIEW awaited_missions AS
    SELECT e.mission FROM firings f JOIN events e USING (nid) WHERE f.status = 'running';
CREATE VIEW standing_charters AS
    SELECT charter FROM standing_orders WHERE live
    UNION SELECT coalesce(f.charter, s.charter)
    FROM firings f JOIN standing_orders s ON s.id = f.standing WHERE f.status = 'running';

-- The json operators refuse a document that has NUL or half a surrogate pair anywhere in it.
CREATE FUNCTION event_field(document json, field text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT regexp_replace(
        replace(document::text, E'\\\\', E'\\u005c'),
        E'\\\\u(0000|d[89a-f]..)', E'\\\\ufffd', 'gi'
    )::json ->> field
$$;

CREATE FUNCTION log_event() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    its_card json;
    converses boolean;
    place text;
    host text;
    looped boolean;
    logged bigint;
    expires timestamptz;
    warn_at timestamptz;
    set_off boolean;
BEGIN
    SELECT card, EXISTS (SELECT FROM conversations WHERE id = NEW.mission) INTO its_card, converses
    FROM missions WHERE id = NEW.mission;
    -- A conversation has no verdict, so its closing is no news. Nor does it fire any trigger.
    IF NOT FOUND OR (converses AND NEW.kind = 'ended')
        OR (NEW.kind = 'review' AND event_field(NEW.data, 'state') IS DISTINCT FROM 'pending')
    THEN
        RETURN NULL;
    END IF;
    place := event_field(its_card, 'workspace');
    host := event_field(its_card, 'queue');
    looped := coalesce(event_field(its_card, 'hop')::integer, 0) > 4;
    IF NEW.kind = 'ask' THEN
        expires := event_field(NEW.data, 'expires_at');
        warn_at := expires - least((expires - NEW.at) / 5, interval '1 day');
    END IF;

    -- This runs as the transaction commits, and holds the lock until it has. So `nid` rises in
    -- commit order, and however long a transaction stays open it keeps no other waiting.
    PERFORM pg_advisory_xact_lock(x'72656d697465'::bigint);
    INSERT INTO events (mission, seq, kind) VALUES (NEW.mission, NEW.seq, NEW.kind)
    RETURNING nid INTO logged;

    INSERT INTO firings (standing, nid, status, reason)
    SELECT id, logged, CASE WHEN looped THEN 'refused' ELSE 'running' END,
        CASE WHEN looped THEN 'the event is past the hop limit of 4' ELSE '' END
    FROM standing_orders
    WHERE live AND workspace = place AND queue = host AND NEW.kind = ANY (listens) AND NOT converses;
    set_off := FOUND;

    INSERT INTO deliveries (hook, nid, topic, at, due_at)
    SELECT id, logged, topic, due, due FROM hooks, (VALUES
        ('ask', 'ask.opened', clock_timestamp()),
        ('ask', 'ask.expiring', warn_at),
        ('resolved', 'ask.resolved', clock_timestamp()),
        ('review', 'review.pending', clock_timestamp()),
        ('ended', 'mission.ended', clock_timestamp())
    ) told (kind, topic, due)
    WHERE kind = NEW.kind AND topic = ANY (topics) AND due IS NOT NULL;
    IF set_off OR FOUND THEN
        NOTIFY remit_dispatch;
    END IF;
    RETURN NULL;
END $$;

CREATE CONSTRAINT TRIGGER log_event AFTER INSERT ON ledger DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW WHEN (NEW.kind IN ('report', 'plan', 'ask', 'resolved', 'review', 'ended'))
    EXECUTE FUNCTION log_event();

-- A firing ends in the transaction that ends its mission, so no later attempt finds it open.
CREATE FUNCTION follow_firing() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.kind = 'ended' THEN
        UPDATE firings f SET status = CASE m.status WHEN 'landed' THEN 'ok' ELSE 'error' END,
            reason = left(m.status || ': ' || coalesce(event_field(NEW.data, 'reason'), ''), 500)
        FROM missions m WHERE m.id = NEW.mission AND f.mission = m.id AND f.status = 'running';
    ELSE
        UPDATE firings SET open_asks = open_asks + CASE NEW.kind WHEN 'ask' THEN 1 ELSE -1 END
        WHERE mission = NEW.mission;
    END IF;
    IF FOUND THEN
        NOTIFY remit_dispatch;
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER follow_firing AFTER INSERT ON ledger
    FOR EACH ROW WHEN (NEW.kind IN ('ask', 'resolved', 'ended')) EXECUTE FUNCTION follow_firing();

-- A trigger's firing is pruned with its event, and a schedule's with its mission.
CREATE FUNCTION forget_firing() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM firings WHERE mission = OLD.id AND nid IS NULL;
    RETURN NULL;
END $$;

CREATE TRIGGER forget_firing AFTER DELETE ON missions FOR EACH ROW EXECUTE FUNCTION forget_firing();
