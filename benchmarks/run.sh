#!/usr/bin/env bash
# benchmarks/run.sh [writing] [memory] [scale] [latency] [layouts] [archives] [reading] [--runs N] [--only TEXT]
# Sets up what it needs and prints Markdown tables. With no name it runs them all. Needs ../shared/data.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

scripts/setup.sh .venv  # imgshard as a user installs it.
scripts/setup.sh .venv-test --requirement pyproject.toml --extra s3 --group test
if [ ! -e .venv-peers/ready ]; then
  .venv/bin/uv venv --quiet --clear --python .venv/bin/python .venv-peers
  .venv/bin/uv pip install --quiet --python .venv-peers --compile-bytecode \
    img2dataset pillow tensorflow tensorflow-io tfrecord
  touch .venv-peers/ready
fi
exec .venv-test/bin/python benchmarks/main.py "$@"
