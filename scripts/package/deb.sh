#!/bin/bash
# Usage: deb.sh ROOT FOLDER LAUNCHER_PACKAGE
# Turns ROOT, which `make install PREFIX=/usr` has filled, into a Debian package in FOLDER.
set -euo pipefail
umask 022
root=$(realpath "$1")
here=$(dirname "$0")
program=$root/usr/bin/rankcheck
loader=$root/usr/lib/rankcheck/librankcheck-nccl.so
docs=$root/usr/share/doc/rankcheck
version=$("$program" --version | cut -d' ' -f2)
architecture=$(dpkg --print-architecture)
package=$2/rankcheck_${version}_$architecture.deb
maintainer="${DEBFULLNAME:-Local build} <${DEBEMAIL:-nobody@example.invalid}>"

# Debian has no NCCL, and clusters often have one that dpkg does not know, so the package only recommends it.
recommends=()
if [[ -f $loader ]]; then
    recommends=("Recommends: libnccl2 (>= 2.18)")
    # Without the path of this machine's.
    "$here/nccl-stand-in.sh" "$program" "$loader" -Wl,--auxiliary,libnccl.so.2 -Wl,--no-as-needed
    chmod 644 "$loader"
fi
strip --remove-section=.comment --remove-section=.note "$program"
gzip -9n "$root/usr/share/man/man1/rankcheck.1"
printf 'rankcheck (%s) unstable; urgency=medium\n\n  * Built from the source tree with make deb.\n\n -- %s  %s\n' \
    "$version" "$maintainer" "$(date -Ru ${SOURCE_DATE_EPOCH:+-d "@$SOURCE_DATE_EPOCH"})" | gzip -9n >"$docs/changelog.gz"
[[ ! -f $here/../../LICENSE ]] || install -m 644 "$here/../../LICENSE" "$docs/copyright"

# dpkg-shlibdeps wants a source package around it, and takes the folder that holds DEBIAN as the root.
mkdir "$root/DEBIAN"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/debian"
touch "$scratch/debian/control"
if ! libraries=$(cd "$scratch" && dpkg-shlibdeps -O --warnings=0 "$program"); then
    echo "deb: the program needs a library that no package owns; build it without MPI_HOME and HDF5_HOME" >&2
    exit 1
fi

printf '%s\n' "Package: rankcheck" "Version: $version" "Architecture: $architecture" "Maintainer: $maintainer" \
    "Installed-Size: $(du -sk --apparent-size "$root/usr" | cut -f1)" "Depends: ${libraries#shlibs:Depends=}, $3" \
    "${recommends[@]}" "Section: science" "Priority: optional" \
    "Description: check that a multi-GPU job computes the right numbers" \
    " Each rank runs collectives and attention through CUDA and NCCL, or on the" \
    " CPU, and is held against an fp64 golden. A wrong result or a hang is traced" \
    " to its rank." >"$root/DEBIAN/control"
(cd "$root" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
find "$root" -type d -exec chmod 755 {} +

dpkg-deb --root-owner-group -Zxz -z1 --build "$root" "$package.part" >/dev/null
mv "$package.part" "$package"
echo "$package: install it with \`apt-get install $(realpath "$package")\`"
