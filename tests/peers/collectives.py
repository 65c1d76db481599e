"""Attention and all-reduce on torch.distributed, with faults that can be planted in them.

Usage: collectives.py RANKS JOBS.json. Each job names a function of this file, its keywords, a case folder with exported
inputs, and the safetensors file to write, with {rank}. The ranks are processes of this machine.
"""

import json
import math
import os
import sys
import tempfile
from datetime import timedelta

import torch
import torch.distributed as dist
from safetensors.torch import load_file, save_file
from torch.distributed.tensor.experimental._context_parallel import _attention as context_parallel
from torch.nn.functional import rms_norm, scaled_dot_product_attention

FAULTY_RANK = 2
GROUP = 128
LARGEST_CODE = {"int8": 127, "fp8_e4m3": 448}


def here(fault):
    return fault if dist.get_rank() == FAULTY_RANK else None


def all_to_all(parts, lengths):
    """Sends part r to rank r, and returns what each rank sent here: `lengths[r]` rows from rank r."""
    received = parts[0].new_empty(sum(lengths), *parts[0].shape[1:])
    dist.all_to_all_single(received, torch.cat(parts), lengths, [len(part) for part in parts])
    return list(received.split(lengths))


def all_gather(tensor):
    ranks = dist.get_world_size()
    return all_to_all([tensor] * ranks, [len(tensor)] * ranks)


def ulysses_attention(q, k, v, causal, fault=None):
    """From [shard, heads, head_dim] to [shard, heads * head_dim]. Shards may differ in length."""
    ranks = dist.get_world_size()
    shards = torch.cat(all_gather(torch.tensor([len(q)]))).tolist()
    q, k, v = (all_to_all(x.chunk(ranks, dim=1), shards) for x in (q, k, v))
    if here(fault) == "values out of order":
        v.reverse()
    q, k, v = (torch.cat(x).transpose(0, 1)[None] for x in (q, k, v))
    if here(fault) == "padding key seen":
        k, v = (torch.cat([x, torch.zeros_like(x[:, :, :1])], dim=2) for x in (k, v))
    out = scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=True)[0].transpose(0, 1)
    heads = all_to_all(out.split(shards), [shards[dist.get_rank()]] * ranks)
    if here(fault) == "heads out of order":
        heads.reverse()
    return torch.cat(heads, dim=1).flatten(1)


def ring_attention(q, k, v, causal, dout=None, fault=None):
    """PyTorch's own ring, around its CPU flash kernel. It is a zigzag under a causal mask, and else contiguous."""
    context_parallel._cp_options.enable_load_balance = causal
    group = dist.group.WORLD
    flash = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    flash_backward = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward

    def forward(*operands, **options):
        out, lse = flash(*operands, **options)
        return out, lse / math.log(2) if here(fault) == "lse in base 2" else lse

    q, k, v = (x.transpose(0, 1)[None] for x in (q, k, v))
    out, lse = context_parallel._templated_ring_attention(group, 2, forward, q, k, v, causal)
    if dout is None:
        return {"out": out[0].transpose(0, 1), "lse": lse[0]}
    gradients = context_parallel._templated_ring_attention_backward(
        group, 2, flash_backward, dout.transpose(0, 1)[None], "grad_out", q, k, v, out, lse, causal, dropout_p=0.0
    )
    return {
        name: gradient[0].transpose(0, 1) * (1.02 if here(fault) == f"gain in {name}" else 1)
        for name, gradient in zip(("dq", "dk", "dv"), gradients)
    }


def quantize(groups, code, fault=None):
    """From fp32 [groups, GROUP] to a byte for each value and a scale for each group."""
    scales = groups.abs().amax(1, keepdim=True) / LARGEST_CODE[code]
    scales[scales == 0] = 1
    quotients = (groups / scales).clamp(-LARGEST_CODE[code], LARGEST_CODE[code])
    if code == "fp8_e4m3":
        return quotients.to(torch.float8_e4m3fn).view(torch.int8), scales
    return (quotients.trunc() if fault == "codes truncated" else quotients.round()).to(torch.int8), scales


def decode(codes, scales, code):
    return (codes.view(torch.float8_e4m3fn) if code == "fp8_e4m3" else codes).float() * scales


def quant_allreduce(x, code, algorithm, fault=None):
    """The sum over ranks of x [bs, hidden], where hidden is a multiple of GROUP."""
    codes, scales = quantize(x.float().view(-1, GROUP), code, here(fault))
    if here(fault) == "share lost":
        codes.zero_()
    if algorithm == "oneshot":
        codes, scales = all_gather(codes), all_gather(scales)
    else:
        ranks = dist.get_world_size()
        chunks = [len(chunk) for chunk in codes.tensor_split(ranks)]
        codes, scales = (all_to_all(part.split(chunks), [chunks[dist.get_rank()]] * ranks) for part in (codes, scales))
    if here(fault) == "scales out of order":
        scales.reverse()
    terms = [decode(*share, code) for share in zip(codes, scales)]
    total = sum(term.to(x.dtype) for term in terms) if fault == "narrow sum" else sum(terms)
    if algorithm == "twoshot":
        total = decode(*(torch.cat(all_to_all([part] * ranks, chunks)) for part in quantize(total, code)), code)
    return total.view_as(x).to(x.dtype)


def summed(x, reduce="sum"):
    total = x.clone()
    dist.all_reduce(total)
    return total / dist.get_world_size() if reduce == "avg" else total


def plain(x, op, reduce="sum", fault=None):
    """gloo's own collectives, in the type of x."""
    ranks = dist.get_world_size()
    x = torch.zeros_like(x) if here(fault) == "share lost" else x
    if op == "quant_allreduce":
        return summed(x, reduce)
    gathers = op == "quant_allgather"
    out = x.new_empty(len(x) * ranks if gathers else len(x) // ranks, x.shape[1])
    (dist.all_gather_into_tensor if gathers else dist.reduce_scatter_tensor)(out, x)
    return out


def allreduce_rmsnorm(x, residual_in, weight, fault=None):
    residual = summed(x) + residual_in
    out = rms_norm(residual, weight.shape, weight, eps=1e-6)
    return {"residual": residual, "out": out * 1.02 if here(fault) == "gain" else out}


def run_rank(rank, ranks, store, jobs):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{store}", timedelta(minutes=2), world_size=ranks, rank=rank)
    for job in jobs:
        inputs = load_file(f"{job['case']}/inputs_{rank}.safetensors")
        out = globals()[job["function"]](**inputs, **job["keywords"])
        outputs = out if isinstance(out, dict) else {"out": out}
        save_file({name: each.contiguous() for name, each in outputs.items()}, job["dump"].format(rank=rank))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with open(sys.argv[2]) as file, tempfile.TemporaryDirectory() as folder:
        ranks = int(sys.argv[1])
        # Forked ranks share one import of PyTorch.
        torch.multiprocessing.start_processes(
            run_rank, (ranks, f"{folder}/store", json.load(file)), ranks, start_method="fork"
        )
