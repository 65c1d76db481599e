"""Production shapes: distinct_queries, sample_rows, shared goldens, long messages and --dry-run."""

import re
from pathlib import Path

import h5py
import numpy as np
import pytest

from harness import MPIRUN
from reference import attention, rounded

VIDEO = {"name": "c", "op": "ulysses_attention", "seq_len": 300, "heads": 5, "head_dim": 16, "dtype": "fp16"}
SINGLE = {"name": "c", "op": "attention", "heads": 2, "head_dim": 16}


def exported(rc, case, ranks=1):
    folder = rc("golden", rc.cases(case), "--ranks", ranks, "--export", "npy").expect(0).out / "c"
    return folder, lambda name, rank=0: np.load(folder / f"{name}_{rank}.npy")


def judged(rc, folder, output):
    np.save(rc.folder / "actual.npy", output)
    return rc("compare", folder, "actual.npy")


def test_a_fault_in_one_row_of_16384_is_caught_with_distinct_queries(rc):
    folder, load = exported(rc, SINGLE | {"q_len": 16384, "distinct_queries": 32})
    q, k, v = map(load, "qkv")
    distinct, places = np.unique(q, axis=1, return_inverse=True)
    assert distinct.shape[1] == 32 and np.bincount(places).min() > 400
    right = rounded(attention(distinct, k, v, "bf16"), "bf16")[:, places]
    assert judged(rc, folder, right).expect(0).column("coverage") == ["1"]

    for row in (0, 9973, 16383):
        wrong = right.copy()
        wrong[:, row] = rounded(attention(q[:, [row]], k[:, :-64], v[:, :-64], "bf16"), "bf16")[:, 0]
        worst = judged(rc, folder, wrong).expect(1).summary["cases"][0]["failures"][0]["worst"]
        assert {each["coordinates"][1] for each in worst} == {row}
    assert judged(rc, folder, np.roll(right, 1, axis=1)).code == 1


def test_a_run_of_16384_tokens_catches_one_flipped_bit_and_names_its_rank(rc):
    case = rc.cases(VIDEO | {"seq_len": 16384, "heads": 2, "distinct_queries": 64})
    run = rc.on("cpu", "run", case, "--inject", "output-bit-flip@1", "--keep", "none", ranks=2).expect(1)
    assert run.summary["suspect_ranks"] == [1] and run.column("is_pass") == ["True", "False"]


def test_a_sample_holds_the_edges_and_the_other_rows_must_be_finite(rc):
    folder, load = exported(rc, SINGLE | {"q_len": 1000, "sample_rows": 40})
    rows = load("golden_rows")[0]
    assert (rows >= 0).sum() == 40 and (rows[[0, 63, 64, 127, 128, 895, 896, 959, 960, 999]] >= 0).all()
    exact = attention(*(load(name).astype("f8") for name in "qkv"), "fp32")
    np.testing.assert_allclose(load("golden")[rows[rows >= 0]], exact[0, rows >= 0], atol=1e-5)

    right = rounded(exact, "bf16")
    assert float(judged(rc, folder, right).expect(0).column("coverage")[0]) == pytest.approx(0.04)
    unsampled = np.flatnonzero(rows < 0)[5]
    for row, value, code in [(960, 1, 1), (unsampled, np.nan, 1), (unsampled, np.inf, 1), (unsampled, 1, 0)]:
        output = right.copy()
        output[0, row, 1, 3] = value
        judged(rc, folder, output).expect(code)
        rc("compare", folder, "actual.npy", "--gate", "table").expect(code)
    assert "coverage of c: 4% of the elements" in judged(rc, folder, right).stdout


def test_a_sampled_run_of_another_shape_is_refused(rc):
    case = SINGLE | {"q_len": 2100, "sample_rows": 4}
    run = rc.on("cpu", "run", rc.cases(case | {"kv_len": 2200})).expect(0)
    rc("compare", rc("golden", rc.cases(case)).out / "c", run.out / "c").refused("other inputs")


def test_a_sample_holds_the_edges_of_shards_and_sequences(rc):
    _, load = exported(rc, VIDEO | {"sample_rows": 1, "causal": True}, ranks=3)
    assert all((load("golden_rows", rank)[[0, -1]] >= 0).all() for rank in range(3))
    _, load = exported(rc, SINGLE | {"q_len": 500, "cu_seqlens": [0, 201, 333, 500], "sample_rows": 1})
    assert (load("golden_rows")[0, [200, 201, 264, 265, 332, 333, 460, 461]] >= 0).all()


@pytest.mark.sanitized
def test_chosen_rows_pass_and_faults_are_traced(rc, backend):
    text = {"text_len": 20, "text_valid": 7}
    cases = rc.cases(
        VIDEO | {"name": "distinct", "distinct_queries": 9} | text,
        VIDEO | {"name": "quantized", "distinct_queries": 9, "exchange_format": "int8", "text_first": True} | text,
        VIDEO | {"name": "sampled", "sample_rows": 30, "causal": True, "heads": 2, "kv_heads": 1},
        SINGLE | {"name": "batch", "batch": 2, "q_len": 150, "distinct_queries": 5},
        SINGLE | {"name": "masked", "q_len": 150, "mask": "float", "sample_rows": 20},
    )
    run = rc.on(backend, "run", cases, ranks=3).expect(0)
    assert [float(share) == 1 for share in run.column("coverage")[::3]] == [True, True, False, True, False]
    wrong = rc.on(backend, "run", cases, "--inject", "softmax-scale@1", "--goldens", run.out, ranks=3).expect(1)
    assert [case["suspect_ranks"] for case in wrong.summary["cases"]] == [[1]] * 5


@pytest.mark.sanitized
def test_selftest_reads_goldens_of_chosen_rows(rc):
    cases = rc.cases(VIDEO | {"seq_len": 40, "distinct_queries": 9}, SINGLE | {"name": "part", "sample_rows": 8})
    runs = rc.on("cpu", "selftest", cases, ranks=2).table("selftest.csv")
    assert all(float(run["rankcheck_ratio"]) <= 1 for run in runs if run["kind"] == "right")
    lost = [run for run in runs if run["variant"] == "head-lost"]
    assert len(lost) == 2 and all(min(float(run["rankcheck_ratio"]), float(run["torch_ratio"])) > 1 for run in lost)


def test_the_audit_reaches_the_end_of_a_long_sum(rc):
    case = rc.cases({"op": "quant_allreduce", "bs": 100, "hidden": 3001, "format": "int4", "algorithm": "twoshot"})
    for fault, stage in [("link-bit-flip", "transfer"), ("narrow-sum", "sum")]:
        run = rc.on("cpu", "run", case, "--inject", f"{fault}@1", "--keep", "none", ranks=2).expect(1)
        assert {each["stage"] for each in run.summary["cases"][0]["suspects"]} == {stage}


def test_a_shared_golden_is_the_same_for_any_number_of_workers(rc):
    summed = {"name": "sum", "op": "quant_allreduce", "bs": 7, "hidden": 300, "algorithm": "ring"}
    cases = rc.cases(VIDEO | {"distinct_queries": 9, "ranks": 3}, summed | {"ranks": 3})
    made = [rc("golden", cases), rc("golden", cases, ranks=2), rc.on("cpu", "run", cases, ranks=3)]
    for name, version in [("c", 2), ("sum", 1)]:
        files = [h5py.File(each.expect(0).out / name / "rank2.h5") for each in made]
        assert len({file["golden"].attrs["digest"] for file in files}) == 1
        assert files[0].attrs["format_version"] == version


@pytest.mark.parametrize(
    "keys, message",
    [
        ({"distinct_queries": 4, "causal": True}, "use sample_rows"),
        ({"distinct_queries": 4, "mask": "bool"}, "use sample_rows"),
        ({"distinct_queries": 4, "sample_rows": 4}, "not both"),
        ({"sample_rows": -1}, "sample_rows"),
    ],
)
def test_keys_that_make_no_sense_are_refused(rc, keys, message):
    rc.on("cpu", "run", rc.cases(SINGLE | keys)).refused(message)


def test_a_message_of_more_than_2_to_the_31_bytes_arrives_whole(rc):
    if int(re.search(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())[1]) < 3 << 20:
        pytest.skip("it needs 3 GiB of memory")
    size = 2**31 + 4104
    assert (
        rc.start([MPIRUN, "-n", 2, *rc.words(program="large-message")]).expect(0).stdout == f"{size} of {size} bytes\n"
    )


def forecast(run, name):
    """A case's host memory, device memory and disk, in bytes."""
    line = next(line for line in run.stdout.splitlines() if line.startswith(name + " "))
    units = {"B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40}
    return [float(number) * units[unit] for number, unit in re.findall(r"([\d.]+) (\w*B)\b", line)]


class TestDryRun:
    def test_it_writes_nothing_and_foresees_the_disk(self, rc):
        cases = rc.cases(
            {"name": "sum", "op": "quant_allreduce", "bs": 256},
            {"name": "swap", "op": "ulysses_exchange", "seq_len": 500},
            VIDEO | {"seq_len": 4000, "distinct_queries": 200},
        )
        dry = rc.on("cpu", "run", cases, "--dry-run", ranks=2).expect(0)
        assert "nothing was checked" in dry.stdout and not dry.out.exists()
        run = rc.on("cpu", "run", cases, ranks=2).expect(0)
        for name in ("sum", "swap", "c"):
            written = sum(path.stat().st_size for path in (run.out / name).iterdir())
            assert forecast(dry, name)[2] == pytest.approx(written, rel=0.05)

    def test_one_process_sizes_the_models_suite_for_a_large_job(self, rc):
        run = rc.on("cpu", "run", "models", "--only", "wan*p", "--dry-run", "--ranks", 8, "--keep", "none").expect(0)
        host, device, disk = forecast(run, "wan2.1-720p")
        assert "on 8 ranks" in run.stdout and disk == 0 and host > device > 4 * 75600 * 5 * 128 * 2

    def test_it_shows_and_then_refuses_what_cannot_fit(self, rc):
        run = rc.on("cpu", "run", "--op", "cdist", "--set", "m=2000000", "--set", "n=2000000", "--dry-run")
        assert forecast(run.refused("cannot fit in memory"), "cdist")[0] > 2**40
        rc.on("cpu", "run", "smoke", "--dry-run", "--goldens", "none").refused("does not exist")
        rc.on("cpu", "run", "smoke", "--ranks", 4).refused("--ranks is for --dry-run")
        rc.on("cpu", "run", "smoke", "--dry-run", "--ranks", 4, ranks=2).refused("leave it out")
