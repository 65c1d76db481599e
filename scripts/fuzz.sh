#!/bin/bash
# Usage: fuzz.sh BUILD SECONDS [PARSER...]
# Keeps each parser's corpus, log and any failing input under BUILD.
set -euo pipefail
build=$1 seconds=$2
shift 2

parsers=("$@")
((${#parsers[@]} > 0)) || mapfile -t parsers < <("$build/bin/fuzzer")
status=0
for parser in "${parsers[@]}"; do
    corpus=$build/corpus/$parser
    mkdir -p "$corpus"
    if FUZZ_TARGET=$parser FUZZ_CORPUS=$corpus "$build/bin/fuzzer" "$corpus" -max_total_time="$seconds" -max_len=4096 \
        -timeout=20 -malloc_limit_mb=256 -artifact_prefix="$build/$parser-" >"$build/$parser.log" 2>&1; then
        echo "$parser: $(tail -n 1 "$build/$parser.log")"
    else
        echo "$parser: FAILED; see $build/$parser.log"
        status=1
    fi
done
exit "$status"
