"""Pieces of a log of nccl-tests, and what `perflog` should read from them."""

import json

MIB = 1 << 20
OPENING = """\
# nccl-tests version 2.17.6 nccl-headers=22807 nccl-library=22807
# Collective test starting: all_reduce_perf
# nThread 1 nGpus 1 minBytes 8 maxBytes 64 step: 2(factor) warmup iters: 5 iters: 20 agg iters: 1 validation: 1
#
# Using devices
#  Rank  0 Group  0 Pid     70 on     node-1 device  0 [0000:05:00] Card X 80GB
#  Rank  1 Group  0 Pid     71 on     7f3a9c device  1 [0000:06:00] Karte Ü/2 [𝒳]
#
#                                     out-of-place                       in-place
#  size  count  type  redop  root  time  algbw  busbw #wrong  time  algbw  busbw #wrong
#   (B)  (elements)                (us) (GB/s) (GB/s)         (us) (GB/s) (GB/s)
"""
FOOTER = "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 12.5 \n#\n"
LEAD, FIRST, SECOND = "  4000  1000  float  sum  -1", "  20.00  0.20  0.30  0", "  25.00  0.16  0.24  0"
ROW = LEAD + FIRST + SECOND + "\n"
LOG = OPENING + ROW + FOOTER


def half(time=20.0, alg_bw=0.2, bus_bw=0.3, wrong=0, **more):
    return dict(time=time, alg_bw=alg_bw, bus_bw=bus_bw, wrong=wrong, **more)


def row(**changes):
    plain = dict(size=4000, count=1000, type="float", redop="sum", root=-1)
    return plain | dict(out_of_place=half(), in_place=half(25.0, 0.16, 0.24)) | changes


def sweep(speeds, opening=OPENING, footer=FOOTER, wrong=0):
    """A log with a row for each size, at that bandwidth or pair of them."""
    text = opening
    for size, speed in speeds.items():
        pair = speed if isinstance(speed, tuple) else (speed, speed)
        halves = "".join(f"  {size / each / 1e3:.2f}  {each:.2f}  {each:.2f}  {wrong}" for each in pair)
        text += f"{size}  {size // 4}  float  sum  -1{halves}\n"
    return text + footer


def prefixed(text, prefix):
    return "".join(prefix.format(i) + line for i, line in enumerate(text.splitlines(keepends=True)))


def written(rc, text):
    path = rc.folder / f"{next(rc.numbers)}.log"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def parse(rc, text, *flags, code=0):
    result = rc("perflog", "parse", written(rc, text), *flags, out=False).expect(code)
    assert code == 0 or "rankcheck: " in result.stderr
    return json.loads(result.stdout)
