"""Prints each speed target beside its peer. Exits 1 if a row could not run; a missed target is only printed.

Usage: targets.py build/bin [ROW...]
"""

import functools
import itertools
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import network
import perflog_speed
import python_speed
from made_up_fleet import store_cluster
from measures import CORES, CouldNotRun, Programs, scipy_cdist, several, torch_attention, torch_paged_decode
from measures import torch_attention_backward, with_peak_memory


class Line(NamedTuple):
    work: str
    seconds: float
    peer: str
    peer_seconds: float
    target: str = ""
    least_ratio: float = 0
    also: str = ""  # what else the target names, as measured
    also_met: bool = True

    def __str__(self):
        ratio = self.peer_seconds / self.seconds
        result = "" if not self.target else "met" if ratio >= self.least_ratio and self.also_met else "MISSED"
        times = (f"{self.seconds:.3g} s", f"{self.peer}: {self.peer_seconds:.3g} s")
        return table_row(self.work, *times, f"{ratio:.2f}x", self.also, self.target, result)


def table_row(*cells):
    return "| " + " | ".join(cells) + " |"


def attention_flop(tokens, heads):
    return 4 * tokens * tokens * heads * 128


def beside_peak(programs, work, call, bits):
    seconds = programs.call(call)
    share = attention_flop(4096, 8) / seconds / programs.peak(f"fp{bits}")[0]
    peer = (f"PyTorch fp{bits}", torch_attention(f"float{bits}"))
    return Line(work, seconds, *peer, "1x, 70% of peak", 1, f"{share:.0%} of peak", share >= 0.7)


def golden_values(programs):
    yield beside_peak(programs, "Attention golden, values only", "attention_golden", 64)


def golden_command(programs):
    seconds = programs.golden(q_len=4096, heads=8, head_dim=128)
    yield Line("The whole `golden` command", seconds, "PyTorch fp64", torch_attention("float64"), "0.5x", 0.5)


def verdict(programs):
    seconds = programs.call("attention_verdict")
    yield Line("Golden and verdict in memory", seconds, "PyTorch fp64", torch_attention("float64"), "0.67x", 1 / 1.5)


def python(programs):
    for shape, most in (((1, 8, 2048, 128), 1.5), ((1, 4, 128, 64), 2)):
        passing, failing, peer = python_speed.check_seconds(shape)
        also = (f"a failure takes {failing / passing:.1f} times as long", failing <= 2 * passing)
        yield Line(f"Python, {shape[1:]}", passing, "`assert_close`", peer, f"{1 / most:.2f}x; twice", 1 / most, *also)
    seconds, growth = python_speed.many_checks(10_000)
    yield table_row(
        "Python, 10,000 checks",
        f"{seconds:.3g} s",
        "",
        "",
        f"grew {growth:.1f} MiB",
        "1 MiB",
        "met" if growth < 1 else "MISSED",
    )


def wan(programs):
    seconds = programs.golden(q_len=75600, heads=5, head_dim=128, distinct_queries=256)
    dense = torch_attention("float64") * attention_flop(75600, 5) / attention_flop(4096, 8)
    yield Line("Golden of a rank's share of Wan2.1", seconds, "dense, at PyTorch's fp64 rate", dense, "50x", 50)


def backward_golden(programs):
    seconds = programs.call("backward_golden")
    yield Line("Golden of the gradients", seconds, "PyTorch fp64", torch_attention_backward(2048, 8), "0.33x", 1 / 3)


def ring_golden(programs):
    dense = torch_attention("float64") * attention_flop(2**20, 1) / 8 / attention_flop(4096, 8)
    peer = ("dense, at PyTorch's fp64 rate", dense)
    yield Line("Golden of a rank of a ring", programs.call("ring_golden", 3), *peer, "50x", 50)


def paged_golden(programs):
    heads = dict(heads=32, kv_heads=8)
    seconds, peak = programs.golden_and_memory("paged_attention", kv_lens=[32768] * 16, head_dim=128, **heads)
    peer = ("PyTorch fp64", torch_paged_decode(16, 32768, **heads))
    yield Line("Golden of paged decoding", seconds, *peer, "0.5x, 1 GiB", 0.5, f"{peak:.0f} MiB", peak <= 1024)


def compare_cann(programs):
    (seconds, peak), (peer, peer_peak) = programs.compare_cann()
    memory = f"{peak:.0f} MiB against {peer_peak:.0f}"
    yield Line("`compare-cann`", seconds, "NumPy", peer, "10x, under 128 MiB", 10, memory, peak < 128)


def attention(programs):
    yield beside_peak(programs, "CPU attention in bf16", "attention_kernel/dense", 32)


def attention_shapes(programs):
    for name, shape in {
        "causal": (4096, 4096, 8, 8, True),
        "long_rows": (2048, 75600, 1, 1),
        "decode": (1, 32768, 8, 8),
        "grouped_decode": (1, 32768, 64, 8),
        "decode_in_fours": (1, 32768, 32, 8),
        "tiny": (8, 8, 2, 2),
    }.items():
        seconds = programs.call(f"attention_kernel/{name}")
        peer = ("PyTorch fp32", torch_attention("float32", *shape))
        target = ("1x", 1) if name in ("grouped_decode", "decode_in_fours") else ()
        yield Line(f"CPU attention, {name.replace('_', ' ')}", seconds, *peer, *target)


def int8_all_reduce(programs):
    seconds = min(several(lambda: programs.sweep("quant_allreduce", "--set=format=int8")))
    form, peer = min(programs.bare_all_reduce().items(), key=lambda each: each[1])
    yield Line("int8 all-reduce of 64 MiB", seconds, form, peer, "1.5x", 1.5)


def int8_over_network(_):
    for between_hosts, gbit in itertools.product((True, False), (4, 16)):
        seconds, peer = network.all_reduce_seconds(gbit, between_hosts)
        work = f"int8 all-reduce of 32 MiB, {'two hosts' if between_hosts else 'loopback'} at {gbit} Gbit/s"
        yield Line(work, seconds, "MPI_Allreduce", peer, *(("3.8x", 3.8) if gbit == 4 else ()))


def large_all_reduce(programs):
    seconds, beyond = programs.large_all_reduce()
    memory = (f"{beyond:.0f} MiB beyond its buffers", "1 GiB", "met" if beyond <= 1024 else "MISSED")
    yield table_row("`run` of 1 GiB in int8", f"{seconds:.3g} s", "", "", *memory)


def all_reduce(programs):
    seconds = min(several(lambda: programs.sweep("all_reduce")))
    peer = programs.bare_all_reduce()["MPI_Allreduce"]
    yield Line("`bench all_reduce` at 64 MiB", seconds, "MPI_Allreduce", peer, "within 5%", 1 / 1.05)


def cdist(programs):
    yield Line("cdist golden", programs.call("cdist_golden", 15), "SciPy", scipy_cdist(), "5x", 5)


def perflog(programs):
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "debug.log"
        perflog_speed.write_log(log, "", "utf-8", "NCCL INFO")
        seconds, peaks = zip(*several(functools.partial(perflog_speed.parse, programs.rankcheck, log)))
        peer = min(several(lambda: perflog_speed.scrape(log, "utf-8")[0]))
        speed, peak = log.stat().st_size / 1e6 / min(seconds), max(peaks) / 1e6
    figures = (f"{speed:.0f} MB/s, {peak:.0f} MB", speed >= 100 and peak < 100)
    yield Line("`perflog parse` of 200 MB", min(seconds), "a scraper", peer, "100 MB/s, under 100 MB", 0, *figures)


def fleet(programs):
    def read(hosts):
        with tempfile.TemporaryDirectory() as folder:
            results = store_cluster(Path(folder) / "results", hosts, sound=True)
            outs = (Path(folder) / f"out{number}" for number in itertools.count())
            runs = several(lambda: with_peak_memory(programs.rankcheck, "fleet", results, "--out", next(outs)))
        return min(seconds for seconds, _, _ in runs), max(peak for _, peak, _ in runs)

    (seconds, peak), (tenth, _) = read(1000), read(100)
    figures = (f"{seconds / tenth:.1f} times as long, {peak:.0f} MiB", seconds <= 12 * tenth and peak < 256)
    yield Line("`fleet` of 1,000 hosts of 8 GPUs", seconds, "100 hosts", tenth, "12 times, 256 MiB", 0, *figures)


ROWS = {
    row.__name__.replace("_", "-"): row
    for row in (
        golden_values,
        golden_command,
        verdict,
        python,
        wan,
        backward_golden,
        ring_golden,
        paged_golden,
        compare_cann,
        attention,
        attention_shapes,
        int8_all_reduce,
        int8_over_network,
        all_reduce,
        large_all_reduce,
        cdist,
        perflog,
        fleet,
    )
}


def main(folder, *chosen):
    for name in chosen:
        if name not in ROWS:
            sys.exit(f"no row is named '{name}'; the rows are {', '.join(ROWS)}")
    programs = Programs(folder)
    (fp64, target), (fp32, _) = programs.peak("fp64"), programs.peak("fp32")
    print(f"FMA peak of {CORES} cores with {target}: {fp64 / 1e9:.0f} GFLOP/s in fp64, {fp32 / 1e9:.0f} in fp32\n")
    print(table_row("Work", "Time", "Peer", "Speed-up", "Also", "Target", "Result"))
    print("|---" * 7 + "|", flush=True)
    status = 0
    for name in chosen or ROWS:
        try:
            for line in ROWS[name](programs):
                print(line, flush=True)
        except CouldNotRun as error:
            print(table_row(name, "", "", "", str(error), "", "COULD NOT RUN"), flush=True)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
