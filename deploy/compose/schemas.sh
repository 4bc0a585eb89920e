#!/bin/sh
# Makes or upgrades Temporal's tables. SQL_PASSWORD holds the password.
set -eu
for part in temporal:temporal temporal_visibility:visibility; do
    tool="temporal-sql-tool --plugin postgres12 --ep postgres -p 5432 -u temporal --db ${part%:*}"
    $tool setup-schema -v 0.0
    $tool update-schema -d "/etc/temporal/schema/postgresql/v12/${part#*:}/versioned"
done
