# Mistakes for rankcheck-broken, each behind RANKCHECK_BROKEN=NAME. If a line no longer matches, its test fails.

# Both sum kernels leave out the last rank.
s/part < args\.parts;/part < args.parts - (broken("last-rank") ? 1 : 0);/

# The tensor-core kernel does not wait for the first tile, for the next one, or before a tile is refilled.
s/^    __syncthreads\(\);$/    if (!broken("no-first-barrier")) __syncthreads();/
s/^        cp_async_wait<0>\(\);$/        broken("wait-too-early") ? cp_async_wait<1>() : cp_async_wait<0>();/
s/^        __syncthreads\(\);  \/\/ the next tile.*/        if (!broken("no-refill-barrier")) __syncthreads();/

# It reads K and V past their end, and skips the rescaling of its output.
s/(args\.[kv]_strides\.token,) end - first,/\1 broken("ragged-tile") ? kTileRows : end - first,/
s/\*= keep;/*= broken("no-rescale") ? 1 : keep;/
