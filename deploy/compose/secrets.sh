#!/bin/sh
# Writes ./.env for docker-compose.yml, with fresh secrets. It replaces none.
set -eu
[ -d "${1:-}" ] || { echo "usage: $0 DIRECTORY-OF-WORKSPACES" >&2; exit 2; }
[ ! -e .env ] || { echo ".env exists, and the databases may depend on it. Edit it." >&2; exit 2; }
secret() { od -An -N32 -tx1 /dev/urandom | tr -d ' \n'; }
umask 077
cat >.env <<END
POSTGRES_PASSWORD=$(secret)
TEMPORAL_DB_PASSWORD=$(secret)
REMIT_DB_PASSWORD=$(secret)
REMIT_CODEC_KEY=$(secret)
REMIT_ROOT='$(cd "$1" && pwd -P)'
REMIT_HOST=$(uname -n)
REMIT_UID=$(id -u)
END
