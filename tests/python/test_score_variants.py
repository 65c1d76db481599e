"""Sinks, ALiBi, chunks and the alignments, against PyTorch's flex_attention and with mistakes planted in it."""

import pytest
import torch
from torch.nn.attention.flex_attention import flex_attention

import rankcheck
from torch_kernels import attention

QUERIES, KEYS, CHUNK = 40, 70, 32
SLOPES, SINKS = torch.tensor([0.25, 0.0625, 0.015625, 0.004]), torch.tensor([3.0, 4.0, 2.5, 1.0])

pytestmark = pytest.mark.filterwarnings("ignore:flex_attention called without")


def flex(q, k, v, *, shift=KEYS - QUERIES, slopes=SLOPES, sinks=SINKS, sliding=False):
    def score_of(score, batch, head, query, key):
        position = query + shift
        near = position - key < CHUNK if sliding else key // CHUNK == position // CHUNK
        return torch.where((key <= position) & near, score - slopes[head] * (position - key), -torch.inf)

    # A sink is one more key, whose value is zero.
    def with_sink(score, batch, head, query, key):
        return torch.where(key == KEYS, sinks[head], score_of(score, batch, head, query, key))

    k, v = (torch.nn.functional.pad(each, (0, 0, 0, 1)) for each in (k, v))
    return flex_attention(q, k, v, with_sink, enable_gqa=True)


@pytest.fixture(scope="module", params=[torch.float32, torch.float16])
def case(request):
    torch.manual_seed(1)
    shapes = {"q": (1, 4, QUERIES, 48), "k": (1, 2, KEYS, 48), "v": (1, 2, KEYS, 32)}
    inputs = {name: torch.randn(shape).to(request.param) for name, shape in shapes.items()}
    keys = dict(axes="bhsd", causal=True, chunk=CHUNK, sinks=SINKS, alibi_slopes=SLOPES)
    return rankcheck.golden("attention", **inputs, **keys), inputs


def test_flex_attention_passes(case):
    golden, inputs = case
    golden.assert_right(flex(**inputs))


@pytest.mark.parametrize(
    "mistake, cause",
    [
        (dict(sinks=SINKS + 0.6931472), "the sink counts twice"),
        (dict(sinks=SINKS - 1000), "the sink is left out"),
        (dict(sinks=SINKS * 48**-0.5), "the sink is scaled like a score"),
        (dict(slopes=SLOPES * 0), "ALiBi is ignored"),
        (dict(slopes=SLOPES * 48**-0.5), "ALiBi is added before the scale"),
        (dict(slopes=SLOPES[[0, 1, 0, 1]]), "ALiBi has other slopes"),
        (dict(sliding=True), "a sliding window as long as a chunk"),
        (dict(shift=0), ""),
    ],
)
def test_a_mistake_in_it_fails_and_is_named(case, mistake, cause):
    golden, inputs = case
    report = golden.check(flex(**inputs, **mistake))
    assert report.status == "fail" and cause in report.results[0].looks_like and not report.results[0].hint


def test_either_alignment_is_named_when_the_other_is_asked_for():
    q, k, v = (torch.randn(1, length, 2, 32).half() for length in (20, 50, 50))
    for asked, made in (("top_left", "bottom_right"), ("bottom_right", "top_left")):
        golden = rankcheck.golden("attention", q=q, k=k, v=v, causal=True, causal_align=asked)
        golden.assert_right(attention(q, k, v, causal=True, causal_align=asked)[0])
        report = golden.check(attention(q, k, v, causal=True, causal_align=made)[0])
        assert f"is aligned {made.replace('_', '-')}" in str(report)


@pytest.mark.parametrize("base, gain", [("e", 1), (2, 1.4426950408889634)])
@pytest.mark.parametrize("empty", [0, torch.inf])
def test_other_conventions_of_the_lse(base, gain, empty):
    q, k, v = (torch.randn(1, length, 2, 32).half() for length in (20, 9, 9))
    out, lse = attention(q, k, v, causal=True)
    golden = rankcheck.golden("attention", q=q, k=k, v=v, causal=True, lse=True, lse_base=base, lse_empty=empty)
    golden.assert_right(out, (lse * gain).masked_fill(lse.isinf(), empty))
    assert not golden.check(out, lse * gain)


def test_an_lse_that_leaves_the_sink_out():
    q, k, v = (torch.randn(1, length, 4, 32).half() for length in (20, 9, 9))
    (out, with_sinks), (_, keys_alone) = (attention(q, k, v, causal=True, sinks=each) for each in (SINKS, None))
    golden = rankcheck.golden("attention", q=q, k=k, v=v, causal=True, sinks=SINKS, lse=True, lse_sinks=False)
    golden.assert_right(out, keys_alone)
    assert not golden.check(out, with_sinks)


@pytest.mark.parametrize(
    "keys, message",
    [
        (dict(cu_seqlens_k=[0, 4]), "cu_seqlens_k needs cu_seqlens"),
        (dict(cu_seqlens=[0, 2, 4], cu_seqlens_k=[0, 4]), "cu_seqlens_k has 1 sequence, but cu_seqlens has 2"),
        (dict(cu_seqlens=[0, 4], cu_seqlens_k=[0, 9], kv_len=8), "cu_seqlens_k covers 9 tokens"),
        (dict(chunk=0), "chunk must be at least 1"),
        (dict(chunk=8, distinct_queries=2), "with chunk equal queries have different answers"),
        (dict(v_head_dim=577), "v_head_dim must be at most 576"),
        (dict(sinks=torch.ones(3)), r"sinks has shape \[3\], but this case needs \[4\]"),
        (dict(alibi_slopes=SLOPES * torch.inf), "inputs must be finite"),
        (dict(steps=[{"append": 3}], causal_align="top_left"), "cannot be top_left"),
        (dict(lse_base=2), "lse_base needs lse = true"),
        (dict(lse=True, lse_base=10), 'lse_base must be 2 or "e"'),
    ],
)
def test_bad_keys(keys, message):
    with pytest.raises(ValueError, match=message):
        rankcheck.golden("attention", **keys)
