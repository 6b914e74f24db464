#!/usr/bin/env bash
# Makes an environment with a CPU-only PyTorch and torchvision, and without TensorFlow, unless it is there already.
#
#   scripts/pytorch.sh            .venv-torch, for the tests
#   scripts/pytorch.sh loaders    .venv-loaders, for the benchmarks
#
# PyPI's build needs CUDA's libraries. So it comes from conda-forge if micromamba is installed, else from PyTorch's index.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

folder=$PWD/.venv-torch
[ "${1:-}" != loaders ] || folder=$PWD/.venv-loaders
[ ! -e "$folder/ready" ] || exit 0
rm -rf "$folder"

if command -v micromamba >/dev/null; then
  # The build with OpenBLAS is far smaller than the one with MKL.
  micromamba create --quiet --yes --no-pyc --prefix "$folder" --override-channels --channel conda-forge \
    python=3.11 "pytorch=*=cpu_generic*" "torchvision=*=cpu*"
else
  "${PYTHON:-python3}" -m venv "$folder"
  "$folder/bin/pip" install --quiet --index-url https://download.pytorch.org/whl/cpu torch torchvision
fi
touch "$folder/ready"
