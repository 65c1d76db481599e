"""Speed and peak memory of `perflog parse` on generated logs of 200 MB, beside a scraper that only matches rows.

Usage: perflog_speed.py build/bin/rankcheck
"""

import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BYTES = 200_000_000
ROWS = 30
REPEATS = 5
DEBUG = [
    "Channel {0:02d}/0 : {0}[{0}] -> 7[7] via P2P/CUMEM",
    "AllReduce: opCount {0:x} sendbuff 0x7f1c00000000 recvbuff 0x7f1a00000000 count 262144 datatype 7 op 0 root 0",
    "Trees [0] 1/-1/-1->{0}->-1 [1] 1/-1/-1->{0}->-1 [2] 1/-1/-1->{0}->-1",
    "1048576 Bytes -> Algo 1 proto 2 time 31.{0:06d}",
    "NET/IB : Using [0]mlx5_0:1/IB [1]mlx5_1:1/IB [RO]; OOB eth0:192.0.2.{0}<0>",
]


def write_log(path, prefix, encoding, marker):
    """Debug lines of 64 ranks, which begin in the middle of each row."""
    lines = [f"node-{i // 8}:{100 + i}:{200 + i} [{i % 8}] {marker} " + DEBUG[i % 5].format(i) for i in range(64)]
    block = "".join(f"{line}\n{prefix}" for line in lines)
    with path.open("w", encoding=encoding) as log:
        log.write(f"{prefix}# size count type redop root" + 2 * " time algbw busbw #wrong" + f"\n{prefix}")
        for i in range(ROWS):
            log.write(f"{4 << i:12d}  {1 << i:12d}     float     sum      -1")
            log.write("" if marker == "NCCL INFO" else "\n")
            log.write(block * (BYTES // ROWS // len(block.encode(encoding)) + 1))
            log.write(2 * "    20.00    0.20    0.20       0" + f"\n{prefix}")
        log.write("# Out of bounds values : 0 OK\n")


def parse(program, path):
    """Seconds and peak bytes. GNU time starts it, since a child of Python would inherit Python's peak."""
    start = time.perf_counter()
    done = subprocess.run(["time", "-f", "%M", program, "perflog", "parse", path], capture_output=True, check=True)
    seconds = time.perf_counter() - start
    assert len(json.loads(done.stdout)["results"]) == ROWS
    return seconds, 1024 * int(done.stderr)


def scrape(path, encoding):
    row = re.compile(r"\s(\d+)\s+(\d+)\s+\w+\s+\w+\s+-?\d+(\s+[\d.]+){8}")
    start = time.perf_counter()
    with path.open(encoding=encoding) as log:
        rows = sum(1 for line in log if row.search(line))
    return time.perf_counter() - start, rows


def main():
    print("| Log | MB/s | Peak MB | Scraper's MB/s | Scraper's rows |\n|---|---|---|---|---|")
    for name, prefix, encoding, marker in (
        ("Plain", "", "utf-8", "NCCL INFO"),
        (
            "Timestamps, colour and launcher labels",
            "2026-01-02T03:04:05.1Z \x1b[36m[1,0]<stdout>:\x1b[0m",
            "utf-8",
            "NCCL INFO",
        ),
        ("UTF-16", "", "utf-16", "NCCL INFO"),
        ("Another program's messages", "", "utf-8", "trainer:"),
    ):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "debug.log"
            write_log(path, prefix, encoding, marker)
            size = path.stat().st_size / 1e6
            seconds, peaks = zip(*(parse(sys.argv[1], path) for _ in range(REPEATS)))
            peer, rows = scrape(path, encoding)
        speed = size / statistics.median(seconds)
        print(f"| {name} | {speed:.0f} | {max(peaks) / 1e6:.0f} | {size / peer:.0f} | {rows} of {ROWS} |")


if __name__ == "__main__":
    main()
