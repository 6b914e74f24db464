#!/usr/bin/env bash
# Installs SeaweedFS from conda-forge into .venv-seaweedfs, unless it is there or on PATH already.
# It is the S3 server of the storage tests and of the benchmarks `object_stores` and `committing`.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

folder=$PWD/.venv-seaweedfs
if [ -x "$folder/bin/weed" ] || command -v weed >/dev/null; then
  exit 0
fi
if ! command -v micromamba >/dev/null; then
  echo "Installing SeaweedFS needs micromamba. Install that, or put SeaweedFS's weed on PATH." >&2
  exit 2
fi
rm -rf "$folder"
micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "seaweedfs>=4.18"
