"""torch.cdist and SciPy's cdist, on ordinary rows and on rows that are nearly equal."""

import numpy as np
import pytest
import torch
from scipy.spatial import distance

DIRECT, MATMUL = "donot_use_mm_for_euclid_dist", "use_mm_for_euclid_dist"
INF = float("inf")


def judged(rc, kernel, **keys):
    made = rc("golden", rc.cases(dict(op="cdist", dtype="fp32", m=40, n=56, dim=200) | keys)).expect(0)
    x1, x2 = (torch.from_numpy(made.dataset("cdist", 0, f"inputs/{name}")) for name in ("x1", "x2"))
    np.save(rc.folder / "out.npy", np.asarray(kernel(x1, x2), np.float32))
    return rc("compare", made.out / "cdist", "out.npy")


def scipy_cdist(x1, x2, p):
    if p == 0:
        return distance.cdist(x1, x2, "hamming") * x1.shape[1]
    return distance.cdist(x1, x2, "minkowski", p=p)


@pytest.mark.parametrize("data", ["normal", "near_equal"])
@pytest.mark.parametrize("p", [0, 0.5, 1, 2, 3, INF])
class TestSubtractingFirst:
    def test_pytorch_passes(self, rc, tally, p, data):
        run = judged(rc, lambda x1, x2: torch.cdist(x1, x2, p, DIRECT), p=p, data=data)
        tally.add("torch.cdist, direct", run).expect(0)

    def test_scipy_passes(self, rc, tally, p, data):
        tally.add("SciPy's cdist", judged(rc, lambda x1, x2: scipy_cdist(x1, x2, p), p=p, data=data)).expect(0)


def test_the_matmul_form_passes_on_rows_that_are_far_apart(rc, tally):
    tally.add("torch.cdist, matmul", judged(rc, lambda x1, x2: torch.cdist(x1, x2, 2, MATMUL))).expect(0)


@pytest.mark.parametrize("mode", [{"compute_mode": MATMUL}, {}], ids=["asked for", "by default"])
def test_the_matmul_form_fails_on_near_equal_rows(rc, tally, mode):
    run = judged(rc, lambda x1, x2: torch.cdist(x1, x2, **mode), data="near_equal")
    tally.add("torch.cdist, matmul, near-equal rows", run).expect(1)


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param(lambda x1, x2: scipy_cdist(x1[:, :-1], x2[:, :-1], 2), id="last coordinate lost"),
        pytest.param(lambda x1, x2: scipy_cdist(x1.half(), x2.half(), 2), id="inputs in fp16"),
    ],
)
def test_a_planted_fault_fails(rc, tally, fault):
    tally.add("SciPy's cdist, faults", judged(rc, fault)).expect(1)
