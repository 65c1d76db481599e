"""16-bit sums over more ranks than a job here can have, as PyTorch adds them, and the norm that follows."""

import functools

import pytest
import torch
from torch.nn.functional import rms_norm

import rankcheck


def in_turn(terms):
    return functools.reduce(torch.add, terms)


@pytest.mark.parametrize("ranks", [3, 5, 7])
def test_a_mean_may_divide_before_it_rounds_to_the_format(ranks):
    x = list(torch.randn(ranks, 64, 1024))
    mean = in_turn([(each / ranks).bfloat16() for each in x]).float()
    rankcheck.golden("quant_allreduce", x=x, format="bf16", reduce="avg").assert_right([mean] * ranks)


@pytest.mark.parametrize("ranks", [64, 128])
def test_a_lost_rank_fails_or_the_pass_says_that_it_would_not(ranks):
    x = list(torch.randn(ranks, 4, 1024).bfloat16())
    golden = rankcheck.golden("quant_allreduce", x=x, format="bf16")
    right = golden.check([in_turn(x)] * ranks)
    assert right.passed and ("could be lost unseen" in str(right)) == (ranks > 64)
    assert ranks > 64 or [each.rank for each in golden.check([in_turn(x[1:])] * ranks).suspects] == [0]


@pytest.mark.parametrize("ranks", [8, 64])
def test_the_norm_is_held_to_the_residual_that_came_with_it(ranks, tmp_path):
    *x, residual_in = torch.randn(ranks + 1, 4, 4096).bfloat16()
    weight = (torch.rand(4096) + 0.5).bfloat16()
    golden = rankcheck.golden("allreduce_rmsnorm", x=x, residual_in=residual_in, weight=weight)
    unrounded = in_turn(x).float() + residual_in
    residual = unrounded.bfloat16()

    def report(out):
        return golden.check(residual=[residual] * ranks, out=[out.bfloat16()] * ranks)

    for source in (unrounded, residual.float()):
        normed = rms_norm(source, (4096,), eps=1e-6)
        assert report(normed * weight).passed and report(normed.bfloat16() * weight).passed
        assert report(1.01 * normed * weight).status == "fail"
    report(normed * weight).save(tmp_path / "saved")
    assert (tmp_path / "saved" / "case.toml").exists()
