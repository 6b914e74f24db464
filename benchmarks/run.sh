#!/usr/bin/env bash
# benchmarks/run.sh [NAME ...] [--runs N] [--only TEXT]
# Sets up what it needs and prints Markdown tables. With no name it runs all that main.py lists. Needs ../shared/data.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

scripts/setup.sh .venv  # imgshard as a user installs it.
scripts/setup.sh .venv-test --requirement pyproject.toml --extra s3 --group test
if [ ! -e .cache/released/ready ]; then  # The last release, which some tables are measured against.
  mkdir -p .cache/released
  git archive 1f3ec33 | tar -x -C .cache/released
  .cache/released/scripts/setup.sh .cache/released/.venv
  touch .cache/released/ready
fi
if [ ! -e .venv-peers/ready ]; then
  .venv/bin/uv venv --quiet --clear --python .venv/bin/python .venv-peers
  .venv/bin/uv pip install --quiet --python .venv-peers --compile-bytecode \
    img2dataset pillow tensorflow tensorflow-io tfrecord
  touch .venv-peers/ready
fi
if [ $# -eq 0 ] || [[ " $* " == *" loaders "* || " $* " == *" writing "* || " $* " == *" exporting "* || $1 == -* ]]; then
  scripts/pytorch.sh loaders
  echo tensorflow | .venv/bin/uv pip install --quiet --python .venv-loaders/bin/python --compile-bytecode --excludes - \
    --editable . grain litdata nvidia-dali-cuda120 webdataset
fi
exec .venv-test/bin/python benchmarks/main.py "$@"
