#!/usr/bin/env bash
# Installs the lowest version that pyproject.toml allows of each dependency, and runs a quick part of the tests.
# Needs uv. Arguments go to pytest, in place of that part. VENV names the environment's folder.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

venv=${VENV:-.venv-lowest}
uv venv --quiet --clear --python "${PYTHON:-3.11}" "$venv"
install=(uv pip install --quiet --python "$venv")

"${install[@]}" --resolution lowest-direct --requirement pyproject.toml --extra arrayrecord --extra heic --extra s3 --extra gcs
uv pip freeze --quiet --python "$venv" >"$venv/lowest.txt"
# The tests' own tools have no lower bounds, so they come in the newest versions that suit the rest.
"${install[@]}" --constraint "$venv/lowest.txt" \
  gcp-storage-emulator hypothesis ipykernel jupyter-client "moto[s3,server]" psutil pypng pytest
"${install[@]}" --no-deps --editable .

if [ $# -eq 0 ]; then
  set -- tests/command/test_notebook.py tests/format/test_golden.py tests/format/test_tensors.py \
    tests/image/test_awkward.py tests/image/test_lanczos.py tests/reader/tf/test_reader.py \
    tests/sources/tables/test_encodings.py tests/sources/tables/test_json.py tests/storage/test_object_stores.py
fi
exec "$venv/bin/pytest" "$@"
