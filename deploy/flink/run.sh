#!/usr/bin/env bash
# deploy/flink/run.sh SOURCE OUT [options]
# Installs imgshard and Flink, starts a cluster on loopback, converts on it, and stops it. Needs Java 11 or later.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

"$root/scripts/setup.sh" "$root/.venv"
exec "$root/.venv/bin/python" "$root/deploy/flink/cluster.py" "$@"
