#!/bin/bash
# Usage: unite.sh FOLDER SOURCE...
# Writes a file into FOLDER for each folder of the sources, which includes them, and prints the files' names.
# One that would not change is left alone, so that make does not build it again.
set -euo pipefail
out=$1
shift
mkdir -p "$out"

declare -A includes
for source in "$@"; do
    folder=${source%/*}
    includes[$out/${folder//\//-}.cpp]+="#include \"$source\""$'\n'
done
for file in "${!includes[@]}"; do
    printf %s "${includes[$file]}" | cmp -s - "$file" || printf %s "${includes[$file]}" >"$file"
    echo "$file"
done | sort
