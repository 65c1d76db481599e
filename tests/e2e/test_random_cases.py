"""Seeded random cases: right results, from our kernels and from other right ones, must all pass."""

import pytest

from random_cases import Drawer

VARIANTS = ["reversed-sum", "fused-sum", "one-pass-softmax", "normalise-first", "rounded-row-sum"]
RATIOS = ["bound_ratio", "peak_ratio", "spread_ratio", "bias_ratio"]


def judge_batch(rc, request, backend, ranks, seed, *flags):
    count = request.config.getoption("--random-cases")
    cases = rc.cases(*Drawer(seed).cases(count, ranks))
    rows = rc.on(backend, "run", cases, "--seed", seed, "--keep", "none", *flags, ranks=ranks).expect(0).rows
    assert [row["is_pass"] for row in rows] == ["True"] * count * ranks
    shares = ", ".join(f"{ratio} {max(float(row[ratio] or 0) for row in rows):.2f}" for ratio in RATIOS)
    print(f" {len(rows)} right results; largest {shares}")


@pytest.mark.parametrize("ranks", [1, 2, 3, 4, 5, 8])
def test_our_kernels(rc, request, backend, ranks):
    judge_batch(rc, request, backend, ranks, 10 * ranks + len(backend))


@pytest.mark.parametrize("variant", VARIANTS)
def test_other_right_kernels(rc, request, variant):
    judge_batch(rc, request, "cpu", 3, 100 + VARIANTS.index(variant), "--inject", f"{variant}@all")
