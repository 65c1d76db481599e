"""torchao's and gguf's own quantizers: each passes under its name, and fails under the others'."""

import functools
import itertools

import gguf
import pytest
import torch
from torchao.prototype.mx_formats.config import ScaleCalculationMode
from torchao.prototype.mx_formats.mx_tensor import to_dtype, to_mx
from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor, per_tensor_amax_to_scale

import rankcheck

MX_FORMATS = {
    "fp8_e4m3": torch.float8_e4m3fn,
    "fp8_e5m2": torch.float8_e5m2,
    "fp6_e2m3": "fp6_e2m3",
    "fp6_e3m2": "fp6_e3m2",
    "fp4_e2m1": torch.float4_e2m1fn_x2,
}


def through_mx(rule, code, x):
    scales, codes = to_mx(x, MX_FORMATS[code], 32, ScaleCalculationMode(rule))
    return to_dtype(codes, scales, MX_FORMATS[code], 32, torch.float32)


def through_nvfp4(x):
    return NVFP4Tensor.to_nvfp4(x, per_tensor_scale=per_tensor_amax_to_scale(x.abs().max())).dequantize(torch.float32)


def through_gguf(kind, x):
    return torch.from_numpy(gguf.dequantize(gguf.quantize(x.float().numpy(), kind), kind))


PEERS = {
    **{
        (f"torchao-mx-{rule}", code): functools.partial(through_mx, rule, code)
        for rule, code in itertools.product(("floor", "rceil", "even", "ceil"), MX_FORMATS)
    },
    ("torchao-nvfp4", "fp4_e2m1"): through_nvfp4,
    ("gguf-q8_0", "int8"): functools.partial(through_gguf, gguf.GGMLQuantizationType.Q8_0),
    ("gguf-q4_0", "int4"): functools.partial(through_gguf, gguf.GGMLQuantizationType.Q4_0),
}


def shards(dtype, spread):
    """Two ranks' tensors, whose groups lie up to 10^spread apart."""
    gains = 10 ** -(spread * torch.rand(2, 64, 32, 1))
    x = torch.randn(2, 64, 32, 32) * gains
    x[..., 1] *= 2**-16  # in fp8, a scale that clips nothing shows only in the subnormal codes
    x = x.flatten(2).to(dtype)
    x[0, 0, :32] = 0
    return list(x)


def all_reduce(peer, x):
    return [sum(map(PEERS[peer], x)).to(x[0].dtype)] * len(x)


@pytest.mark.parametrize("peer", PEERS, ids="-".join)
def test_each_passes_under_its_own_name(peer):
    for dtype, spread in itertools.product((torch.bfloat16, torch.float32), (0, 6)):
        x = shards(dtype, spread)
        keys = dict(x=x, quantizer=peer[0], format=peer[1])
        rankcheck.golden("quant_allreduce", **keys).assert_right(all_reduce(peer, x))
        gathered = torch.cat([PEERS[peer](each) for each in x]).to(dtype)
        rankcheck.golden("quant_allgather", **keys).assert_right([gathered] * 2)


@pytest.mark.parametrize(
    "said", [peer for peer in PEERS if peer[1] in ("fp8_e4m3", "fp4_e2m1", "int8", "int4")], ids="-".join
)
def test_each_fails_under_the_others_names_and_the_report_gives_its_own(said):
    x = shards(torch.bfloat16, 2)
    golden = rankcheck.golden("quant_allreduce", x=x, quantizer=said[0], format=said[1])
    for name, code in PEERS.keys() - {said}:
        if "mx" in name and code != ("fp8_e4m3" if said[1] == "int8" else "fp4_e2m1" if said[1] == "int4" else said[1]):
            continue
        report = golden.check(all_reduce((name, code), x))
        assert report.status == "fail"
        if code == said[1] or ("mx" not in name and ("8" in code) == ("8" in said[1])):
            assert (f'"{name.rpartition("-")[2]}"' if "mx" in name else f'"{name}"') in report.results[0].looks_like


def test_a_hint_says_if_the_cases_own_keys_must_go():
    x = shards(torch.bfloat16, 2)
    report = rankcheck.golden("quant_allreduce", x=x, quantizer="torchao-nvfp4").check(
        all_reduce(("gguf-q4_0", "int4"), x)
    )
    assert report.results[0].looks_like.endswith('"gguf-q4_0", in place of all keys of the case\'s quantizer')


def test_torchaos_logarithm_in_fp32_is_no_false_alarm():
    x = torch.full((1, 32), 2.0**-50)
    x[0, 0] = 448 * 2.0**-40 * (1 + 2.0**-22)
    rankcheck.golden("quant_allgather", x=x, quantizer="torchao-mx-rceil").assert_right(
        through_mx("rceil", "fp8_e4m3", x)
    )
