"""PyTorch's CUDA kernels on a real GPU. They are other people's, so they show whether the limits fit real hardware."""

import functools

import pytest
import torch
import torch.distributed as dist
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.bias import causal_lower_right
from torch.nn.attention.flex_attention import flex_attention

import rankcheck
from paged_flex import PagedFlex
from torch_kernels import int8_sum, sdpa

if not torch.cuda.is_available():
    pytest.skip("there is no GPU", allow_module_level=True)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

BACK_ENDS = {
    "flash": SDPBackend.FLASH_ATTENTION,
    "cudnn": SDPBackend.CUDNN_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
    "math": SDPBackend.MATH,
}
DATA = "normal uniform outliers tiny huge zero_groups position peaked offset_scores near_equal constant repeated"
SHAPES = {  # queries, keys, heads, head size, causal
    "prefill": (1024, 1024, 4, 128, True),
    "ragged": (333, 777, 3, 64, False),
    "wide": (200, 200, 2, 256, True),
    "decode": (1, 8192, 16, 128, False),
    "long": (64, 32768, 2, 64, False),
}


@functools.lru_cache(1)
def inputs_and_golden(shape, dtype, data):
    keys = dict(zip(("q_len", "kv_len", "heads", "head_dim", "causal"), SHAPES[shape]))
    keys |= dict(kv_heads=keys["heads"], batch=1, axes="bhsd", dtype=dtype, data=data)
    case = rankcheck.cases("smoke", op="attention", without=["steps"], set=keys)[0]
    return case.inputs("torch", device="cuda"), case.golden()


def run(back_end, q, k, v, causal, **options):
    square = q.shape[2] == k.shape[2]
    mask = causal_lower_right(q.shape[2], k.shape[2]) if causal and not square else None
    try:
        with sdpa_kernel(BACK_ENDS[back_end]):
            return sdpa(q, k, v, attn_mask=mask, is_causal=causal and square, **options)
    except RuntimeError as error:
        if "No available kernel" not in str(error):
            raise
        pytest.skip(f"{back_end} has no kernel for this")


@pytest.mark.parametrize("back_end", BACK_ENDS)
@pytest.mark.parametrize("data", DATA.split() + ["low_scores", "offset_values"])
@pytest.mark.parametrize("dtype", ["bf16", "fp16", "fp32"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_right_kernel_raises_no_alarm(shape, dtype, data, back_end, record_property):
    inputs, golden = inputs_and_golden(shape, dtype, data)
    report = golden.check(run(back_end, **inputs, causal=SHAPES[shape][4]))
    record_property("status", report.status)
    record_property("limit", report.limit)
    assert report.status != "fail", str(report)


@pytest.mark.parametrize("back_end", BACK_ENDS)
@pytest.mark.parametrize("dtype", ["bf16", "fp16"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_scale_that_is_off_by_one_in_a_hundred_fails(shape, dtype, back_end):
    inputs, golden = inputs_and_golden(shape, dtype, "normal")
    *_, size, causal = SHAPES[shape]
    assert golden.check(run(back_end, **inputs, causal=causal, scale=1.01 * size**-0.5)).status == "fail"


@pytest.mark.parametrize("queries", [1, 128])
def test_compiled_paged_flex_attention(queries):
    flex = PagedFlex(torch.bfloat16, [4096, 1000, 129], queries, 128, "cuda", torch.compile(flex_attention))
    golden = rankcheck.golden("paged_attention", **flex.case())
    golden.assert_right(flex())
    assert "a full last page" in str(golden.check(flex(kv_lens=[3968, 1000, 129])))


def test_watch_reads_a_model_on_the_gpu():
    layer = torch.nn.TransformerEncoderLayer(256, 4, dropout=0, batch_first=True, device="cuda", dtype=torch.bfloat16)
    with rankcheck.watch(quiet=True) as seen:
        layer(torch.randn(2, 300, 256, device="cuda", dtype=torch.bfloat16))
    assert len(seen.reports) == 1
    seen.assert_right()


def test_a_group_on_nccl(tmp_path):
    torch.cuda.set_device(0)
    dist.init_process_group("nccl", init_method=f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        x = torch.randn(8, 256, device="cuda").half()
        golden = rankcheck.golden("quant_allreduce", x=x, format="int8", group=dist.group.WORLD)
        golden.assert_right(int8_sum([x]))
        assert golden.check(1.01 * int8_sum([x])).failed_ranks == [0]
    finally:
        dist.destroy_process_group()
