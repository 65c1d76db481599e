"""Tensors as users have them."""

import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import torch

import rankcheck
from torch_kernels import attention, int8_sum, sdpa


def as_numpy(tensor):
    return tensor.float().numpy().astype(ml_dtypes.bfloat16)


class OnlyDlpack:
    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, **options):
        return self.tensor.__dlpack__(**options)


class OnAGpu(OnlyDlpack):
    """Gives its values only as a copy on the host, as DLPack's producers on a GPU do."""

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, max_version, dl_device, copy):
        assert dl_device == (1, 0) and copy
        return self.tensor.clone().__dlpack__(max_version=max_version)


def unaligned(tensor):
    records = np.zeros(tensor.shape, "u1,f4")
    records["f1"] = tensor.float().numpy()
    return records["f1"]


FORMS = {
    "requires_grad": lambda each: each.clone().requires_grad_() * 1,
    "transposed": lambda each: each.permute(3, 1, 0, 2).contiguous().permute(2, 1, 3, 0),
    "a slice": lambda each: each.repeat_interleave(3, 3)[..., 1::3],
    "negated view": lambda each: torch.complex(each.float(), -each.float()).conj().imag,
    "ml_dtypes": as_numpy,
    "reversed": lambda each: as_numpy(each.flip(2))[:, :, ::-1],
    "fortran": lambda each: np.asfortranarray(as_numpy(each)),
    "read-only": lambda each: np.broadcast_to(as_numpy(each), each.shape),
    "big-endian": lambda each: each.float().numpy().astype(">f4"),
    "unaligned": unaligned,
    "fp64": lambda each: each.double(),
    "jax": lambda each: jnp.asarray(as_numpy(each)),
    "dlpack": lambda each: OnlyDlpack(each.mT.contiguous().mT),
    "dlpack on a GPU": OnAGpu,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_same_values_gives_the_same_figures(qkv, form):
    out = sdpa(**qkv)
    plain = rankcheck.golden("attention", axes="bhsd", **qkv).check(out)
    inputs = {name: FORMS[form](each) for name, each in qkv.items()}
    report = rankcheck.golden("attention", axes="bhsd", dtype="bf16", **inputs).check(FORMS[form](out))
    assert plain.passed and plain.results[0].mae > 0 and report.results == plain.results


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
def test_dtype_is_that_of_the_first_input_or_a_frameworks_own_name_for_it(dtype):
    x = torch.ones(2, 3, dtype=getattr(torch, dtype))
    short = dtype.replace("bfloat", "bf").replace("float", "fp")
    assert rankcheck.golden("cdist", x1=x, x2=x.float()).keys["dtype"] == short
    for name in (x.dtype, np.dtype(dtype), np.dtype(dtype).type, getattr(jnp, dtype), dtype):
        assert rankcheck.golden("cdist", x1=x.double(), x2=x, dtype=name).keys["dtype"] == short


@pytest.mark.parametrize("name, short", [("float8_e4m3fn", "fp8_e4m3"), ("float8_e5m2", "fp8_e5m2")])
@pytest.mark.parametrize("form", ["torch", "numpy", "dlpack"])
def test_fp8_codes(name, short, form):
    codes = [(torch.randn(256, 4) * 9).to(getattr(torch, name)).T for _ in range(2)]
    scales = [torch.rand(4, 2) for _ in codes]
    out = sum(x.float() * scale.repeat_interleave(128, 1) for x, scale in zip(codes, scales)).half()
    convert = {"torch": lambda x: x, "numpy": lambda x: x.float().numpy().astype(name), "dlpack": OnlyDlpack}[form]
    golden = rankcheck.golden("quant_allreduce", x=list(map(convert, codes)), scales=scales, format=short, dtype="fp16")
    assert golden.check([out, out]) and golden.check([out, out * 1.01]).failed_ranks == [1]


def test_a_kernel_may_overwrite_its_inputs():
    x = [torch.randn(4, 256).half() for _ in range(3)]
    golden = rankcheck.golden("quant_allreduce", x=x)
    without_one = int8_sum(x[:2])
    for each in x:
        each.copy_(without_one)
    assert [each.rank for each in golden.check(x).suspects] == [2]


def test_a_mask_keeps_its_own_type(qkv):
    inputs = {name: each.transpose(1, 2) for name, each in qkv.items()}
    mask = torch.randn(48, 48) * 9
    golden = rankcheck.golden("attention", mask=mask, **inputs)
    assert golden.check(attention(mask=mask, **inputs)[0])
    assert not golden.check(attention(mask=mask.bfloat16(), **inputs)[0])
    seen = (mask > 0).expand(2, 4, 48, 48)
    assert rankcheck.golden("attention", mask=seen, **inputs).check(attention(mask=seen, **inputs)[0])


def test_rounding_an_input_is_said(qkv):
    with pytest.warns(rankcheck.RoundedInputWarning, match="rounding to bf16 changed .* input k"):
        golden = rankcheck.golden("attention", axes="bhsd", **qkv | {"k": qkv["k"].float() * (1 + 2**-12)})
    assert "note: case 'attention': rounding to bf16" in str(golden.assert_right(sdpa(**qkv)))


def test_keys_may_be_tensors_tuples_and_numpy_numbers():
    keys = dict(cu_seqlens=torch.tensor([0, 3, 8]), window=(np.int64(2), 0), scale=np.float32(0.5), causal=np.True_)
    found = rankcheck.golden("attention", **keys).keys
    assert [found[key] for key in keys] == [[0, 3, 8], [2, 0], 0.5, True]


def test_a_caller_that_flushes_subnormals_does_not_change_the_golden():
    x1, x2 = torch.tensor([[3e-40]]), torch.zeros(1, 1)
    assert torch.set_flush_denormal(True)
    try:
        golden = rankcheck.golden("cdist", x1=x1, x2=x2, p=1)
        assert golden.check(x1) and not golden.check(x2)
    finally:
        torch.set_flush_denormal(False)
