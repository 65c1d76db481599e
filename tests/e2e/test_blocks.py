"""Large cases are judged a block at a time, and may store only what cannot be made again."""

import h5py
import numpy as np
import pytest

LARGE = {"name": "a", "op": "quant_allreduce", "bs": 1100, "hidden": 4096}
FIGURES = ("mae", "mse", "cos_sim", "rel_l2", "bound_ratio", "coverage")


@pytest.mark.parametrize(
    "case",
    [
        LARGE | {"algorithm": "twoshot", "format": "fp8_e4m3"},
        LARGE | {"op": "allreduce_rmsnorm"},
        {"name": "a", "op": "ulysses_exchange", "shard_len": 2100, "heads": 16, "head_dim": 128},
    ],
)
def test_the_figures_and_the_files_are_those_of_the_whole(rc, case):
    run = rc.on("cpu", "run", rc.cases(case), ranks=2).expect(0)
    whole = rc("compare", run.out / "a", run.out / "a").expect(0)
    assert whole.column("digest") == run.column("digest")
    for name in FIGURES:
        assert list(map(float, whole.column(name))) == pytest.approx(list(map(float, run.column(name))), rel=1e-9)


def test_a_failure_is_placed_in_the_whole_output_and_traced(rc):
    run = rc.on("cpu", "run", rc.cases(LARGE), "--inject", "nan@1", "--keep", "none", ranks=2).expect(1)
    assert "NaN in 1 element, only in row 550" in run.stdout and "at [550, 0]" in run.stdout
    assert "it was judged in 3 blocks, of which 1 failed" in run.stdout and run.summary["suspect_ranks"] == [1]
    scatter = LARGE | {"op": "quant_reduce_scatter", "bs": 2200, "format": "bf16"}
    run = rc.on("cpu", "run", rc.cases(scatter), "--inject", "values-lost@0", "--keep", "none", ranks=2).expect(1)
    assert "rank 0's share is missing" in run.stdout and "of which 3 failed" in run.stdout


def test_attention_under_a_sample_keeps_its_coverage_and_its_causes(rc):
    case = dict(name="a", op="attention", q_len=2**18 + 64, kv_len=8, heads=1, head_dim=128, sample_rows=8)
    run = rc.on("cpu", "run", rc.cases(case), "--keep", "none").expect(0)
    assert 8 <= round(float(run.rows[0]["coverage"]) * case["q_len"]) <= 16
    run = rc.on("cpu", "run", rc.cases(case), "--keep", "none", "--inject", "softmax-scale").expect(1)
    assert "scale" in run.rows[0]["diagnosis"] and "blocks" in run.stdout


def test_the_least_is_the_output_and_it_can_be_judged_again(rc):
    cases = rc.cases(LARGE | {"bs": 4, "store": "least"})
    run = rc.on("cpu", "run", cases, ranks=2).expect(0)
    with h5py.File(run.out / "a/rank1.h5") as file:
        assert list(file) == ["actual"] and file.attrs["format_version"] == 3
    assert rc("compare", run.out / "a", run.out / "a").expect(0).column("mae") == run.column("mae")
    for rank in range(2):
        np.save(rc.folder / f"zeros_{rank}.npy", np.zeros((4, 4096), "f4"))
    rc("compare", run.out / "a", "zeros_{rank}.npy").expect(1)
    rc.on("cpu", "run", cases, "--goldens", run.out, ranks=2).refused('store = "least"')
    asked = rc.on("cpu", "run", cases, "--set", "store=all", ranks=2).expect(0)
    rc("compare", asked.out / "a", run.out / "a").expect(0)
