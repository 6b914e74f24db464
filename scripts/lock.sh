#!/usr/bin/env bash
# Rewrites requirements.lock, which pins versions and names no registry. Add --upgrade to move to newer ones.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --no-annotate \
  --extra arrayrecord --extra heic --extra s3 --extra gcs --group test \
  --custom-compile-command scripts/lock.sh --output-file requirements.lock "$@"
