#!/bin/bash
# Usage: fetch-wheels.sh FOLDER WHEEL...
# Unpacks NVIDIA's wheels from PyPI into FOLDER, laid out as a CUDA Toolkit is.
set -euo pipefail
folder=$1
shift

"$(dirname "$0")/setup.sh" python3-pip
mkdir -p "$folder"
wheels=$(mktemp -d "$folder.XXXXXX")
trap 'rm -rf "$wheels"' EXIT
echo "setup: fetching $*"
PIP_ROOT_USER_ACTION=ignore /usr/bin/python3 -m pip install --quiet --no-deps --no-warn-script-location --target "$wheels" "$@"
for part in "$wheels"/nvidia/*/; do
    cp -alf "$part". "$folder"
done
