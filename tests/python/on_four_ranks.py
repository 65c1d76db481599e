"""Run by torchrun: each process writes what each check told it into RANK.json."""

import json
from pathlib import Path

import torch
import torch.distributed as dist

import rankcheck
from torch_kernels import attention, sdpa, through_int8

dist.init_process_group("gloo")
RANK, WORLD = dist.get_rank(), dist.group.WORLD
torch.manual_seed(RANK)
X = torch.randn(4, 256).half()
QKV = {name: torch.randn(1, 2, 24, 16).bfloat16() for name in "qkv"}


def summed(x, group=WORLD):
    total = through_int8(x)
    dist.all_reduce(total, group=group)
    return total.half()


def of_sum(out, x=X, group=WORLD, **keys):
    return rankcheck.golden("quant_allreduce", x=x, format="int8", group=group, **keys).check(out)


def of_attention(out, **outputs):
    return rankcheck.golden("attention", axes="bhsd", group=WORLD, **QKV).check(out, **outputs)


def of_ulysses(gain):
    golden = rankcheck.golden("ulysses_attention", seq_len=42, heads=4, head_dim=16, group=WORLD, **own_shard())
    whole = {name: each[None] for name, each in whole_sequence().items()}
    return golden.check(attention(**whole)[0][0].flatten(1).tensor_split(4)[RANK] * gain)


def whole_sequence():
    generator = torch.Generator().manual_seed(9)
    return {name: torch.randn(42, 4, 16, generator=generator).bfloat16() for name in "qkv"}


def own_shard():
    return {name: each.tensor_split(4)[RANK] for name, each in whole_sequence().items()}


def of_pairs():
    own, _ = dist.new_subgroups(2)
    return of_sum(summed(X, own) * (2 if RANK == 3 else 1), group=own)


def saved():
    report = of_sum(TOTAL * (2 if RANK == 2 else 1))
    report.save(f"saved{RANK}")
    return report


TOTAL = summed(X)
CHECKS = {
    "right sum": lambda: of_sum(TOTAL),
    "wrong sum": saved,
    "lost share": lambda: of_sum(summed(X * 1e-3 if RANK == 1 else X)),
    "right attention": lambda: of_attention(sdpa(**QKV)),
    "wrong attention": lambda: of_attention(sdpa(**QKV, is_causal=RANK == 3)),
    "right ulysses": lambda: of_ulysses(1),
    "wrong ulysses": lambda: of_ulysses(1.1 if RANK == 1 else 1),
    "both groups": lambda: rankcheck.golden("quant_allreduce", x=X, group=64, process_group=WORLD).check(TOTAL),
    "pairs": of_pairs,
    "no tensor": lambda: of_sum(TOTAL, x="x" if RANK == 1 else X),
    "another shape": lambda: of_sum(TOTAL, x=X[:2] if RANK == 2 else X),
    "NaN": lambda: of_sum(TOTAL, x=X * torch.nan if RANK == 3 else X),
    "another key": lambda: of_sum(TOTAL, algorithm="ring" if RANK == 2 else "oneshot"),
    "unknown key": lambda: of_sum(TOTAL, **({"grop": 1} if RANK == 0 else {})),
    "output's shape": lambda: of_attention(sdpa(**QKV)[..., : 8 if RANK == 2 else 16]),
    "no output": lambda: of_sum(None if RANK == 3 else TOTAL),
    "one more output": lambda: of_attention(sdpa(**QKV), **({"lse": X} if RANK == 1 else {})),
    "afterwards": lambda: of_sum(TOTAL),
}

told = {}
for name, check in CHECKS.items():
    try:
        report = check()
        told[name] = [report.status, report.failed_ranks, [each.rank for each in report.suspects], str(report)]
    except (ValueError, TypeError) as error:
        told[name] = f"{type(error).__name__}: {error}"
Path(f"{RANK}.json").write_text(json.dumps(told))
dist.destroy_process_group()
