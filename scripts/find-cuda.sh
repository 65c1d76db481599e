#!/bin/bash
# Prints the CUDA Toolkit's folder, nccl.h and libnccl as three absolute paths, or else says what is missing.
# CUDA_HOME and NCCL_HOME, where set, are the only places that are looked in.
set -u
fetched=$(cd "$(dirname "$0")/.." && pwd)/build/cuda

first_of() {
    local path
    for path in "$@"; do
        if [[ -f $path ]]; then realpath -s "$path" && return; fi
    done
    return 1
}

if [[ -n ${CUDA_HOME:-} ]]; then
    candidates=("$CUDA_HOME/bin/nvcc")
else
    candidates=("$fetched/bin/nvcc" "$(realpath -q "$(command -v nvcc)")" /usr/local/cuda/bin/nvcc)
fi
nvcc=$(first_of "${candidates[@]}") || { echo "nvcc was not found${CUDA_HOME:+ in $CUDA_HOME/bin}" && exit; }
release=$("$nvcc" --version | sed -n 's/.*release \([0-9]*\).*/\1/p')
((${release:-0} >= 12)) || { echo "the compiler $nvcc is older than CUDA 12" && exit; }
toolkit=${nvcc%/bin/nvcc}

homes=("$toolkit" /usr/local /usr)
[[ -z ${NCCL_HOME:-} ]] || homes=("$NCCL_HOME")
for home in "${homes[@]}"; do
    header=$(first_of "$home/include/nccl.h") || continue
    library=$(first_of "$home"/{lib,lib64,"lib/$(uname -m)-linux-gnu"}/libnccl.so.2) || continue
    echo "$toolkit $header $library"
    exit
done
echo "NCCL was not found in ${homes[*]}"
