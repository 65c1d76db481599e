"""Bad input raises ValueError or TypeError, which says what was expected. Nothing else may happen."""

import contextlib

import ml_dtypes
import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import rankcheck

X = np.ones((1, 4, 2, 8), "f2")
QKV = dict(q=X, k=X, v=X)
ENDLESS = []
ENDLESS.append(ENDLESS)


@pytest.mark.parametrize(
    "op, arguments, message",
    [
        ("atention", {}, "did you mean 'attention'"),
        (3, {}, "op must be a str, not int"),
        ("attention", dict(QKV, casual=True), "unknown input or key 'casual'; did you mean 'causal'"),
        ("attention", dict(q=X, k=X), "give all of q, k, v"),
        ("attention", dict(QKV, q=X[0]), r"q has shape \[4, 2, 8\], but must be \[batch, tokens, heads, head_dim\]"),
        ("attention", dict(QKV, v=X[:, :3]), r"v has shape \[1, 3, 2, 8\], but this case needs \[1, 4, 2, 8\]"),
        ("attention", dict(QKV, heads=3), "heads is 3, but the inputs make it 2"),
        ("attention", dict(QKV, q=X.astype("f8")), "q is fp64, so give the type of the output"),
        ("attention", dict(QKV, k=X.astype("c8")), "k cannot be read: its type is complex64"),
        ("attention", dict(QKV, k=torch.ones(2, dtype=torch.cfloat)), "k cannot be read: unknown type 'complex64'"),
        ("attention", dict(QKV, k=torch.ones(2, device="meta")), "k cannot be read: it is not a dense tensor"),
        ("attention", dict(QKV, k=torch.eye(2).to_sparse()), "not a dense tensor"),
        ("attention", dict(QKV, k=X.tolist()), "k of rank 0 must be a tensor"),
        ("attention", dict(QKV, k=X * np.inf), r"k holds inf at \[0, 0, 0, 0\], but inputs must be finite"),
        ("attention", dict(QKV, k=X[:, :0]), "k is empty"),
        ("attention", dict(QKV, k=np.broadcast_to(X[:, :1], (1, 2**40, 2, 8))), "cannot fit in memory"),
        ("attention", dict(q_len=2**30, heads=64), "cannot fit in memory"),
        ("attention", dict(QKV, causal=1), "causal must be true or false, not 1"),
        ("attention", dict(QKV, window=ENDLESS), "window is nested more than 8 deep"),
        ("attention", dict(QKV, scale=object()), "scale must be a number"),
        ("attention", dict(batch=10**30), "batch must lie between"),
        ("attention", dict(QKV, arithmetic="bf16"), "arithmetic must be a dict"),
        ("attention", dict(QKV, arithmetic={"score": "bf16"}), "did you mean 'scores'"),
        ("attention", dict(QKV, process_group=1), "group must be a ProcessGroup"),
        ("attention", dict(QKV, q=[X, X]), "the input 'k' has 1 tensor, but the case has 2 ranks"),
        ("quant_allreduce", dict(x=[X[0, 0]] * 2, ranks=3), "the input 'x' has 2 tensors, but the case has 3 ranks"),
        ("quant_allreduce", dict(x=[]), "x is an empty list"),
    ],
)
def test_a_bad_case(op, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rankcheck.golden(op, **arguments)


@pytest.mark.parametrize(
    "outputs, named, message",
    [
        ((), {}, "the output 'out' is missing"),
        ((X, X, X), {}, "3 outputs were given without names"),
        ((X,), {"out": X}, "given twice"),
        ((X,), {"causal": X}, "unknown output 'causal'"),
        (([X, X],), {}, "the output 'out' has 2 tensors, but the case has 1 rank"),
        ((X.swapaxes(1, 2),), {}, r"out has shape \[1, 2, 4, 8\], but the golden has \[1, 4, 2, 8\]"),
        ((X.astype(ml_dtypes.bfloat16),), {}, "bf16, which cannot hold every fp16 value"),
        ((1.0,), {}, "out must be a tensor"),
    ],
)
def test_a_bad_output(outputs, named, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rankcheck.golden("attention", **QKV).check(*outputs, **named)


# Sizes are either small or impossible, so that no example takes long.
NUMBERS = st.integers(-2, 9) | st.sampled_from([2**31, 2**40, -(2**63), 2**63, 10**40]) | st.floats()
WORDS = st.sampled_from("bf16 fp16 fp32 bhsd float bool int8 int4 e8m0 ring none huge dtype".split())
TEXTS = WORDS | st.text(st.characters(), max_size=5)
TYPES = ["f2", "f4", ">f4", "f8", "g", "i1", "u8", "?", "c8", "U1", "M8[s]", "u1,f4"]
NARROW = [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float6_e2m3fn, ml_dtypes.int4, ml_dtypes.float4_e2m1fn]
SHAPES = arrays.array_shapes(min_dims=0, max_dims=5, min_side=0, max_side=3)
TENSORS = st.one_of(
    arrays.arrays(st.sampled_from(TYPES).map(np.dtype), SHAPES),
    st.builds(np.ones, SHAPES, st.sampled_from(NARROW)),
    st.builds(lambda shape, dtype: torch.ones(shape).to(dtype), SHAPES, st.sampled_from([torch.half, torch.int16])),
)
VALUES = st.recursive(
    st.one_of(NUMBERS, TEXTS, st.booleans(), st.none(), st.binary(max_size=2), TENSORS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["append", "keep", 1]), inner),
    max_leaves=5,
)
RIGHT = {
    "attention": QKV,
    "attention_backward": QKV | dict(dout=X),
    "ring_attention": dict(q=[X[0]] * 2, k=[X[0]] * 2, v=[X[0]] * 2),
    "cdist": dict(x1=X[0, 0], x2=X[0, 1]),
    "paged_attention": dict(q=X[0, :1], k_cache=X, v_cache=X, block_table=np.zeros((1, 1), "i4"), kv_lens=[3]),
    "quant_allreduce": dict(x=[X[0, 0], X[0, 1]]),
    "quant_reduce_scatter": dict(x=[X[0, 0], X[0, 1]]),
    "quant_allgather": dict(x=[X[0, 0], X[0, 1, :0]]),
    "allreduce_rmsnorm": dict(x=[X[0, 0]] * 2, residual_in=[X[0, 1]] * 2, weight=[X[0, 0, 0]] * 2),
    "ulysses_attention": dict(q=[X[0]] * 2, k=[X[0]] * 2, v=[X[0]] * 2),
    "ulysses_exchange": dict(x=[X[0]] * 2),
}
FUZZ = settings(
    max_examples=250, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("op", rankcheck.operators())
@FUZZ
@given(data=st.data())
def test_any_change_of_a_right_call_gives_a_golden_or_a_refusal(op, data):
    operator = rankcheck.operators()[op]
    names = st.sampled_from([*operator.keys, *operator.inputs, *operator.optional_inputs, "seed", "name"])
    changes = data.draw(st.dictionaries(names, st.one_of(NUMBERS, TEXTS, VALUES), max_size=2))
    declared = data.draw(st.none() | st.dictionaries(st.sampled_from(operator.arithmetic or ["x"]), VALUES, max_size=1))
    try:
        golden = rankcheck.golden(op, **data.draw(st.sampled_from([RIGHT[op], {}])) | changes, arithmetic=declared)
    except (ValueError, TypeError) as error:
        assert "incompatible" not in str(error) and "std::" not in str(error)
        return
    with contextlib.suppress(ValueError, TypeError):
        assert golden.check(data.draw(VALUES)).status in ("pass", "fail", "unchecked")


@FUZZ
@given(arrays.arrays("f2", X.shape))
def test_any_values_of_an_output_get_a_verdict(out):
    report = rankcheck.golden("attention", **QKV).check(out)
    assert report.status == "fail" or np.allclose(out, 1, atol=2e-3)
    assert report.status.upper() in report._repr_html_()
