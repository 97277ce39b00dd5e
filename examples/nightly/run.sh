#!/usr/bin/env bash
# Usage: run.sh LAKE DAY [FLAG...]
#
# One night's job, for cron or any scheduler that runs a command and reads its exit status. It rolls LAKE/raw/events up
# into LAKE/daily. A retry or a backfill replaces that day alone, and a run that fails leaves the output as it was.
# So does a day without events: it succeeds, and any rows that an earlier run wrote for that day stay.
# Further flags, such as --cluster and those for TLS, go to unskew.
set -euo pipefail
if [[ $# -lt 2 || ! $2 =~ ^[0-9]{4}-[0-9]{2}-[0-9]{2}$ ]]; then
  echo "usage: $0 LAKE YYYY-MM-DD [FLAG...]" >&2
  exit 2
fi
lake=$1
day=$2
shift 2

# With `exec`, a scheduler's SIGTERM reaches unskew, which then cancels its tasks and cleans up.
exec "${UNSKEW:-unskew}" sql --data "$lake/raw" --file "$(dirname "$0")/daily.sql" --var "day=$day" \
  --output "$lake/daily" --partition-by day --mode overwrite-partitions \
  --history "$lake/history" --job daily "$@"
