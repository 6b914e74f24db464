#!/usr/bin/env bash
# Installs what the tests need, then runs ruff, mypy and pytest. With --quick, pytest runs only the files in
# tests/quick.txt. Other arguments go to pytest.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

scripts/setup.sh .venv-test --requirement pyproject.toml --extra arrayrecord --extra heic --extra s3 --extra gcs --group test
export PATH="$PWD/.venv-test/bin:$PATH"

if [ "${1-}" = --quick ]; then set -- @tests/quick.txt "${@:2}"; fi

ruff check .
ruff format --check .
mypy
pytest --numprocesses auto --dist loadfile --no-loadscope-reorder "$@"
