#!/usr/bin/env bash
# Makes or refreshes a virtual environment from requirements.lock. Needs only Python 3.11+ and pip.
#
#   scripts/setup.sh DIR [more arguments for `uv pip install`]
set -euo pipefail

mkdir -p "$1"
venv=$(cd "$1" && pwd)
shift
cd "$(dirname "${BASH_SOURCE[0]}")/.."

if [ ! -x "$venv/bin/uv" ]; then
  python=${PYTHON:-python3}
  if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
    echo "imgshard needs Python 3.11 or later. Name one with PYTHON=/path/to/python3." >&2
    exit 2
  fi
  echo "Installing imgshard into $venv. The first time takes a minute or two." >&2
  "$python" -m venv --without-pip "$venv"
  if ! "$python" -m pip --help 2>/dev/null | grep -- '--python ' >/dev/null; then  # No pip, or one older than 22.3.
    python=$venv/bin/python
    "$python" -m ensurepip >/dev/null
  fi
  "$python" -m pip --python "$venv/bin/python" install --quiet --constraint requirements.lock uv >&2
fi

# Without bytecode, every start of Beam takes twice as long.
"$venv/bin/uv" pip install --quiet --python "$venv" --compile-bytecode --constraint requirements.lock --editable . "$@"
"$venv/bin/python" -m compileall -q build/__editable__.imgshard-*
