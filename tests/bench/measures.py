"""Times rankcheck and its peers, one at a time on the same cores. Each figure is the best of several runs."""

import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
MPIRUN = HERE.parents[1] / "scripts/local-mpirun.sh"
CORES = len(os.sched_getaffinity(0))
REPEATS = 10
ENOUGH_SECONDS = 10  # of one measure, after which it is not repeated


class CouldNotRun(Exception):
    pass


def run(*command, folder=None):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, cwd=folder)
    if done.returncode != 0:
        last_line = (done.stderr.strip() or done.stdout.strip()).rpartition("\n")[2]
        raise CouldNotRun(f"exit status {done.returncode}: {last_line}")
    return done


def several(measure):
    results, start = [], time.perf_counter()
    while len(results) < REPEATS and time.perf_counter() - start < ENOUGH_SECONDS:
        results.append(measure())
    return results


def seconds_of(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def best_seconds(call):
    return min(several(lambda: seconds_of(call)))


def with_peak_memory(*command, folder=None):
    """Seconds, peak MiB and output. GNU time starts it, since a child of Python would inherit Python's peak."""
    start = time.perf_counter()
    done = run("time", "-f", "%M", *command, folder=folder)
    return time.perf_counter() - start, int(done.stderr.split()[-1]) / 1024, done.stdout


@functools.cache
def torch_attention(dtype, q_len=4096, kv_len=4096, heads=8, kv_heads=8, causal=False):
    """The fused kernel, in the layout that it prefers. Heads that share keys are given to it as more queries."""
    import torch

    torch.set_num_threads(CORES)
    lengths = (q_len * heads // kv_heads, kv_len, kv_len)
    q, k, v = (torch.randn(1, kv_heads, length, 128).to(getattr(torch, dtype)) for length in lengths)
    with torch.inference_mode():
        return best_seconds(lambda: torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal))


def torch_attention_backward(tokens, heads):
    """The fused kernel's backward pass alone, in fp64."""
    import torch

    torch.set_num_threads(CORES)
    leaves = [torch.randn(1, heads, tokens, 128, dtype=torch.float64, requires_grad=True) for _ in "qkv"]
    out = torch.nn.functional.scaled_dot_product_attention(*leaves)
    dout = torch.randn_like(out)
    return best_seconds(lambda: torch.autograd.grad(out, leaves, dout, retain_graph=True))


def torch_paged_decode(requests, tokens, heads, kv_heads, page_size=16):
    """fp64 values from a bf16 cache, a request at a time. Heads that share keys are given as more queries."""
    import torch

    torch.set_num_threads(CORES)
    own = torch.randn(tokens // page_size, page_size, kv_heads, 128).bfloat16()
    caches = [own.repeat(requests, 1, 1, 1) for _ in "kv"]
    table = torch.randperm(len(caches[0])).view(requests, -1)
    q = torch.randn(requests, 1, kv_heads, heads // kv_heads, 128).double()

    def attend():
        for queries, pages in zip(q, table):
            k, v = (cache[pages].flatten(0, 1).transpose(0, 1).double()[None] for cache in caches)
            torch.nn.functional.scaled_dot_product_attention(queries, k, v)

    with torch.inference_mode():
        return best_seconds(attend)


def scipy_cdist():
    import numpy as np
    from scipy.spatial.distance import cdist

    x1, x2 = np.random.default_rng(1).standard_normal((2, 2048, 128))
    out = np.zeros((2048, 2048))
    return best_seconds(lambda: cdist(x1, x2, out=out))


def write_cann_folder(folder, ranks, count):
    """Outputs that pass: one element in a hundred is a step away from its golden."""
    import numpy as np

    folder.mkdir(parents=True)
    golden = (np.random.default_rng(1).standard_normal(count, "f4").view("u4") >> 16).astype("u2")
    for rank in range(ranks):
        actual = golden.copy()
        actual[rank::100] ^= 1
        golden.tofile(folder / f"output_cpu_{rank}.bin")
        actual.tofile(folder / f"output_npu_{rank}.bin")
    os.sync()  # or writing them out would take a core from what is timed


class Programs:
    """The measures that need the programs in a build's bin folder."""

    def __init__(self, folder):
        self.folder = Path(folder).resolve()
        self.rankcheck = self.folder / "rankcheck"

    def repetitions(self, name, count):
        flags = (f"--benchmark_filter=^{name}/", f"--benchmark_repetitions={count}", "--benchmark_format=json")
        found = json.loads(run(self.folder / "benchmarks", *flags).stdout)["benchmarks"]
        return [each | {"seconds": each["real_time"] / 1e9} for each in found if each["run_type"] == "iteration"]

    def call(self, name, count=REPEATS):
        return min(each["seconds"] for each in self.repetitions(name, count))

    @functools.cache
    def peak(self, dtype):
        """FLOP a second, and the vector target."""
        return max(
            (each["flop"] / each["seconds"], each["label"]) for each in self.repetitions(f"fma_peak/{dtype}", 30)
        )

    def golden_and_memory(self, op, **keys):
        """The least seconds and the most MiB."""

        def once():
            settings = [f"--set={key}={value}" for key, value in keys.items()]
            with tempfile.TemporaryDirectory() as out:
                return with_peak_memory(self.rankcheck, "golden", f"--op={op}", *settings, "--out", out)

        seconds, peaks, _ = zip(*several(once))
        return min(seconds), max(peaks)

    def golden(self, **keys):
        return self.golden_and_memory("attention", **keys)[0]

    def compare_cann(self, ranks=8, rows=4096, hidden=8192):
        """The least seconds and the most MiB: ours, then NumPy's."""
        with tempfile.TemporaryDirectory() as root:
            folder = Path(root) / f"golden/quantallreduce_bench_{rows}_{hidden}"
            write_cann_folder(folder, ranks, rows * hidden)
            command = (self.rankcheck, "compare-cann", "bench", rows, hidden, "bfloat16_t", ranks)
            ours = several(lambda: with_peak_memory(*command, folder=root))
            peer = several(lambda: with_peak_memory(sys.executable, HERE / "cann_method.py", folder, ranks))
        return (
            (min(seconds for seconds, _, _ in ours), max(peak for _, peak, _ in ours)),
            (min(float(printed) for _, _, printed in peer), max(peak for _, peak, _ in peer)),
        )

    def sweep(self, collective, *flags):
        """The mean seconds of a call out of place, on 64 MiB and 2 ranks."""
        with tempfile.TemporaryDirectory() as out:
            command = (self.rankcheck, "bench", collective, "--backend=cpu", "-b", "64M", "-e", "64M", "-c", 0, *flags)
            run(MPIRUN, "-n", 2, *command, "--out", out)
            return json.loads((Path(out) / "bench.json").read_text())["results"][0]["out_of_place"]["time"] / 1e6

    def large_all_reduce(self):
        """The seconds of a whole run on 2 ranks, and the MiB that a rank takes beyond the operator's buffers."""
        buffers = 2 * 1024 + 3 * 256 * (1 + 4 / 128)  # x and out, and three copies of the codes and scales
        with tempfile.TemporaryDirectory() as out:
            case = ("models", "--only=allreduce-1GiB-int8", "--keep=none", "--backend=cpu", "--out", out)
            seconds, peak, _ = with_peak_memory(MPIRUN, "-n", 2, self.rankcheck, "run", *case)
        return seconds, peak - buffers

    @functools.cache
    def bare_all_reduce(self):
        """The mean seconds of a call, by its form."""
        runs = several(lambda: json.loads(run(MPIRUN, "-n", 2, self.folder / "bare-allreduce").stdout))
        return {form: min(each[form] for each in runs) for form in runs[0]}
