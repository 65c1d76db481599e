#!/bin/bash
# Usage: MYPY=PROGRAM lint.sh SCRATCH COMPILER_FLAGS...   or   lint.sh --format
# Checks all code, tests included. Kernels are checked as the emulator compiles them.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh clang-format-16 clang-tidy-16 libclang-rt-16-dev libomp-16-dev shellcheck black flake8

mapfile -t code < <(find src golden kernels python tests include examples -path tests/data -prune -o -type f \( \
    -name '*.h' -o -name '*.c' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh' \) -print)
python=(python setup.py tests)
if [[ $1 == --format ]]; then
    black --quiet "${python[@]}"
    exec clang-format-16 -i "${code[@]}"
fi
clang-format-16 --dry-run --Werror "${code[@]}"
grep -rlZ '^#!/bin/bash' scripts .ci | xargs -0 shellcheck
black --quiet --check --diff "${python[@]}"
flake8 "${python[@]}"
"$MYPY" python/rankcheck setup.py

# Most of clang-tidy's time goes to library headers, so it reads each folder as one unit. The analyzer follows the
# included sources only if that unit's name holds "UnifiedSource".
scratch=$1
shift
rm -rf "$scratch"
mkdir -p "$scratch"
for file in "${code[@]}"; do
    [[ $file != examples/plugins/* ]] || continue
    [[ $file == *.cpp || $file == *.cu ]] || continue
    folder=${file%/*}
    [[ $file != examples/* ]] || folder=example
    [[ $file != */no_*.cpp ]] || folder=stand-ins
    # In a test it would only walk the paths of the assertions, so those get the other checks alone.
    [[ $folder == tests/* && $folder != tests/sim ]] || folder=UnifiedSource/$folder
    echo "#include \"$file\"  // NOLINT(bugprone-suspicious-include)" >>"$scratch/${folder//\//-}.cpp"
done
# The largest first, so that none is left to run alone at the end.
find "$scratch" -name '*.cpp' -printf '%s %p\0' | sort -zrn | cut -z -d' ' -f2- | xargs -0 -P "$(nproc)" -I{} \
    clang-tidy-16 --quiet --config-file=.clang-tidy {} -- "$@" -Wno-unknown-pragmas -fno-caret-diagnostics \
    -DHWY_COMPILE_ONLY_STATIC -Iexamples/operator \
    -Xclang -analyzer-config -Xclang max-nodes=8000

# Each example is a library by itself. Those in C also check the plugin header.
c_flags=()
for flag in "$@"; do [[ $flag == -std=* ]] || c_flags+=("$flag"); done
clang-tidy-16 --quiet --config-file=.clang-tidy --header-filter=rankcheck/plugin.h examples/plugins/*.c -- \
    "${c_flags[@]}" -std=c99 -DWITH_NCCL -fno-caret-diagnostics
clang-tidy-16 --quiet --config-file=.clang-tidy examples/plugins/*.cu -- \
    -x c++ "$@" -include tests/sim/standalone.h -Wno-unknown-pragmas -fno-caret-diagnostics
echo "lint: no findings in ${#code[@]} C, C++ and CUDA files, the scripts and the Python code"
