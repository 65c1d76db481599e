"""bench-gpu on the emulator, and its PyTorch script on a stand-in."""

import math
import sys

import pytest

from harness import ROOT

SCRIPT = [sys.executable, ROOT / "tests/bench_gpu/beside_pytorch.py"]

# Each call takes 3 ms, or half of that if it is causal. It has no cuDNN back end.
STAND_IN = """
import contextlib, sys
from types import SimpleNamespace as Names

__version__, bfloat16, no_grad, clock = "0", None, contextlib.nullcontext, 0

class Event:
    def __init__(self, enable_timing): pass
    def record(self): self.at = clock
    def elapsed_time(self, later): return later.at - self.at

def attend(q, k, v, is_causal):
    global clock
    clock += 1.5 if is_causal else 3

def randn(shape, dtype, device): return Names(transpose=lambda a, b: None)

cuda = Names(Event=Event, synchronize=lambda: None, is_available=lambda: True, get_device_name=lambda: "a stand-in")
attention = Names(sdpa_kernel=contextlib.nullcontext, SDPBackend=Names(FLASH_ATTENTION=1))
nn = Names(attention=attention, functional=Names(scaled_dot_product_attention=attend))
sys.modules.update({"torch.nn": nn, "torch.nn.attention": attention})
"""


@pytest.mark.emulator
def test_emulated_figures_say_so_and_count_the_work(rc):
    run = rc(program="bench-gpu-sim").expect(0)
    assert "emulated, so these figures mean nothing" in run.stdout and run.stdout.count("(aim 0.8)") == 7
    assert run.column("kernel")[:3] == ["attention_mma", "attention_mma", "cudaMemcpyAsync"]
    assert run.column("kernel")[-12:] == ["cublasLtMatmul", "burn"] * 6 and run.stdout.count("(aim 0.9)") == 6
    flop, cache = 4 * 64 * 64 * 128, 2 * (2 * 32 * 128) * 2
    wire = [1024 + parts * (512 + scales) for scales in (4 * 4, 16) for parts in (1, 2, 8)]
    for row, work in zip(run.rows, [flop, flop / 2, 2048, *wire, cache, *[2 * 128**3] * 12], strict=True):
        unit = {"TFLOP/s": 1e6, "GB/s": 1e3}[row["unit"]]
        assert math.isclose(float(row["rate"]) * unit * float(row["time_us"]), work)
    assert "skipped, since our figures are emulated" in rc.start([*SCRIPT, run.out]).expect(0).stdout


@pytest.mark.emulator
def test_without_a_gpu_nothing_is_timed(rc):
    run = rc(program="bench-gpu", env={"CUDA_VISIBLE_DEVICES": ""}).expect(3)
    assert "nothing was timed" in run.stderr and not run.stdout and not run.out.exists()
    assert "usage" in rc("--fast", program="bench-gpu").expect(2).stderr


def test_the_script_gives_ratios_and_says_what_it_skipped(rc):
    assert "cannot read" in rc.start([*SCRIPT, "."]).expect(2).stderr
    (rc.folder / "results.csv").write_text(
        "kernel,variant,shape,time_us,rate,unit,device\n"
        "attention_mma,full,1x64x1x128,2000,30,TFLOP/s,card\n"
        "attention_mma,causal,1x64x1x128,2000,15,TFLOP/s,card\n"
    )
    env = {"PYTHONPATH": str(rc.folder), "PYTHONDONTWRITEBYTECODE": "1"}
    (rc.folder / "torch.py").write_text("raise ImportError")
    assert "skipped" in rc.start([*SCRIPT, "."], env=env).expect(0).stdout
    (rc.folder / "torch.py").write_text(STAND_IN)
    run = rc.start([*SCRIPT, ".", "--out", "peers"], rc.folder / "peers", env).expect(0)
    assert "ours is 1.50 times as fast (aim 1.0)" in run.stdout and "ours is 0.75" in run.stdout
    assert run.stdout.count("skipped") == 2 and run.column("rate") == ["20.0", "20.0"]
