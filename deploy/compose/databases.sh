#!/bin/sh
# Run once, as Postgres's superuser. remit and Temporal cannot enter each other's databases.
set -eu
psql --quiet --set ON_ERROR_STOP=1 --dbname postgres <<'SQL'
\set remit `printenv REMIT_DB_PASSWORD`
\set temporal `printenv TEMPORAL_DB_PASSWORD`
CREATE ROLE remit LOGIN PASSWORD :'remit';
CREATE ROLE temporal LOGIN PASSWORD :'temporal';
CREATE DATABASE remit OWNER remit;
CREATE DATABASE temporal OWNER temporal;
CREATE DATABASE temporal_visibility OWNER temporal;
REVOKE ALL ON DATABASE remit, temporal, temporal_visibility FROM PUBLIC;
SQL
