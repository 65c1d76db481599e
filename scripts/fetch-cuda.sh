#!/bin/bash
# Usage: fetch-cuda.sh FOLDER
# Fetches what the CUDA build needs, unless it is installed. No GPU or driver is needed to build.
set -euo pipefail
scripts=$(dirname "$0")

found=$("$scripts/find-cuda.sh")
[[ $found != /* ]] || exit 0
if [[ -n ${CUDA_HOME:-}${NCCL_HOME:-} ]]; then
    echo "setup: $found. Correct CUDA_HOME and NCCL_HOME, or unset them to have both fetched." >&2
    exit 1
fi
"$scripts/fetch-wheels.sh" "$1" nvidia-cuda-nvcc==13.0.88 nvidia-nvvm==13.0.88 nvidia-cuda-crt==13.0.88 \
    nvidia-cuda-runtime==13.0.96 nvidia-cuda-cccl==13.0.85 nvidia-nccl-cu13==2.28.9
