-- A child's row names the first mission of its family, which has no `family` itself.
ALTER TABLE missions ADD family text COLLATE "C", ADD ancestors text[] NOT NULL DEFAULT '{}';
CREATE INDEX missions_by_family ON missions (family) WHERE family IS NOT NULL;
