"""Attention on the q, k and v of every layer of GPT-2: our kernels, PyTorch's, and faults planted in PyTorch's."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from transformers import AutoModel, AutoTokenizer

MODEL = "openai-community/gpt2"
TEXT = Path("/usr/share/common-licenses/GPL-3")
LAYERS, HEADS, HEAD_DIM = 12, 12, 64
DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}


@pytest.fixture(scope="module")
def layers(request):
    """For each layer, q, k and v [1, tokens, heads, head_dim] of the model in fp32."""
    tokens = request.config.getoption("--tokens")
    text = " ".join(TEXT.read_text().split())
    ids = AutoTokenizer.from_pretrained(MODEL)(text, truncation=True, max_length=tokens, return_tensors="pt").input_ids
    model = AutoModel.from_pretrained(MODEL, dtype=torch.float32)
    projected = []
    for block in model.h:
        block.attn.c_attn.register_forward_hook(lambda module, inputs, output: projected.append(output))
    with torch.no_grad():
        model(ids)
    assert len(projected) == LAYERS
    return [qkv.view(1, tokens, 3, HEADS, HEAD_DIM).unbind(2) for qkv in projected]


@pytest.fixture(scope="module")
def cases(rc, layers):
    """The files hold fp32, which each case rounds to its type."""
    cases = []
    for layer, qkv in enumerate(layers):
        inputs = {name: f"{name}{layer}.npy" for name in "qkv"}
        for file, tensor in zip(inputs.values(), qkv):
            np.save(rc.folder / file, tensor.numpy())
        for dtype in DTYPES:
            cases.append(dict(name=f"layer{layer}-{dtype}", op="attention", dtype=dtype, causal=True, inputs=inputs))
    return cases


@pytest.fixture(scope="module")
def goldens(rc, cases):
    return rc("golden", rc.cases(*cases)).expect(0).out


def judged(rc, goldens, layers, kernel):
    """Yields what `compare` says for each layer and type. The kernel works on [1, heads, tokens, head_dim]."""
    for layer, qkv in enumerate(layers):
        for name, dtype in DTYPES.items():
            out = kernel(*(tensor.to(dtype).transpose(1, 2) for tensor in qkv))
            np.save(rc.folder / "out.npy", out.transpose(1, 2).float().numpy())
            yield rc("compare", goldens / f"layer{layer}-{name}", "out.npy")


def causal_mask(q):
    return torch.ones(q.shape[2], q.shape[2], dtype=torch.bool).tril()


def sees_the_next_token(q, k, v):
    return scaled_dot_product_attention(q, k, v, torch.ones_like(causal_mask(q)).tril(1))


def last_query_misses_the_first_key(q, k, v):
    mask = causal_mask(q)
    mask[-1, 0] = False
    return scaled_dot_product_attention(q, k, v, mask)


def scale_off_by_a_64th(q, k, v):
    return scaled_dot_product_attention(q, k, v, is_causal=True, scale=HEAD_DIM**-0.5 * 65 / 64)


def narrow_scores(q, k, v):
    """As a model's eager attention does, this stores the scores in the inputs' type."""
    scores = (q.float() @ k.float().mT * HEAD_DIM**-0.5).to(q.dtype).float()
    probabilities = scores.masked_fill(~causal_mask(q), -torch.inf).softmax(-1).to(q.dtype)
    return (probabilities.float() @ v.float()).to(q.dtype)


def test_our_cpu_kernel_passes(rc, cases, tally):
    run = tally.add("GPT-2, CPU backend", rc.on("cpu", "run", rc.cases(*cases), "--keep", "none")).expect(0)
    assert run.column("status") == ["pass"] * LAYERS * len(DTYPES)


def test_our_tensor_core_kernel_passes_in_the_emulator(rc, cases, tally, request):
    if request.config.getoption("--no-emulator"):
        pytest.skip("this is a CPU-only build")
    run = rc.on("cuda", "run", rc.cases(*cases), "--keep", "none")
    tally.add("GPT-2, tensor cores, emulated", run).expect(0)
    assert run.column("kernel") == ["attention_mma"] * LAYERS * len(DTYPES)


@pytest.mark.parametrize("backend", [SDPBackend.FLASH_ATTENTION, SDPBackend.MATH], ids=lambda backend: backend.name)
def test_pytorch_passes(rc, goldens, layers, tally, backend):
    with sdpa_kernel(backend):
        for run in judged(rc, goldens, layers, lambda *qkv: scaled_dot_product_attention(*qkv, is_causal=True)):
            tally.add(f"GPT-2, PyTorch's {backend.name}", run).expect(0)


@pytest.mark.parametrize(
    "fault", [sees_the_next_token, last_query_misses_the_first_key, scale_off_by_a_64th, narrow_scores]
)
def test_a_planted_fault_fails_in_every_layer(rc, goldens, layers, tally, fault):
    for run in judged(rc, goldens, layers, fault):
        tally.add(f"GPT-2, fault: {fault.__name__}", run).expect(1)


def test_narrow_scores_do_not_fail_once_declared(rc, cases, layers, tally):
    declared = [case | {"arithmetic": {"scores": case["dtype"]}} for case in cases]
    for run in judged(rc, rc("golden", rc.cases(*declared)).expect(0).out, layers, narrow_scores):
        (row,) = tally.add("GPT-2, narrow_scores, declared", run).rows
        # Longer texts give these layers scores so large that, stored in bf16, they leave some rows without a bound.
        unbounded = row["status"] == "unchecked" and row["case_name"] in ("layer0-bf16", "layer4-bf16")
        run.expect(2 if unbounded else 0)
