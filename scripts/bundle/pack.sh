#!/bin/bash
# Usage: pack.sh PROGRAM ARCHIVE
# Packs the program, Open MPI 4's mpirun and their libraries for one node that has none of them.
set -euo pipefail
program=$1
archive=$2
here=$(dirname "$0")
repository=$here/../..

mpirun=$(command -v "${MPIRUN:-mpirun}")
ompi_info=$(dirname "$mpirun")/ompi_info
if [[ $("$ompi_info" --version 2>/dev/null) != "Open MPI v4."* ]]; then
    echo "bundle: only Open MPI 4 can be packed, and $mpirun is not that" >&2
    exit 1
fi
ompi_path() { "$ompi_info" --parsable --path "$1" | cut -d: -f3; }
libraries_of() { ldd "$@" | awk '$2 == "=>" && $3 ~ /^\// { print $3 } $1 ~ /^\/.*ld-/ { print $1 }' | sort -u; }

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
root=$scratch/rankcheck-bundle
mkdir -p "$root"/{bin,libexec,share,lib/{openmpi,pmix,libc,no-nccl}}

cp "$program" "$root/libexec/rankcheck"
if [[ -e ${program%/*}/bench-gpu ]]; then
    cp "${program%/*}/bench-gpu" "$repository/tests/bench_gpu/beside_pytorch.py" "$root/libexec"
    ln -s ../libexec/launch "$root/bin/bench-gpu"
fi
cp -L "$mpirun" "$root/libexec/mpirun"
cp -rL "$(ompi_path pkgdatadir)" "$root/share/openmpi"

# Components for one node. The others need a fabric, a scheduler or a file system, and their libraries.
for component in "$(ompi_path pkglibdir)"/mca_*.so; do
    case ${component##*/} in
    *ucx* | *uct* | *ucc* | *ofi* | *openib* | *psm* | *usnic* | *cuda* | *romio* | *flux* | *slurm* | *_tm.so) ;;
    mca_atomic_* | mca_memheap_* | mca_scoll_* | mca_spml_* | mca_sshmem_*) ;;
    *) cp -L "$component" "$root/lib/openmpi" ;;
    esac
done
pmix=$(libraries_of "$root"/lib/openmpi/*.so | grep -m1 /libpmix || true)
if [[ -n $pmix ]]; then
    find "$(dirname "$(realpath "$pmix")")/pmix" -name '*.so' ! -name '*munge*' -exec cp -L -t "$root/lib/pmix" {} +
fi

mapfile -t binaries < <(find "$root/libexec" "$root/lib" -type f ! -name '*.py')
for library in $(libraries_of "${binaries[@]}"); do
    case ${library##*/} in
    libnccl.so* | libcuda.so*) ;;
    ld-*) cp -L "$library" "$root/lib/libc/ld.so" ;;
    libc.so* | libm.so* | libmvec.so* | libdl.so* | librt.so* | libpthread.so* | libresolv.so* | libutil.so*)
        cp -L "$library" "$root/lib/libc"
        ;;
    *) cp -L "$library" "$root/lib" ;;
    esac
done
getconf GNU_LIBC_VERSION >"$root/lib/libc/version"

"$repository/scripts/package/nccl-stand-in.sh" "$program" "$root/lib/no-nccl/libnccl.so.2"

cp "$here/launch" "$root/libexec/launch"
ln -s ../libexec/launch "$root/bin/rankcheck"
ln -s ../libexec/launch "$root/bin/mpirun"
cp "$repository/scripts/local-mpirun.sh" "$root/libexec"
cp "$here/check-gpu" "$root"
cp -r "$repository/README.md" "$repository/docs" "$repository/include" "$repository/examples" "$root"

tar -C "$scratch" --owner=0 --group=0 -czf "$archive.part" rankcheck-bundle
mv "$archive.part" "$archive"
echo "$archive: $(($(stat -c %s "$archive") / 1024 / 1024)) MiB. Unpack it on the node, and run rankcheck-bundle/check-gpu."
