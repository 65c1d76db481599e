"""Known quantizers, 16-bit sums, reduce-scatter, all-gather and the fused norm."""

import json
import re

import numpy as np
import pytest

from harness import BUILD

MATRIX = {"name": "a", "bs": 5, "hidden": 96}
SCATTER, GATHER = (MATRIX | {"op": op} for op in ("quant_reduce_scatter", "quant_allgather"))
REDUCE, NORM = (MATRIX | {"op": op} for op in ("quant_allreduce", "allreduce_rmsnorm"))
ONE_GROUP = {"name": "a", "op": "quant_allgather", "dtype": "fp32", "inputs": {"x": "x.npy"}}


def named(*cases):
    return [case | {"name": str(index)} for index, case in enumerate(cases)]


EVERY_KIND = named(
    REDUCE | {"format": "bf16"},
    REDUCE | {"quantizer": "torchao-nvfp4", "algorithm": "twoshot", "reduce": "avg"},
    REDUCE | {"quantizer": "gguf-q4_0", "chunks": 3},
    SCATTER | {"format": "fp6_e3m2", "chunks": 2},
    SCATTER | {"format": "fp16", "reduce": "avg"},
    GATHER | {"quantizer": "torchao-fsdp-fp8"},
    GATHER | {"format": "bf16"},
    NORM,
    NORM | {"format": "int8"},
)


@pytest.mark.parametrize(
    "keys, x, out",
    [
        # 7 is 1.75 times a power of two, and fp4's largest value is 1.5 times one.
        *(
            (dict(format="fp4_e2m1", scale_type="e8m0", scale_rounding=rule), [top, 0.5], out)
            for rule, top, out in [
                ("floor", 7, [6, 0.5]),
                ("rceil", 6, [6, 0.5]),
                ("rceil", 6.5, [6, 0]),
                ("even", 6.5, [6, 0.5]),
                ("even", 7, [8, 0]),
                ("ceil", 4, [4, 0.5]),
                ("ceil", 4.5, [4, 0]),
            ]
        ),
        (dict(quantizer="gguf-q8_0"), [127, 2.5, -2.5], [127, 3, -3]),
        (dict(quantizer="gguf-q4_0"), [8, -8, 2.5, -2.5], [8, -7, 2, -3]),
        (dict(quantizer="deepspeed-int4"), [8, -8, 2.5], [7, -8, 2]),
        (dict(format="fp8_e4m3fnuz"), [240, -1e-9, 17], [240, 0, 16]),
        (dict(format="fp6_e2m3"), [7.5, 0.1875, -3.1, 1, 2], [7.5, 0.25, -3, 1, 2]),
        (dict(format="fp6_e3m2"), [28, 0.09, -11], [28, 0.0625, -12]),
        # Scales that underflow.
        (dict(format="int8"), [1e-44, -1e-44], [0, 0]),
        (dict(quantizer="gguf-q8_0"), [1e-6, -1e-6], [0, 0]),
        (dict(format="fp4_e2m1", scale_type="e8m0"), [2**-127, 2**-130], [2**-127, 0]),
        (dict(quantizer="torchao-nvfp4", group=1), [2688, 2**-7, 2**-10], [2688, 2**-7, 0]),
        (dict(quantizer="transformer-engine-nvfp4", group=1), [2688, 6 * 2**-9, 2**-10], [2688, 6 * 2**-9, 0]),
        (dict(quantizer="torchao-nvfp4"), [0, 0], [0, 0]),
    ],
)
def test_values_worked_out_by_hand(rc, backend, keys, x, out):
    np.save(rc.folder / "x.npy", np.array([x], "f4"))
    run = rc.on(backend, "run", rc.cases(ONE_GROUP | keys)).expect(0)
    assert run.dataset("a", 0, "/golden/model").tolist() == run.dataset("a", 0, "/actual/out").tolist() == [out]


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_an_input_that_is_not_finite_is_refused(rc, value):
    np.save(rc.folder / "x.npy", np.array([[1, value]], "f4"))
    rc("golden", rc.cases(ONE_GROUP | {"quantizer": "torchao-nvfp4"})).refused(
        f"holds {value} at [0, 1]", "must be finite"
    )


@pytest.mark.parametrize(
    "keys", [{"format": "fp16"}, {"quantizer": "gguf-q8_0"}, {"quantizer": "torchao-nvfp4", "algorithm": "twoshot"}]
)
def test_a_term_a_scale_or_a_sum_that_overflows_is_unchecked(rc, keys):
    np.save(rc.folder / "x.npy", np.array([[1, 3e38]], "f4"))
    run = rc.on("cpu", "run", rc.cases(ONE_GROUP | {"op": "quant_allreduce"} | keys), ranks=2).expect(2)
    assert run.column("status") == ["unchecked"] * 2


@pytest.mark.emulator
@pytest.mark.sanitized
def test_both_backends_give_the_same_bits_however_the_transfer_is_cut(rc):
    cases = [case for case in EVERY_KIND[:6] if case.get("format") not in ("bf16", "fp16")]
    runs = [
        rc.on(each, "run", rc.cases(*cases), *more, ranks=3).expect(0)
        for each in ("cpu", "cuda")
        for more in ([], ["--set=chunks=4"])
    ]
    assert len({(*run.column("digest"), *run.column("bytes_sent")) for run in runs}) == 1


def test_a_flipped_bit_names_exactly_its_rank(rc, backend):
    run = rc.on(backend, "run", rc.cases(*EVERY_KIND), "--inject", "bit-flip@2", ranks=4).expect(1)
    assert [case["suspect_ranks"] for case in run.summary["cases"]] == [[2]] * len(EVERY_KIND)


@pytest.mark.parametrize(
    "fault", ["values-lost", "small-tensor-scale", "mean-not-divided", "norm-over-share", "lost-message"]
)
def test_a_wrong_stage_or_link_is_named(rc, fault):
    run = rc.on("cpu", "run", rc.cases(*EVERY_KIND), "--inject", f"{fault}@2", ranks=4).expect(1)
    failed = {tuple(case["suspect_ranks"]) for case in run.summary["cases"] if case["status"] != "pass"}
    assert failed == {(1, 2) if fault == "lost-message" else (2,)}


@pytest.mark.parametrize("keys", [{"format": "bf16"}, {"quantizer": "torchao-nvfp4"}])
def test_shares_may_be_uneven_and_empty_in_runs_and_in_files(rc, backend, keys):
    cases = rc.cases(*named(*(case | keys | {"shares": [4, 0, 1]} for case in (SCATTER, GATHER))))
    run = rc.on(backend, "run", cases, ranks=3).expect(0)
    assert [run.dataset("0", rank, "/actual/out").shape[0] for rank in range(3)] == [4, 0, 1]
    goldens = rc("golden", cases, "--ranks", 3, "--export", "npy").expect(0).out
    for rank in range(3):
        np.save(rc.folder / f"out_{rank}.npy", run.dataset("0", rank, "/actual/out"))
    rc("compare", goldens / "0", "out_{rank}.npy").expect(0)
    captured = {"name": "a", "op": "quant_allgather", "inputs": {"x": f"{goldens}/1/x_{{rank}}.npy"}} | keys
    again = rc.on(backend, "run", rc.cases(captured), ranks=3).expect(0)
    assert again.column("digest") == run.column("digest")[3:]
    rc("compare", again.out / "a", again.out / "a").expect(0)


@pytest.mark.parametrize(
    "case, fault, looks",
    [
        (SCATTER | {"format": "bf16"}, "values-lost", "rank 1's share is missing"),
        (GATHER, "truncated-codes", "all in the rows of rank 1"),
        (NORM, "values-lost", "rank 1's share is missing"),
    ],
)
def test_outputs_alone_name_the_rank_whose_share_is_wrong(rc, case, fault, looks):
    folder = rc.on("cpu", "run", rc.cases(case), "--inject", f"{fault}@1", ranks=3).expect(1).out / "a"
    run = rc("compare", folder, folder).expect(1)
    assert looks in run.stdout and run.summary["suspect_ranks"] == [1]


@pytest.mark.parametrize(
    "said, used",
    [
        ('format = "fp4_e2m1", scale_type = "e8m0"', 'scale_rounding = "even"'),
        ('format = "fp8_e4m3"', 'scale_type = "e8m0", group = 32, scale_rounding = "rceil"'),
        ('format = "int8"', 'quantizer = "gguf-q8_0"'),
        ('format = "int8"', 'format = "int8", group = 64'),
    ],
)
def test_the_report_gives_the_keys_of_the_quantizer_that_fits(rc, said, used):
    def settings(keys):
        return [f"--set={each}" for each in keys.replace(" ", "").split(",")]

    goldens = rc("golden", rc.cases(REDUCE | {"hidden": 256}), "--ranks", 2, *settings(said)).expect(0).out
    run = rc.on("cpu", "run", rc.cases(REDUCE | {"hidden": 256}), *settings(said), *settings(used), ranks=2).expect(0)
    assert f"another quantizer: {used}\n" in rc("compare", goldens / "a", run.out / "a").expect(1).stdout


def test_the_norm_is_that_of_the_sum_and_the_residual(rc):
    run = rc.on("cpu", "run", rc.cases(NORM | {"weight_offset": 1, "eps": 0.5, "reduce": "avg"}), ranks=3).expect(0)
    mean = np.mean([run.dataset("a", rank, "/inputs/x").astype("f8") for rank in range(3)], axis=0)
    residual = mean + run.dataset("a", 2, "/inputs/residual_in")
    out = (
        residual / np.sqrt((residual**2).mean(1, keepdims=True) + 0.5) * (run.dataset("a", 1, "/inputs/weight") + 1.0)
    )
    assert np.allclose(run.dataset("a", 0, "/golden/residual/out"), residual, rtol=1e-12)
    assert np.allclose(run.dataset("a", 0, "/golden/out"), out, rtol=1e-12)


@pytest.mark.parametrize("rows", [16, 1100], ids=["whole", "in blocks"])
def test_the_wide_limits_of_a_sum_over_8_ranks_hide_no_wrong_norm(rc, rows):
    cases = rc.cases(NORM | {"bs": rows, "hidden": 4096})
    run = rc.on("cpu", "run", cases, "--keep=none", "--inject", "norm-over-share@all", ranks=8).expect(1)
    assert run.column("status") == ["pass", "fail"] * 8 and "follows from the rank's own residual" in run.stdout


def test_a_gathered_row_that_is_right_on_its_own_rank_does_not_blame_that(rc):
    folder = rc.on("cpu", "run", rc.cases(GATHER), "--inject", "unwritten-tail@0", ranks=2).expect(1).out / "a"
    run = rc("compare", folder, folder).expect(1)
    assert run.column("status") == ["fail", "pass"] and run.summary["suspect_ranks"] == []


def test_the_norms_weights_must_be_the_same_on_all_ranks(rc):
    np.save(rc.folder / "x.npy", np.ones((2, 4), "f4"))
    for rank in range(2):
        np.save(rc.folder / f"w{rank}.npy", np.full(4, rank, "f4"))
    case = {"op": "allreduce_rmsnorm", "inputs": {"x": "x.npy", "residual_in": "x.npy", "weight": "w{rank}.npy"}}
    rc("golden", rc.cases(case)).refused("input weight: rank 1's differs from rank 0's")


@pytest.mark.parametrize(
    "case, message",
    [
        (REDUCE | {"format": "bf16", "group": 32}, "group means nothing for format bf16"),
        (REDUCE | {"format": "fp16", "algorithm": "oneshot"}, "algorithm means nothing for format fp16"),
        (REDUCE | {"format": "bf16", "arithmetic": {"like": "nccl-ring"}}, "like means nothing for format bf16"),
        (REDUCE | {"format": "none", "scale_rounding": "even"}, "scale_rounding means nothing for format none"),
        (SCATTER | {"format": "none", "group": 32}, "group means nothing for format none"),
        (REDUCE | {"scale_rounding": "even"}, "scale_rounding means nothing for scale_type fp32"),
        (
            REDUCE | {"quantizer": "torchao-mx-even", "scale_divisor": 3},
            "scale_divisor means nothing for scale_type e8m0",
        ),
        (REDUCE | {"format": "fp8_e4m3", "ties": "away"}, "ties means nothing for format fp8_e4m3"),
        (GATHER | {"scale_scope": "tensor", "group": 32}, "group means nothing for a scale of the whole tensor"),
        (REDUCE | {"prequantized": True, "ties": "up"}, "ties means nothing for prequantized input"),
        (REDUCE | {"algorithm": "ring", "chunks": 2}, "chunks means nothing for algorithm ring"),
        (REDUCE | {"scale_type": "e4m3"}, "needs format fp4_e2m1"),
        (REDUCE | {"quantizer": "torchao-nvfp4", "algorithm": "ring"}, "needs algorithm oneshot or twoshot"),
        (REDUCE | {"quantizer": "gguf-q8"}, "did you mean 'gguf-q8_0'"),
        (REDUCE | {"scale_divisor": 200}, "between 1 and 128"),
        (GATHER | {"reduce": "avg"}, "unknown key 'reduce'"),
        (SCATTER | {"shares": [1, 1]}, "bs is 5, but the shares add up to 2"),
        (SCATTER | {"shares": [5]}, "shares lists 1 rank, but the case runs on 2"),
        (NORM | {"eps": -1}, "eps must be finite in fp32 and not negative"),
    ],
)
def test_a_key_that_does_not_fit_is_refused(rc, case, message):
    rc("golden", rc.cases(case), "--ranks", 2).refused(message)


def test_a_plugin_gets_the_new_collectives_and_is_spared_keys_that_it_does_not_list(rc):
    plain = {"dtype": "fp32", "format": "none"}
    cases = named(SCATTER | plain, GATHER | plain, SCATTER | plain | {"reduce": "avg"}, NORM | plain)
    run = rc("run", rc.cases(*cases), "--plugin", BUILD / "plugins/shares.so", ranks=3).expect(0)
    assert [case["status"] for case in run.summary["cases"]] == ["pass", "pass", "skipped", "skipped"]


@pytest.mark.parametrize("op, plain", [("quant_reduce_scatter", "reduce-scatter"), ("quant_allgather", "all-gather")])
def test_bench_times_each_beside_the_plain_one(rc, backend, op, plain):
    run = rc.on(
        backend, "bench", op, "-b", "24K", "-e", "24K", "-n", 1, "--set", "quantizer=gguf-q8_0", ranks=3
    ).expect(0)
    (row,) = json.loads((run.out / "bench.json").read_text())["results"]
    assert row["size"] == 24 * 1024 and 0.004 < row["rel_l2"] < 0.007 and f"over the plain {plain}" in run.stdout


def test_thresholds_sets_each_formats_error_against_its_bytes(rc):
    for rank in range(4):
        np.save(rc.folder / f"x{rank}.npy", np.random.default_rng(rank).standard_normal((8, 512), "f4"))
    cases = rc.cases({"name": "=<b>", "op": "quant_allreduce", "dtype": "fp32", "inputs": {"x": "x{rank}.npy"}})
    study = rc("thresholds", cases, "--formats").expect(0)
    rows = {(int(row["ranks"]), row["format"], row["algorithm"]): row for row in study.table("formats.csv")}
    assert {key[0] for key in rows} == {2, 4} and rows[2, "fp32", "library"]["case_name"] == "'=<b>"
    one, two, ring = (rows[4, "int8", algorithm] for algorithm in ("oneshot", "twoshot", "ring"))
    assert [int(row["bytes_sent"]) for row in (one, two, ring)] == [3 * 4224, 1.5 * 4224, 1.5 * 4224]
    assert float(two["rel_l2"]) == pytest.approx(2**0.5 * float(one["rel_l2"]), rel=0.1)
    assert float(rows[2, "nvfp4", "oneshot"]["rel_l2"]) == pytest.approx(0.095, abs=0.005)
    assert (two["unbeaten"], ring["unbeaten"]) == ("True", "False")
    page = (study.out / "formats.html").read_text()
    assert len(re.findall("<circle", page)) == len(rows) and "=&lt;b&gt;" in page
    rc("thresholds", cases, "--formats", "--rank-counts", "2,8").refused("x4.npy")
    rc("thresholds", "--op", "cdist", "--formats").refused("no selected case has a format to choose")
