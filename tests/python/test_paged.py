"""paged_attention against PyTorch: its paged flex_attention, with mistakes planted in it, and a plain gather."""

import pytest
import torch

import rankcheck
from paged_flex import PagedFlex
from torch_kernels import paged_attention

pytestmark = pytest.mark.filterwarnings("ignore:flex_attention called without")


@pytest.fixture(params=[torch.float32, torch.float16])
def flex(request):
    return PagedFlex(request.param, kv_lens=[96, 37, 5], queries=3, page_size=16)


def cause_of(golden, out):
    report = golden.check(out)
    assert report.status == "fail" and not report.results[0].hint
    return report.results[0].looks_like


def test_paged_flex_attention_passes_and_each_mistake_in_it_is_named(flex):
    golden = rankcheck.golden("paged_attention", **flex.case())
    golden.assert_right(flex())
    assert "a full last page is taken for an empty one" in cause_of(golden, flex(kv_lens=[80, 37, 5]))
    assert "misses its last key" in cause_of(golden, flex(kv_lens=[95, 36, 4]))
    assert "scaled by 0.0078" in cause_of(golden, flex(k_gain=1 / 16))
    assert "a last page that is not full" in cause_of(golden, flex(kv_lens=[96, 32, 5]))
    right, other = flex.pages.page_table[0, 2].item(), flex.pages.page_table[1, 0].item()
    for cache in (flex.k, flex.v):
        cache[:, :, 16 * right : 16 * right + 16] = cache[:, :, 16 * other : 16 * other + 16]
    assert f"entry 2 of request 0 is read from page {other}, and not from page {right}" in cause_of(golden, flex())


def test_scales_that_are_dropped_or_swapped_are_named(flex):
    flex.k, flex.v = ((4 * each).to(torch.float8_e4m3fn).to(each.dtype) for each in (flex.k, flex.v))
    case = flex.case()
    case |= {name: case[name].to(torch.float8_e4m3fn) for name in ("k_cache", "v_cache")}
    with pytest.raises(ValueError, match='k_cache holds fp8_e4m3, .* set kv_format = "fp8_e4m3"'):
        rankcheck.golden("paged_attention", **case)
    golden = rankcheck.golden("paged_attention", **case, kv_format="fp8_e4m3", k_scale=0.25, v_scale=0.5)
    golden.assert_right(flex(k_gain=0.25, v_gain=0.5))
    assert "k_scale is not applied" in cause_of(golden, flex(v_gain=0.5))
    assert "v_scale is not applied" in cause_of(golden, flex(k_gain=0.25))
    assert "values are multiplied by k_scale" in cause_of(golden, flex(k_gain=0.25, v_gain=0.25))
    assert "a wrong gain" in cause_of(golden, flex(k_gain=0.25, v_gain=0.51))
    assert "are swapped" in cause_of(golden, flex(k_gain=0.5, v_gain=0.25))


@pytest.mark.parametrize("case", rankcheck.cases("paged_attention"))
def test_a_right_kernel_passes_the_suite(case):
    out, lse = paged_attention(**case.inputs("torch"), **case.options)
    further = {"lse": lse if case.keys["lse"] else None, "alone": out if case.keys["batch_invariant"] else None}
    case.golden().assert_right(out, **further)


@pytest.mark.parametrize("dtype", ["bf16", "fp16"])
def test_a_cache_that_is_rounded_after_its_scale_must_be_declared(dtype):
    keys = dict(dtype=dtype, data="peaked", q_lens=[16, 30])
    case = rankcheck.cases("acceptance", only="paged-fp8", set=keys)[0]
    exact, rounded = (paged_attention(**case.inputs("torch"), **case.options, rounds=way)[0] for way in (False, True))
    report = case.golden().check(rounded)
    assert report.status == "fail" and "rounded_cache = true" in report.results[0].hint
    declared = case.golden(arithmetic={"rounded_cache": True})
    declared.assert_right(rounded)
    declared.assert_right(exact)
    assert not declared.check(paged_attention(**case.inputs("torch"), **case.options | {"k_scale": 0.0216})[0])


def test_a_replayed_rounding_of_q_leaves_k_scale_with_the_keys():
    case = rankcheck.cases("acceptance", only="paged-fp8", set=dict(dtype="bf16", data="peaked", scale=0.11))[0]
    inputs = case.inputs("torch")
    inputs["q"] = (inputs["q"].float() * 0.11).bfloat16()
    out = paged_attention(**inputs, **case.options | {"scale": 1})[0]
    assert not case.golden().check(out)
    assert "replays the declared rounding" in str(case.golden(arithmetic={"scaled_q": True}).assert_right(out))


def test_heads_or_rows_of_the_table_that_are_mixed_up_are_named():
    case = rankcheck.cases("acceptance", only="paged-fp8")[0]
    inputs, golden = case.inputs("torch"), case.golden()
    tiled = {name: inputs[name].float().repeat(1, 3, 1, 1) for name in ("k_cache", "v_cache")}
    assert "h % kv_heads" in cause_of(golden, paged_attention(**inputs | tiled, **case.options)[0])
    first_row = {"block_table": inputs["block_table"][[0, 0]]}
    assert "the first request's row" in cause_of(golden, paged_attention(**inputs | first_row, **case.options)[0])
