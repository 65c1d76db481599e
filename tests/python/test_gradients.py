"""Gradients: from PyTorch's own backward kernels, and under watch(backward=True)."""

import gc
import weakref

import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention as builtin
from torch.utils.checkpoint import checkpoint
from transformers import AutoModelForCausalLM

import rankcheck
from torch_kernels import sdpa

GRADIENTS = ("dq", "dk", "dv")


def gradients_of(q, k, v, dout, **options):
    leaves = [each.clone().requires_grad_() for each in (q, k, v)]
    return dict(zip(GRADIENTS, torch.autograd.grad(builtin(*leaves, enable_gqa=True, **options), leaves, dout)))


def operands(dtype, tokens, heads=2, kv_heads=2):
    counts = dict(q=heads, k=kv_heads, v=kv_heads, dout=heads)
    return {name: torch.randn(1, count, tokens, 64).to(dtype) for name, count in counts.items()}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
@pytest.mark.parametrize("tokens, heads, causal", [(50, 2, False), (200, 4, True), (800, 2, True)])
@pytest.mark.parametrize("backend", [SDPBackend.FLASH_ATTENTION, SDPBackend.MATH])
def test_pytorchs_backward_passes_and_two_percent_in_one_gradient_fails(backend, tokens, heads, causal, dtype):
    given = operands(dtype, tokens, heads)
    declared = {"like": "pytorch-cpu-flash"} if backend == SDPBackend.FLASH_ATTENTION else {}
    golden = rankcheck.golden("attention_backward", **given, causal=causal, axes="bhsd", arithmetic=declared)
    with sdpa_kernel(backend):
        right = gradients_of(**given, is_causal=causal)
    golden.assert_right(right)
    for name in GRADIENTS:
        for gain in (0.98, 1.02):
            report = golden.check(right | {name: right[name] * gain})
            assert [each.output for each in report.results if each.status == "fail"] == [name]


def test_the_running_sums_of_the_flash_kernel_are_named_if_they_are_not_declared():
    given = operands(torch.bfloat16, 700)
    given["dout"] += 2
    report = rankcheck.golden("attention_backward", **given, axes="bhsd").check(gradients_of(**given))
    assert report.status == "fail" and 'gradient_sums = "bf16"' in str(report)


class Spoiled(torch.autograd.Function):
    @staticmethod
    def forward(context, tensor):
        return tensor.clone()

    @staticmethod
    def backward(context, gradient):
        return gradient * 1.02


def test_the_layer_and_the_gradient_that_are_wrong_are_named_in_gpt2(monkeypatch):
    model = AutoModelForCausalLM.from_pretrained("openai-community/gpt2", dtype=torch.bfloat16, n_layer=3)
    tokens = torch.randint(1000, (1, 24))

    def gradient():
        return torch.autograd.grad(model(tokens, labels=tokens).loss, model.transformer.wpe.weight)[0]

    with rankcheck.watch(backward=True, quiet=True) as seen:
        watched = gradient()
    seen.assert_right()
    assert [each.name for each in seen.reports[3:]] == [f"transformer.h.{layer}.attn (backward)" for layer in (2, 1, 0)]
    assert torch.equal(watched, gradient())

    layers = iter(range(3))
    monkeypatch.setattr(
        F,
        "scaled_dot_product_attention",
        lambda q, k, v, **named: builtin(q, Spoiled.apply(k) if next(layers) == 1 else k, v, **named),
    )
    with rankcheck.watch(backward=True, quiet=True) as seen:
        gradient()
    assert seen.failed_layers == ["transformer.h.1.attn (backward)"]
    assert [each.output for each in seen.reports[4].results if each.status == "fail"] == ["dk"]


class Layer(torch.nn.Module):
    def forward(self, x):
        return sdpa(x, x, x, is_causal=True) + x


class Model(torch.nn.Module):
    def __init__(self, call):
        super().__init__()
        self.attn, self.call = Layer(), call

    def forward(self, x):
        return self.call(self.attn, x)


def under_autocast(layer, x):
    with torch.autocast("cpu"):
        return layer(x)


@pytest.mark.parametrize(
    "call",
    [
        lambda layer, x: layer(x),
        under_autocast,
        lambda layer, x: checkpoint(layer, x, use_reentrant=True),
        lambda layer, x: checkpoint(layer, x, use_reentrant=False),
    ],
)
def test_one_tensor_as_all_three_operands_keeps_its_gradient(call):
    x = torch.randn(1, 2, 30, 16)

    def gradient():
        leaf = x.clone().requires_grad_()
        Model(call)(leaf).square().sum().backward()
        return leaf.grad

    with rankcheck.watch(backward=True, quiet=True) as seen:
        watched = gradient()
    seen.assert_right()
    assert seen.reports[-1].name == "attn (backward)" and torch.equal(watched, gradient())


def test_a_frozen_operand_is_judged_and_stays_frozen(qkv):
    qkv["q"].requires_grad_()
    with rankcheck.watch(backward=True, quiet=True) as seen:
        builtin(qkv["q"], key=qkv["k"], value=qkv["v"]).square().sum().backward()
    assert seen and [each.output for each in seen.reports[1].results] == list(GRADIENTS)
    assert qkv["k"].grad is None and "judged as like = 'pytorch-cpu-flash'" in str(seen.reports[1])


def test_gradients_that_were_not_judged_do_not_pass(qkv):
    q, k, v = qkv.values()
    for reason, step in {
        "required a gradient": lambda: sdpa(q, k, v),
        "call backward() inside the block": lambda: sdpa(q.requires_grad_(), k, v),
        "k is broadcast": lambda: sdpa(q, k[:1], v[:1]).sum().backward(),
        "must be finite": lambda: (sdpa(q, k, v) * torch.inf).sum().backward(),
    }.items():
        with rankcheck.watch(backward=True, quiet=True) as seen:
            step()
        assert all(seen.reports) and not seen and reason in seen.unjudged[0].reason


def test_an_arithmetic_without_a_backward_pass_is_refused_at_once():
    with pytest.raises(ValueError, match="nothing is known of a backward pass of pytorch-eager"):
        with rankcheck.watch(backward=True, arithmetic={"like": "pytorch-eager"}):
            pass


def test_a_call_is_freed_with_its_graph():
    with rankcheck.watch(backward=True, quiet=True):
        x = torch.randn(1, 2, 30, 16, requires_grad=True)
        storage = weakref.ref(x.untyped_storage())
        sdpa(x, x, x).sum().backward()
        del x
        gc.collect()
        assert storage() is None


def test_each_call_of_a_layer_needs_its_own_backward_pass():
    x, layer = torch.randn(1, 2, 30, 16, requires_grad=True), Layer()
    with rankcheck.watch(backward=True, quiet=True) as seen:
        [layer(x), layer(x)][0].sum().backward()
    assert all(seen.reports) and not seen and len(seen.unjudged) == 1


def test_a_gradient_penalty_is_no_false_alarm():
    x = torch.randn(1, 2, 30, 16, requires_grad=True)
    with rankcheck.watch(backward=True, quiet=True) as seen, sdpa_kernel(SDPBackend.MATH):
        out = sdpa(x, x, x).square().sum()
        (out + torch.autograd.grad(out, x, create_graph=True)[0].square().sum()).backward()
    assert len(seen.reports) == 2 and all(seen.reports) and "second order" in seen.unjudged[0].reason


def test_a_mask_may_be_used_again_and_a_key_may_be_for_the_gradients_alone():
    x, mask = torch.randn(1, 2, 30, 16).bfloat16().requires_grad_(), torch.ones(30, 30).tril().bool()
    with rankcheck.watch(backward=True, quiet=True, arithmetic={"gradient_sums": "bf16"}) as seen:
        out = sdpa(x, x, x, attn_mask=mask)
        mask.fill_(True)
        out.backward(torch.randn_like(out))
    seen.assert_right()


def test_forward_results_that_are_not_those_of_the_inputs_are_refused():
    given = operands(torch.bfloat16, 50)
    out, lse = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(given["q"], given["k"], given["v"])
    rankcheck.golden("attention_backward", **given, axes="bhsd", out=out, lse=lse)
    with pytest.raises(ValueError, match="input lse: .* a logarithm in base 2"):
        rankcheck.golden("attention_backward", **given, axes="bhsd", out=out, lse=lse * 1.4427)
    with pytest.raises(ValueError, match="input out: .* a wrong gain"):
        rankcheck.golden("attention_backward", **given, axes="bhsd", out=2 * out, lse=lse)
