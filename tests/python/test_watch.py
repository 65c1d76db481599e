"""rankcheck.watch, on GPT-2 and on every form of a call."""

import contextlib
import itertools
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention.bias import causal_lower_right, causal_upper_left
from torch.nn.functional import scaled_dot_product_attention as imported_before
from transformers import AutoModel, AutoTokenizer

import rankcheck
from torch_kernels import sdpa

MODEL = "openai-community/gpt2"


@pytest.fixture(scope="module")
def gpt2():
    tokenizer = AutoTokenizer.from_pretrained(MODEL, padding_side="left", pad_token="<|endoftext|>")
    texts = ["Two right kernels seldom give the same bits, since they round in other places.", "A short one"]
    batch = tokenizer(texts, padding=True, return_tensors="pt")
    assert batch.attention_mask[1, 0] == 0
    model = AutoModel.from_pretrained(MODEL, dtype=torch.bfloat16, attn_implementation="sdpa")
    return torch.no_grad()(lambda: model(**batch).last_hidden_state)


def test_every_layer_of_a_left_padded_batch_passes_and_the_result_is_unchanged(gpt2, capsys):
    plain = gpt2()
    with rankcheck.watch() as seen:
        watched = gpt2()
    seen.assert_right()
    assert [report.name for report in seen.reports] == [f"h.{layer}.attn" for layer in range(12)]
    assert torch.equal(watched, plain)
    assert capsys.readouterr().out.count(" pass\n") == 12


def test_the_layer_with_a_fault_is_named_and_can_be_replayed(gpt2, monkeypatch, rc):
    calls = itertools.count()

    def faulty(*arguments, **named):
        return imported_before(*arguments, **named | ({"scale": 0.13} if next(calls) == 7 else {}))

    monkeypatch.setattr(F, "scaled_dot_product_attention", faulty)
    with rankcheck.watch(quiet=True) as seen:
        gpt2()
    assert F.scaled_dot_product_attention is faulty
    assert seen.failed_layers == ["h.7.attn"] and not seen
    with pytest.raises(AssertionError, match="FAIL: 11 of 12 calls passed. Wrong: h.7.attn"):
        seen.assert_right()
    assert "h.7.attn" in rc("compare", seen.reports[7].save(rc.folder / "saved")).expect(1).stdout
    with pytest.raises(ValueError, match="no tensors"):
        seen.reports[0].save(rc.folder / "other")


CALLS = {
    "two axes": ((20, 16), (30, 16), {}),
    "three axes": ((3, 20, 16), (3, 30, 16), {"attn_mask": (3, 20, 30)}),
    "five axes": ((2, 3, 2, 20, 16), (2, 1, 2, 30, 16), {"attn_mask": (3, 1, 20, 30)}),
    "one batch of keys": ((2, 4, 20, 16), (1, 1, 30, 16), {"scale": 0.5}),
    "grouped": ((2, 4, 20, 16), (2, 2, 20, 16), {"enable_gqa": True, "is_causal": True}),
    "causal with more keys": ((2, 4, 20, 16), (2, 4, 30, 16), {"is_causal": True}),
    "causal with more queries": ((2, 4, 30, 16), (2, 4, 20, 16), {"is_causal": True}),
    "expanded mask": ((2, 4, 20, 16), (2, 4, 30, 16), {"attn_mask": (2, 4, 20, 30)}),
}


@pytest.mark.parametrize("form", CALLS)
def test_every_form_of_a_call_passes_and_fails_with_a_fault(form, monkeypatch):
    q_shape, k_shape, options = CALLS[form]
    q, k, v = (torch.randn(shape).half() for shape in (q_shape, k_shape, k_shape))
    if "attn_mask" in options:
        shape = options["attn_mask"]
        options = {"attn_mask": torch.randn(shape[0], *[1] * (len(shape) - 2), shape[-1]).half().expand(shape)}
    with rankcheck.watch(quiet=True) as right:
        sdpa(q, k, v, **options)
    right.assert_right()
    monkeypatch.setattr(F, "scaled_dot_product_attention", lambda *a, **named: imported_before(*a, **named) * 1.01)
    with rankcheck.watch(quiet=True) as wrong:
        sdpa(q, k, v, **options)
    assert [report.status for report in wrong.reports] == ["fail"]


@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.inference_mode, lambda: torch.autocast("cpu")])
def test_a_name_that_was_imported_before_is_seen_and_only_inside_the_block(mode):
    q, k, v = torch.randn(3, 1, 2, 20, 16)
    with mode():
        with rankcheck.watch(quiet=True) as seen:
            outs = [imported_before(q, k, v, None, 0.0, True), sdpa(q, k, v, is_causal=True)]
        after = imported_before(q, k, v, is_causal=True)
    assert seen and len(seen.reports) == 2 and all(torch.equal(out, after) for out in outs)


def test_gradients_and_random_numbers_are_unchanged_and_dropout_is_listed():
    def trained():
        torch.manual_seed(2)
        layers = torch.nn.Sequential(*(torch.nn.TransformerEncoderLayer(32, 2, 16, p) for p in (0.0, 0.5)))
        q = torch.randn(20, 2, 32, requires_grad=True)
        (layers(q).square().sum() + imported_before(q, q, q).sum()).backward()
        return q.grad

    with rankcheck.watch(quiet=True) as seen:
        watched = trained()
    assert torch.equal(watched, trained())
    assert [report.name for report in seen.reports if report] == ["0.self_attn", "(outside any module)"]
    assert [each.layer for each in seen.unjudged] == ["1.self_attn"] and not seen.passed
    assert "NOT JUDGED 1.self_attn: dropout_p is 0.5" in str(seen)


def test_what_cannot_be_judged_is_listed_with_its_reason():
    q = torch.randn(1, 1, 4, 8)
    with rankcheck.watch(quiet=True) as seen:
        sdpa(q.double(), q.double(), q.double())
        sdpa(q * torch.nan, q, q)
        sdpa(*torch.ones(3, 1, 1, 1, 600))
        sdpa(q, q, q[..., :4])
    for each, reason in zip(seen.unjudged, ["float64", "must be finite", "at most 576"], strict=True):
        assert reason in each.reason
    assert [report.status for report in seen.reports] == ["pass"]


@pytest.mark.parametrize("bias", [causal_upper_left, causal_lower_right])
def test_pytorchs_own_causal_masks_are_judged_and_unchanged(bias):
    q, k, v = torch.randn(3, 2, 4, 32, 16)
    with rankcheck.watch(quiet=True) as seen:
        watched = sdpa(q[:, :, :8], k, v, attn_mask=bias(8, 32))
    assert seen and torch.equal(watched, sdpa(q[:, :, :8], k, v, attn_mask=bias(8, 32)))


def doubled(*arguments, **named):
    return imported_before(*arguments, **named) * 2


class Layer(torch.nn.Module):
    def forward(self, q):
        return sdpa(q, q, q)


def test_a_kernel_in_a_function_mode_is_judged_as_a_whole():
    class Doubling(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), named=None):
            return (doubled if function is F.scaled_dot_product_attention else function)(*arguments, **named or {})

    with Doubling(), rankcheck.watch(quiet=True) as seen:
        Layer()(torch.randn(1, 2, 8, 16))
    assert seen.failed_layers == ["Layer"]


def test_a_kernel_that_is_put_in_place_inside_the_block_does_not_pass():
    q = torch.randn(1, 2, 8, 16)
    with rankcheck.watch(quiet=True) as seen, mock.patch.object(F, "scaled_dot_product_attention", doubled):
        sdpa(q, q, q)
        Layer()(q)
    assert "replaced inside the block" in seen.unjudged[0].reason and seen.failed_layers == ["Layer"]
    assert F.scaled_dot_product_attention is imported_before


@pytest.mark.parametrize(
    "kernel, dtype, passes",
    [
        (lambda q, k, v: q.copy_(imported_before(q, k, v)), torch.half, True),
        (lambda q, k, v: imported_before(q, k, v).float(), torch.bfloat16, True),
        (lambda q, k, v: imported_before(q.bfloat16(), k.bfloat16(), v.bfloat16()), torch.float, False),
        (lambda q, k, v: imported_before(q, k, v).transpose(1, 2), torch.half, False),
    ],
)
def test_another_kernel_is_held_to_its_arguments_as_they_were(monkeypatch, kernel, dtype, passes):
    monkeypatch.setattr(F, "scaled_dot_product_attention", kernel)
    with rankcheck.watch(quiet=True) as seen:
        sdpa(*torch.randn(3, 1, 2, 8, 16).to(dtype))
    assert seen.passed == passes


@pytest.mark.filterwarnings("ignore")
def test_a_compiled_model_still_runs():
    model, q = torch.nn.Sequential(torch.nn.Linear(16, 16), Layer()), torch.randn(1, 2, 8, 16)
    with rankcheck.watch(quiet=True) as seen:
        watched = torch.compile(model, backend="eager")(q)
    assert torch.equal(watched, model(q)) and not seen.failed_layers


def test_each_call_samples_other_rows(monkeypatch):
    q = torch.randn(1, 1, 200, 16)
    lost = torch.arange(200)[:, None] != 100
    monkeypatch.setattr(F, "scaled_dot_product_attention", lambda *arguments: imported_before(*arguments) * lost)
    with rankcheck.watch(quiet=True, sample_rows=100) as seen:
        for _ in range(12):
            sdpa(q, q, q)
    assert {report.status for report in seen.reports} == {"pass", "fail"}


def test_a_large_call_is_sampled_and_says_so():
    q = torch.randn(1, 1, 1000, 16)
    with rankcheck.watch(quiet=True, sample_rows=100) as seen:
        sdpa(q, q, q, is_causal=True)
    assert seen and seen.reports[0].coverage == pytest.approx(0.1) and " 10% " in str(seen)


def test_no_call_is_no_pass_and_the_models_own_error_leaves_nothing_behind():
    with pytest.raises(RuntimeError, match="dimension"), rankcheck.watch(quiet=True) as seen:
        sdpa(torch.ones(1), torch.ones(1), torch.ones(1))
    assert not seen and "no call" in str(seen)
    assert F.scaled_dot_product_attention is imported_before and not torch.nn.modules.module._global_forward_hooks
    with rankcheck.watch(quiet=True), pytest.raises(RuntimeError, match="another watch"), rankcheck.watch(quiet=True):
        pass
    with pytest.raises(ValueError, match="unknown arithmetic key 'score'"), rankcheck.watch(arithmetic={"score": 1}):
        pass
