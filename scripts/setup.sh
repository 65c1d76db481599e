#!/bin/bash
# Installs the Debian or Ubuntu packages that are missing: those for building and testing, or the ones named.
set -euo pipefail

packages=("$@")
if ((${#packages[@]} == 0)); then
    packages=(
        g++ make pkg-config openmpi-bin libopenmpi-dev libhdf5-dev libfmt-dev libboost-program-options-dev
        libtomlplusplus-dev nlohmann-json3-dev librandom123-dev libxxhash-dev liblzf-dev libzip-dev libhwy-dev
        libboost-context-dev libgtest-dev librapidcheck-dev python3-pytest python3-pytest-xdist python3-h5py python3-numpy
        python3-jsonschema python3-dev python3-venv
    )
fi

if ! command -v apt-get >/dev/null; then
    echo "setup: this is not Debian or Ubuntu. Install the equivalents of these, then run make: ${packages[*]}" >&2
    exit 1
fi

# Targets that run side by side take turns, since apt refuses a second caller.
exec 9<"$0"
flock 9

missing=()
for package in "${packages[@]}"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
done
((${#missing[@]} > 0)) || exit 0

as_root=(env DEBIAN_FRONTEND=noninteractive)
if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
        echo "setup: there is no sudo. As root, run: apt-get install ${missing[*]}" >&2
        exit 1
    fi
    as_root=(sudo "${as_root[@]}")
fi
echo "setup: installing ${missing[*]}"
"${as_root[@]}" apt-get -qq update 9<&-
"${as_root[@]}" apt-get -qq install -y --no-install-recommends "${missing[@]}" >/dev/null 9<&-
