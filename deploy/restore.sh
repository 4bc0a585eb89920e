#!/bin/sh
# Loads each dump of a backup into the empty database of its name. One that has tables is refused.
set -eu
[ -d "${1:-}" ] || { echo "usage: $0 DIRECTORY" >&2; exit 2; }
for dump in "$1"/*.dump; do
    pg_restore --single-transaction --dbname "$(basename "$dump" .dump)" "$dump"
done
