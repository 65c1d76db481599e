#!/bin/bash
# Usage: nccl-stand-in.sh PROGRAM LIBRARY [LINKER FLAGS]
# Lets the program start on a node without NCCL. Every call fails, and rankcheck then says that NCCL is missing.
# With -Wl,--auxiliary,libnccl.so.2 the loader takes the node's NCCL instead, wherever there is one.
set -euo pipefail
nm -D --undefined-only "$1" | awk '$2 ~ /^nccl/ { print "int " $2 "(void) { return 2; }" }' |
    ${CC:-cc} -x c -shared -fPIC -s -Wl,-soname,"${2##*/}" -o "$2" - "${@:3}"
