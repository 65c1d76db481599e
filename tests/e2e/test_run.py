"""The main job: suites on both backends, and the files that a run leaves."""

import csv
import datetime
import itertools
import os
import re

import h5py
import numpy as np
import pytest

from harness import MPIRUN
from reference import rounded

FIRST_COLUMNS = "case_name,rank,op,dtype,mae,max_ae,mse,rmse,cos_sim,is_pass,timestamp"


@pytest.mark.parametrize("ranks", [1, 2, 3, 4, 8])
def test_smoke_reports_every_rank(rc, backend, ranks):
    run = rc.on(backend, "run", "smoke", ranks=ranks).expect(0)
    names = [case["name"] for case in run.summary["cases"]]
    assert [(row["case_name"], int(row["rank"])) for row in run.rows] == list(itertools.product(names, range(ranks)))
    assert set(run.column("op")) == {"quant_allreduce", "ulysses_exchange", "ulysses_attention", "attention"}
    assert {(row["is_pass"], row["backend"], row["transport"], row["device"]) for row in run.rows} == {
        ("True", "cuda", "nccl", "emulated") if backend == "cuda" else ("True", "cpu", "mpi", "cpu")
    }
    assert (run.summary["status"], run.summary["suspect_ranks"]) == ("pass", [])
    assert len(re.findall(r" pass$", run.stdout, re.MULTILINE)) == len(run.rows)
    assert re.search(r"best rate .*: \S+ TFLOP/s \(.*\), \S+ GB/s", run.stdout)
    assert all(float(row["tflop_per_s" if "attention" in row["op"] else "gb_per_s"]) > 0 for row in run.rows)


@pytest.mark.parametrize("ranks", [*(pytest.param(each, marks=pytest.mark.sanitized) for each in (1, 3)), 2, 5, 8])
@pytest.mark.long
def test_edges(rc, backend, ranks):
    assert set(rc.on(backend, "run", "edges", "--keep", "none", ranks=ranks).expect(0).column("status")) == {"pass"}


@pytest.mark.parametrize(
    "suite", "acceptance quant_allreduce ulysses_exchange ulysses_attention attention paged_attention cdist".split()
)
def test_suite(rc, backend, suite):
    listed = rc("list", suite, out=None).expect(0).stdout.splitlines()
    run = rc.on(backend, "run", suite, "--keep", "none", ranks=3).expect(0)
    assert list(dict.fromkeys(run.column("case_name"))) == [line.split()[0] for line in listed]


def test_files_hold_the_true_values_and_the_csv_follows_from_them(rc):
    run = rc.on("cpu", "run", "--op", "quant_allreduce", "--set", "format=int4", "--seed", 9, ranks=3).expect(0)
    assert (run.out / "results.csv").read_text().startswith(FIRST_COLUMNS + ",")
    inputs = [run.dataset("quant_allreduce", rank, "inputs/x").astype(float) for rank in range(3)]
    assert abs(np.corrcoef([x.ravel() for x in inputs]) - np.eye(3)).max() < 0.05
    for rank, row in enumerate(run.rows):
        with h5py.File(run.out / "quant_allreduce" / f"rank{rank}.h5") as file:
            assert file.attrs["format_version"] == 1
            assert 'format = "int4"' in file.attrs["case"] and "group = 128" in file.attrs["case"]
            assert file["actual/out"].attrs["dtype"] == "bf16"
            actual, exact, model = (
                file[name][()].astype(float) for name in ("actual/out", "golden/out", "golden/model")
            )
        assert np.array_equal(exact, sum(inputs))
        assert float(row["mae"]) == pytest.approx(abs(actual - rounded(model, "bf16")).mean(), abs=1e-6)
        assert float(row["rel_l2"]) == pytest.approx(np.linalg.norm(actual - exact) / np.linalg.norm(exact))
        assert 0.11 < float(row["rel_l2"]) < 0.125  # what int4 in groups of 128 loses on normal data
        assert (row["seed"], row["ranks"], row["coverage"], row["host"]) == ("9", "3", "1", os.uname().nodename)
        assert datetime.datetime.fromisoformat(row["timestamp"]).utcoffset() == datetime.timedelta(0)
    assert not list(run.out.rglob(".*"))


def test_the_seed_decides_the_bits(rc):
    first, again, other = (rc.on("cpu", "run", "smoke", "--seed", seed, ranks=2).column("digest") for seed in (5, 5, 6))
    assert first == again
    assert not set(first) & set(other)


def test_all_ranks_and_backends_get_the_same_bits_and_send_codes(rc, backend):
    cases = rc.cases(
        {
            "op": "quant_allreduce",
            "bs": 8,
            "hidden": 1024,
            "sweep": {"format": ["int8", "int4"], "algorithm": ["oneshot", "twoshot", "ring"]},
        }
    )
    run = rc.on(backend, "run", cases, ranks=4).expect(0)
    assert run.column("digest") == [
        digest for digest in rc.on("cpu", "run", cases, ranks=4).column("digest")[::4] for _ in range(4)
    ]
    for row in run.rows:
        whole = 8 * 1024 // (2 if row["format"] == "int4" else 1) + 4 * 64
        assert int(row["bytes_sent"]) == (3 * whole if "oneshot" in row["case_name"] else 2 * 3 * whole // 4)


def test_schedules_give_the_same_bits(rc, backend):
    cases = rc.cases(
        {
            "op": "ulysses_attention",
            "seq_len": 23,
            "heads": 6,
            "kv_heads": 2,
            "text_len": 3,
            "sweep": {"schedule": ["alltoall", "pairwise", "roundrobin"]},
        }
    )
    digests = rc.on(backend, "run", cases, ranks=5).expect(0).column("digest")
    assert digests == digests[:5] * 3


def test_groups_that_do_not_start_at_rank_0_have_their_own_data(rc, backend):
    cases = rc.cases(
        {"op": "quant_allreduce", "ranks": 2},
        {"op": "ulysses_attention", "ranks": 3, "text_len": 2, "schedule": "pairwise"},
    )
    run = rc.on(backend, "run", cases, ranks=6).expect(0)
    assert run.column("ranks") == ["2"] * 6 + ["3"] * 6
    assert [len(set(run.column("digest")[first:last])) for first, last in [(0, 2), (0, 6), (6, 12)]] == [1, 3, 6]


@pytest.mark.emulator
def test_the_kernel_column(rc):
    cases = [
        ({"head_dim": 64, "q_len": 77}, "attention_mma"),
        ({"head_dim": 128, "dtype": "fp16"}, "attention_mma"),
        ({"dtype": "fp32"}, "attention_online"),
        ({"head_dim": 256, "q_len": 9}, "attention_online"),
        ({"q_len": 1, "kv_len": 500}, "attention_split_k"),
        ({"op": "quant_allreduce"}, "quantize_16b+sum_16b"),
        ({"op": "quant_allreduce", "hidden": 99}, "quantize+sum"),
    ]
    file = rc.cases(*({"name": str(index), "op": "attention"} | keys for index, (keys, _) in enumerate(cases)))
    assert rc.on("cuda", "run", file).expect(0).column("kernel") == [kernel for _, kernel in cases]


def test_set_and_only_select_and_override(rc):
    run = rc.on(
        "cpu",
        "run",
        "smoke",
        "--only",
        "*attention*",
        "--only",
        "allreduce-int8",
        "--set",
        "dtype=Float16",
        "--set",
        "head_dim=24",
        "--set",
        "seq_len=31",
        ranks=2,
    ).expect(0)
    keys = {case["name"]: case["keys"] for case in run.summary["cases"]}
    assert list(keys) == ["allreduce-int8", "ulysses-attention", "attention-causal-gqa", "attention-fp32"]
    assert set(run.column("dtype")) == {"fp16"}
    assert (keys["attention-fp32"]["head_dim"], keys["ulysses-attention"]["seq_len"]) == (24, 31)


def test_a_failure_says_where_and_its_replay_command_repeats_it(rc):
    cases = rc.cases({"name": "it's [a] *", "op": "attention"}, {"op": "cdist"})
    run = rc.on("cpu", "run", cases, "--set", "q_len=9", "--seed", 4, "--inject", "output-bit-flip@1", ranks=2).expect(
        1
    )
    assert run.column("is_pass") == ["True", "False"] * 2
    assert re.search(
        rf"rank 1, host {os.uname().nodename}: 1 of 2304 elements.*\n.*\n"
        r" +at \[0, \d+, \d+, \d+\]: actual \S+, golden \S+, allowed error \S+",
        run.stdout,
    )
    for index, replay in enumerate(re.findall(r"replay: mpirun (.*)", run.stdout)):
        again = rc.start(["bash", "-c", f"{MPIRUN} {replay} --out again{index}"], rc.folder / f"again{index}")
        assert again.expect(1).column("digest") == run.column("digest")[2 * index : 2 * index + 2]
    assert index == 1


def test_the_gate_chooses_the_rule(rc):
    # CANN's absolute MAE rejects a right result on large values, and accepts a flipped bit among small ones.
    large = ("run", "--op", "attention", "--set", "data=huge")
    small = ("run", "--op", "attention", "--set", "data=tiny", "--inject", "output-bit-flip")
    assert [rc.on("cpu", *large, "--gate", gate).code for gate in ("bound", "table", "both")] == [0, 1, 1]
    assert [rc.on("cpu", *small, "--gate", gate).code for gate in ("bound", "table", "both")] == [1, 2, 1]
    assert rc.on("cpu", *small).column("table_pass") == ["True"]
    assert rc.on("cpu", *large).column("table_pass") == ["False"]


def test_keep(rc):
    def kept(mode):
        run = rc.on("cpu", "run", "smoke", "--only", "a*[82]", "--inject", "head-lost@1", "--keep", mode, ranks=2)
        files = sorted(run.expect(1).out.glob("*/rank1.h5"))
        return [(file.parent.name, "actual" in h5py.File(file)) for file in files]

    assert kept("golden") == [("allreduce-int8", False), ("allreduce-mxfp8", False), ("attention-fp32", False)]
    assert kept("failed") == [("attention-fp32", True)]
    assert kept("none") == []


def test_an_earlier_run_is_never_overwritten(rc):
    out = rc.folder / "empty"
    out.mkdir()
    first = rc.on("cpu", "run", "--op", "cdist", out=out).expect(0).rows
    assert rc.on("cpu", "run", "smoke", out=out, ranks=2).refused("is not empty").rows == first
    for _ in range(3):
        rc.on("cpu", "run", "--op", "cdist", out=None).expect(0)
    assert len(list(rc.folder.glob("results/*/results.csv"))) == 3


@pytest.mark.sanitized
def test_names_are_only_text(rc):
    names = ["../escape", "/tmp/absolute", "..", "=1+1", 'a,"b"\nc', "summary.json", "\x1b[31m", "ü" * 200]
    run = rc.on("cpu", "run", rc.cases(*({"name": name, "op": "cdist", "m": 1} for name in names))).expect(0)
    assert [case["name"] for case in run.summary["cases"]] == names
    assert [file.parents[1] for file in rc.folder.rglob("*.h5")] == [run.out] * len(names)
    assert run.column("case_name") == ["'=1+1" if name == "=1+1" else name for name in names]
    assert len({len(row) for row in csv.reader((run.out / "results.csv").open(newline=""))}) == 1
    assert "\x1b" not in run.stdout


def test_a_row_without_a_bound_is_no_pass(rc):
    np.save(rc.folder / "mask.npy", np.array([[0, 0], [-1e9, -1e9]], np.float32))
    cases = rc.cases({"op": "attention", "q_len": 2, "inputs": {"mask": "mask.npy"}})
    run = rc.on("cpu", "run", cases).refused("not checked")
    assert [(row["is_pass"], row["status"], row["coverage"]) for row in run.rows] == [("False", "unchecked", "0.5")]
    assert run.summary["status"] == "error"


def test_a_full_disk_is_named_and_leaves_no_cut_file(rc):
    limited = ["bash", "-c", 'trap "" XFSZ; ulimit -f 64; exec "$@"', "-"]
    words = rc.words("run", "--op", "attention", "--backend", "cpu", "--out", "out")
    run = rc.start([*limited, *words], rc.folder / "out", {"PMIX_MCA_gds": "hash"})
    run.refused("cannot write out/attention/rank0.h5: File too large", code=3)
    assert run.summary["status"] == "error"
    assert not list((run.out / "attention").iterdir())


def test_an_answer_that_overflows_is_neither_passed_nor_blamed(rc):
    assert "the whole answer overflows bf16" in rc.on("cpu", "run", "--op", "cdist", "--set", "p=0.01").expect(2).stdout
    np.save(rc.folder / "zeros.npy", np.zeros((1, 70, 1, 8)))
    np.save(rc.folder / "v.npy", np.full((1, 70, 1, 8), 1e37))
    run = rc.on(
        "cpu", "run", rc.cases({"op": "attention", "inputs": {"q": "zeros.npy", "k": "zeros.npy", "v": "v.npy"}})
    ).expect(2)
    assert (run.column("status"), run.summary["suspect_ranks"]) == (["unchecked"], [])


def test_set_pins_a_swept_key(rc):
    cases = rc.cases({"op": "cdist", "sweep": {"m": [1, 2], "dtype": ["fp16", "bf16"]}})
    run = rc.on("cpu", "run", cases, "--set", "dtype=fp32").expect(0)
    assert run.column("case_name") == ["cdist-m=1-fp32", "cdist-m=2-fp32"]
