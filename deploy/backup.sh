#!/bin/sh
# Dumps databases into a new directory. PGHOST, PGUSER and the like say where they are.
# Stop the workers first, so that Temporal and the store are from the same moment.
set -eu
[ $# -ge 2 ] || { echo "usage: $0 NEW-DIRECTORY DATABASE..." >&2; exit 2; }
target=$1
shift
umask 077
mkdir "$target"
for database; do
    pg_dump --format custom --file "$target/$database.part" --dbname "$database"
    mv "$target/$database.part" "$target/$database.dump"
done
