"""golden, compare and run --goldens: outputs made elsewhere, judged by the same gate."""

import shutil

import h5py
import numpy as np
import pytest

from harness import DATA
from reference import attention, rounded


def save_outputs(rc, outputs):
    for rank, output in enumerate(outputs):
        np.save(rc.folder / f"out_{rank}.npy", output)
    return "out_{rank}.npy"


@pytest.fixture
def summed(rc):
    """A case folder for three ranks, and each rank's terms."""
    made = rc(
        "golden", "--op", "quant_allreduce", "--set", "prequantized=true", "--set", "dtype=fp16", "--ranks", 3
    ).expect(0)
    codes, scales = (
        [made.dataset("quant_allreduce", rank, f"inputs/{name}") for rank in range(3)] for name in ("x", "scales")
    )
    return made.out / "quant_allreduce", [x * scale.repeat(128, 1) for x, scale in zip(codes, scales)]


@pytest.mark.sanitized
class TestAgainstACaseFolder:
    @pytest.mark.parametrize("stored", ["f2", "f4", "f8"])
    def test_a_right_sum_passes_in_any_type_that_is_wide_enough(self, rc, summed, stored):
        folder, terms = summed
        run = rc("compare", folder, save_outputs(rc, [sum(reversed(terms)).astype("f2").astype(stored)] * 3)).expect(0)
        assert run.column("is_pass") == ["True"] * 3 and run.summary["status"] == "pass"

    def test_a_missing_share_names_its_rank(self, rc, summed):
        folder, terms = summed
        run = rc("compare", folder, save_outputs(rc, [(terms[0] + terms[2]).astype("f2")] * 3)).expect(1)
        assert run.summary["suspect_ranks"] == [1]

    def test_a_nan_on_one_rank_fails_that_rank(self, rc, summed):
        folder, terms = summed
        outputs = [sum(terms).astype("f2") for _ in range(3)]
        outputs[2][5, 7] = np.nan
        run = rc("compare", folder, save_outputs(rc, outputs)).expect(1)
        assert run.column("is_pass") == ["True", "True", "False"] and run.summary["suspect_ranks"] == [2]
        assert "at [5, 7]: actual nan" in run.stdout

    def test_files_that_do_not_fit_are_refused(self, rc, summed):
        folder, terms = summed
        right = sum(terms).astype("f2")
        rc("compare", folder, save_outputs(rc, [right] * 2)).refused("out_2.npy is missing")
        rc("compare", folder, "out_0.npy").refused("needs {rank}")
        rc("compare", folder, save_outputs(rc, [right, right, right.T])).refused("[1024, 16]", "transposed")
        rc("compare", folder, save_outputs(rc, [right.view("u2")] * 3)).refused("stored as uint16")
        rc("compare", folder, save_outputs(rc, [right.view("V2")] * 3)).refused("does not say of which type")
        rc("compare", folder, "out_{rank}.npy", "--dtype", "half").expect(0)
        rc("compare", folder, "out_{rank}.npy", "--ranks", 2).refused("goldens are for 3")
        rc("compare", folder.parent, "out_{rank}.npy").refused("name one of the case folders")
        rc("compare", folder, save_outputs(rc, [right] * 4)).refused("out_3.npy exists")

    def test_a_damaged_golden_never_judges(self, rc, summed):
        folder, terms = summed
        actual = save_outputs(rc, [sum(terms).astype("f2")] * 3)
        path = folder / "rank1.h5"
        intact = path.read_bytes()
        with h5py.File(path, "r+") as file:
            file["golden/bound"][3, 3] *= 2
        rc("compare", folder, actual).refused("rank1.h5 is damaged")
        with h5py.File(path, "r+") as file:
            file.attrs["format_version"] = 4
        rc("compare", folder, actual).refused("use a newer rankcheck")
        path.write_bytes(intact[: len(intact) // 2])
        rc("compare", folder, actual).refused("rank1.h5 is damaged, cut short")
        shutil.copy(folder / "rank2.h5", path)
        rc("compare", folder, actual).refused("holds the golden of rank 2")
        path.unlink()
        rc("compare", folder, actual).refused("rank1.h5: No such file")


@pytest.mark.parametrize(
    "habit, declaration",
    [
        ("scale_first", {"scaled_q": True}),
        ("narrow_scores", {"scores": "bf16"}),
        ("narrow_sum", {"accumulator": "bf16"}),
    ],
)
def test_a_failure_that_a_declaration_explains_says_so(rc, habit, declaration):
    rng = np.random.default_rng(1)
    q, k, v = (rounded(rng.standard_normal((1, rows, 2, 48)), "bf16") for rows in (64, 600, 600))
    q *= 1 if habit == "narrow_sum" else 4
    for name, values in zip("qkv", (q, k, v)):
        np.save(rc.folder / f"{name}.npy", values)
    case = {"op": "attention", "dtype": "bf16", "inputs": {name: f"{name}.npy" for name in "qkv"}}
    plain, declared = (
        rc("golden", rc.cases(each)).expect(0).out / "attention" for each in (case, case | {"arithmetic": declaration})
    )
    for name in "qkv":
        (rc.folder / f"{name}.npy").unlink()

    rc("compare", plain, save_outputs(rc, [rounded(attention(q, k, v, "bf16"), "bf16")])).expect(0)
    actual = save_outputs(rc, [rounded(attention(q, k, v, "bf16", **{habit: True}), "bf16")])
    assert f"{next(iter(declaration))} = " in rc("compare", plain, actual).expect(1).stdout.split("hint: ")[1]
    rc("compare", declared, actual).expect(0)
    rc("compare", declared, save_outputs(rc, [rounded(attention(q, k, v, "bf16", gain=1.1), "bf16")])).expect(1)


def test_a_quantizer_that_multiplies_by_a_reciprocal_must_declare_it(rc):
    case = {"op": "quant_allreduce", "bs": 64, "dtype": "bf16"}
    plain, declared = (
        rc("golden", rc.cases(each)).expect(0) for each in (case, case | {"arithmetic": {"reciprocal": True}})
    )
    x = plain.dataset("quant_allreduce", 0, "inputs/x").reshape(-1, 128)
    amax = abs(x).max(1, keepdims=True)
    actual = save_outputs(
        rc, [rounded(np.rint(x * (np.float32(127) / amax)) * (amax / np.float32(127)), "bf16").reshape(64, -1)]
    )
    assert "reciprocal = true" in rc("compare", plain.out / "quant_allreduce", actual).expect(1).stdout
    rc("compare", declared.out / "quant_allreduce", actual).expect(0)
    assert (declared.dataset("quant_allreduce", 0, "golden/bound") > 1e-4).mean() < 0.01


def test_run_reuses_goldens_and_refuses_those_of_another_case(rc):
    goldens = rc("golden", "smoke", "--ranks", 3, ranks=2).expect(0).out
    reused, fresh = (rc.on("cpu", "run", "smoke", *flags, ranks=3).expect(0) for flags in (["--goldens", goldens], []))
    assert reused.column("bound_ratio") == fresh.column("bound_ratio")
    again = ("run", "smoke", "--goldens", goldens)
    rc.on("cpu", *again, "--inject", "gain@1", ranks=3).expect(1)
    rc.on("cpu", *again, "--seed", 2, ranks=3).refused("seed 1, not 2")
    rc.on("cpu", *again, "--set", "group=64", ranks=3).refused("has group = 128 where this one has group = 64")
    rc.on("cpu", *again, ranks=2).refused("has ranks = 3 where this one has ranks = 2")
    rc.on("cpu", "run", "--op", "cdist", "--goldens", goldens).refused("has no goldens")


def test_goldens_are_refused_once_an_input_file_has_changed(rc):
    cases = rc.cases({"op": "quant_allreduce", "inputs": {"x": "x.npy"}})
    np.save(rc.folder / "x.npy", np.ones((2, 2)))
    goldens = rc("golden", cases).expect(0).out
    np.save(rc.folder / "x.npy", np.full((2, 2), 2.0))
    rc.on("cpu", "run", cases, "--goldens", goldens).refused("other inputs")


def test_what_format_version_1_stored_still_opens(rc):
    stored = DATA / "format-1"
    run = rc.on("cpu", "run", stored / "cases.toml", "--goldens", stored / "run", ranks=2).expect(0)
    for case in run.summary["cases"]:
        rc("compare", stored / "run" / case["name"], stored / "run" / case["name"]).expect(0)
    assert "0 worse or gone" in rc("diff", stored / "run", run.out, out=None).expect(0).stdout


@pytest.mark.parametrize(
    "case, shape, code",
    [
        (
            {
                "op": "attention",
                "q_len": 8,
                "kv_len": 512,
                "heads": 2,
                "arithmetic": {"accumulator": "bf16", "accumulate_every": 1},
            },
            (1, 8, 2, 64),
            1,
        ),
        (
            {
                "op": "attention",
                "q_len": 2,
                "kv_len": 16384,
                "heads": 1,
                "data": "uniform",
                "arithmetic": {"accumulator": "bf16"},
            },
            (1, 2, 1, 64),
            2,
        ),
        ({"op": "cdist", "dim": 384, "arithmetic": {"accumulator": "bf16"}}, (32, 48), 2),
    ],
)
def test_no_declared_accumulator_lets_zeros_pass(rc, case, shape, code):
    goldens = rc("golden", rc.cases(case)).expect(0).out
    rc("compare", goldens / case["op"], save_outputs(rc, [np.zeros(shape)])).expect(code)


def test_a_run_of_another_seed_is_refused_and_not_blamed(rc):
    first, second = (rc.on("cpu", "run", "--op", "cdist", "--seed", seed).expect(0).out / "cdist" for seed in (1, 2))
    rc("compare", first, second).refused("other inputs")


def test_a_case_whose_name_was_stored_in_another_letter_case_is_still_found(rc):
    goldens = rc("golden", rc.cases({"name": "cdist-FP16", "op": "cdist", "dtype": "FP16"})).expect(0).out
    swept = rc.cases({"op": "cdist", "sweep": {"dtype": ["FP16", "FP32"]}})
    run = rc.on("cpu", "run", swept, "--only", "*FP16", "--goldens", goldens).expect(0)
    assert run.column("case_name") == ["cdist-fp16"]
