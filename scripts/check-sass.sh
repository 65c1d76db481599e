#!/bin/bash
# Usage: check-sass.sh PROGRAM TOOLS
# Checks the machine code in PROGRAM, which the emulator never sees. cuobjdump is fetched into TOOLS if need be.
set -euo pipefail
program=$1
PATH=$PATH:$(realpath -m "$2")/bin
if ! command -v cuobjdump >/dev/null || ! command -v nvdisasm >/dev/null; then
    "$(dirname "$0")/fetch-wheels.sh" "$2" 'nvidia-cuda-cuobjdump==13.*' 'nvidia-cuda-nvdisasm==13.*'
fi

status=0
expect() {
    local what=$1 pattern=$2 text=$3 count
    count=$(grep -cE "$pattern" <<<"$text" || true)
    echo "$what: $count"
    ((count > 0)) || status=1
}

expect "PTX modules" 'sm_[0-9]+\.ptx' "$(cuobjdump -lptx "$program")"
architectures=$(cuobjdump -lelf "$program" | grep -oE 'sm_[0-9]+' | sort -uV)
# Disassembling is slow, so only some forms of each kernel are read.
functions=$(cuobjdump -res-usage "$program" | sed -n 's/^ *Function \(.*\):$/\1/p' | sort -u)
of() { cuobjdump -sass -arch "$arch" -fun "$(grep -E "$1" <<<"$functions" | paste -sd,)" "$program" 2>/dev/null; }
for arch in $architectures; do
    for kernel in 'attention_mma_kernel.*Li64ELb0E' 'paged_mma_kernel.*Li2E' 'backward_mma_kernel.*Li64ELb1E'; do
        sass=$(of "$kernel")
        for instruction in 'HMMA\.16816\.F32 ' 'HMMA\.16816\.F32\.BF16' 'LDSM\.16\.M88\.4' 'LDSM\.16\.MT88\.4' 'LDGSTS.*128'; do
            expect "$arch ${kernel%%.*} $instruction" "$instruction" "$sass"
        done
    done
    for kernel in quantize_kernel sum_kernel; do
        sass=$(of "$kernel.*IntegerCodeILi8EEELb1E")
        expect "$arch $kernel 16-byte loads" 'LDG\.E\.128' "$sass"
        expect "$arch $kernel 16-byte stores" 'STG\.E\.128' "$sass"
    done
done
((status == 0)) || echo "check-sass: an instruction is missing from $program" >&2
exit $status
