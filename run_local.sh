#!/usr/bin/env bash
# ./run_local.sh                        installs, makes a sample, converts it and reads it back
# ./run_local.sh SOURCE OUT [options]   installs, then converts
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

"$here/scripts/setup.sh" "$here/.venv"
export PATH="$here/.venv/bin:$PATH"

if [ $# -gt 0 ]; then
  exec imgshard convert "$@"
fi
python "$here/scripts/sample.py" make "$here/sample/images"
imgshard convert "$here/sample/images" "$here/sample/dataset" --resize 64 --split train=0.8,validation=0.2 --overwrite
python "$here/scripts/sample.py" read "$here/sample/dataset"
