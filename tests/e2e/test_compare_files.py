"""compare on two plain files. Reports of other tools' mistakes are cited where a test repeats one."""

import re

import numpy as np
import pytest

from formats import bf16_bits, safetensors
from harness import ROOT
from reference import rounded

pytestmark = pytest.mark.sanitized

GOLDEN = np.random.default_rng(1).standard_normal((50, 700))


def compare(rc, golden, actual, *flags):
    np.save(rc.folder / "golden.npy", golden)
    np.save(rc.folder / "actual.npy", actual)
    return rc("compare", "golden.npy", "actual.npy", *flags)


def changed(values, value):
    values = values.copy()
    values[40, 7] = value
    return values


def test_the_narrower_type_picks_the_row_and_the_output_says_so(rc):
    run = compare(rc, GOLDEN, GOLDEN + 0.003).expect(1)
    assert "row for fp32 decides: mae < 0.001 and cos_sim > 0.9999" in run.stdout
    assert run.summary["suspect_ranks"] == [0] and run.summary["seed"] is None
    (rc.folder / "a.safetensors").write_bytes(safetensors(a=("BF16", bf16_bits(rounded(GOLDEN + 0.003, "bf16")))))
    for pair in (("golden.npy", "a.safetensors"), ("a.safetensors", "golden.npy")):
        run = rc("compare", *pair).expect(0)
        assert "row for bf16" in run.stdout and run.rows[0]["gate"] == "table" and run.rows[0]["bound_ratio"] == ""
    (rc.folder / "limits.toml").write_text('[[limit]]\ndtype = "bf16"\nmae = 0.002\n')
    rc("compare", *pair, "--thresholds", "limits.toml").expect(1)


def test_metrics_are_numpys(rc):
    actual = (GOLDEN * 1.0001).astype("f2")
    row = compare(rc, GOLDEN, actual).expect(0).rows[0]
    a, g = actual.astype("f8").ravel(), GOLDEN.astype("f2").astype("f8").ravel()
    expected = {
        "mae": abs(a - g).mean(),
        "max_ae": abs(a - g).max(),
        "mse": ((a - g) ** 2).mean(),
        "cos_sim": a @ g / np.linalg.norm(a) / np.linalg.norm(g),
        "rel_l2": np.linalg.norm(actual - GOLDEN) / np.linalg.norm(GOLDEN),
    }
    assert {name: float(row[name]) for name in expected} == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize("given", [[], ["--atol", 1e-4], ["--rtol", 1e-4], ["--atol", 1e-4, "--rtol", 1e-4]])
def test_the_smallest_tolerance_passes_and_a_little_less_does_not(rc, given):
    actual = GOLDEN + 1e-3 * np.roll(GOLDEN, 1)
    line = re.search(r"smallest tolerance that would pass: (.*);", compare(rc, GOLDEN, actual, *given).stdout)[1]
    offers = [[float(word) for word in offer.split()[1::2]] for offer in line.split(", or ")]
    assert len(offers) == 2
    for atol, rtol in offers:
        for factor in (1, 0.98):
            close = np.allclose(actual, GOLDEN, atol=atol * factor, rtol=rtol * factor)
            assert close == (factor == 1)
            run = compare(rc, GOLDEN, actual, "--atol", atol * factor, "--rtol", rtol * factor).expect(int(not close))
            assert "every element is held to --atol" in run.stdout


def test_a_tolerance_finds_the_one_element_that_the_table_dilutes(rc):
    actual = changed(GOLDEN, GOLDEN[40, 7] + 0.5)
    assert "can miss a few wrong elements" in compare(rc, GOLDEN, actual).expect(0).stdout
    run = compare(rc, GOLDEN, actual, "--atol", 0.01).expect(1)
    assert "1 of 35000 elements is outside" in run.stdout and "at [40, 7]" in run.stdout


@pytest.mark.parametrize("flags", [[], ["--atol", 1e30, "--rtol", 1e30]])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_value_that_is_not_finite_is_counted_and_never_passes(rc, value, flags):
    """MIOpen#1400, blis#279"""
    run = compare(rc, GOLDEN, changed(GOLDEN, value), *flags).expect(1)
    assert "the output is NaN or infinite in 1 element" in run.stdout and "would pass: none" in run.stdout
    assert run.column("max_ae") == [str(value)]
    assert "the golden is NaN" in compare(rc, changed(GOLDEN, value), GOLDEN, *flags).expect(1).stdout
    compare(rc, changed(GOLDEN, value), changed(GOLDEN, value), *flags).expect(1 if np.isnan(value) else 0)


def test_nothing_but_infinities_is_no_pass(rc):
    assert compare(rc, [np.inf], [np.inf]).expect(2).column("status") == ["unchecked"]


def test_no_build_flag_removes_the_checks_for_nan():
    """gkeyll#153"""
    for path in (ROOT / "Makefile", *(ROOT / "scripts/make").iterdir()):
        assert not re.search("fast.math|-Ofast|finite-math", path.read_text())


def test_the_cosine_stays_within_one_and_is_defined_for_zeros(rc):
    """pytorch#18057"""
    for length in range(80, 90):
        values = GOLDEN[0, :length].astype("f4")
        assert 1 - 1e-15 < float(compare(rc, values, values * 2).rows[0]["cos_sim"]) <= 1
    zeros = np.zeros(84)
    assert compare(rc, zeros, zeros).expect(0).column("cos_sim") == ["1"]
    assert compare(rc, zeros + 1e-6, zeros).expect(1).column("cos_sim") == ["0"]


def test_shapes_that_differ_are_never_comparable_by_default(rc):
    """ONE#2623"""
    compare(rc, GOLDEN, GOLDEN.T).refused("actual.npy has shape [700, 50]", "golden.npy has [50, 700]", "transposed")
    compare(rc, GOLDEN, GOLDEN.ravel()).refused("reshape it")
    compare(rc, GOLDEN, GOLDEN[:1]).refused("[1, 700]")
    compare(rc, GOLDEN[:0], GOLDEN[:0]).refused("is empty")
    compare(rc, GOLDEN, GOLDEN, "--shape", "700,50").refused("the shape given is [700, 50]")


def test_integers_are_not_rounded_together(rc):
    compare(rc, np.full(4, 1.4), np.ones(4, "i1")).expect(1)
    compare(rc, [2**60], [2**60 + 1], "--atol", 0).refused("2^53")


def test_flags_that_cannot_apply(rc):
    compare(rc, GOLDEN, GOLDEN, "--gate", "bound").refused("needs the bound of a case folder")
    compare(rc, GOLDEN, GOLDEN, "--gate", "table", "--atol", 1).refused("leave out --gate")
    compare(rc, GOLDEN, GOLDEN, "--atol", "nan").refused("--atol must be")


def test_ranks_are_counted_and_one_golden_may_serve_all(rc):
    np.save(rc.folder / "golden.npy", GOLDEN)
    for rank in range(11):
        np.save(rc.folder / f"g{rank}.npy", GOLDEN)
        np.save(rc.folder / f"a{rank}.npy", GOLDEN + (rank == 9))
    for golden in ("golden.npy", "g{rank}.npy"):
        run = rc("compare", golden, "a{rank}.npy").expect(1)
        assert len(run.rows) == 11 and run.summary["suspect_ranks"] == [9]
    assert "0 worse" in rc("diff", run.out, run.out, out=None).expect(0).stdout
    rc("compare", "g{rank}.npy", "a0.npy").refused("needs {rank}")
    rc("compare", "golden.npy", "a{rank}.npy", "--ranks", 9).refused("a9.npy exists")
    rc("compare", "golden.npy", "b{rank}.npy").refused("there is no b0.npy")
    (rc.folder / "a10.npy").unlink()
    rc("compare", "g{rank}.npy", "a{rank}.npy").refused("a10.npy is missing")
    (rc.folder / "a4.npy").unlink()
    rc("compare", "golden.npy", "a{rank}.npy").refused("gap", "a4.npy is missing")


def test_a_case_folder_takes_raw_files_and_a_tolerance(rc):
    made = rc("golden", "--op", "cdist").expect(0)
    bf16_bits(rounded(made.dataset("cdist", 0, "golden/out") * 1.02, "bf16")).tofile(rc.folder / "a.bin")
    words = ("compare", made.out / "cdist", "a.bin", "--dtype", "bf16")
    rc(*words).expect(1)
    rc(*words, "--rtol", 0.01).expect(1)
    assert rc(*words, "--rtol", 0.03).expect(0).summary["tolerance"] == {"atol": 0, "rtol": 0.03}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_case_file_and_thresholds_as_windows_saves_them(rc, encoding):
    files = {
        "cases.toml": '[[case]]\nop = "quant_allreduce"\ndtype = "bf16"\nformat = "fp8_e4m3"\nalgorithm = "ring"\n'
        'scale_type = "e8m0"\n[case.sweep]\ndata = ["uniform"]\n[case.arithmetic]\naccumulator = "fp16"\n',
        "limits.toml": '[[limit]]\nop = "quant_allreduce"\ndtype = "bf16"\nformat = "fp8_e4m3"\nmae = 1e-9\n',
    }
    runs = []
    for messy in (False, True):
        for name, text in files.items():
            text = re.sub('".*"', lambda word: word[0].upper(), text) if messy else text
            (rc.folder / name).write_text(text, encoding if messy else "utf-8", newline="\r\n" if messy else "\n")
        words = ("run", "cases.toml", "--thresholds", "limits.toml", "--gate", "table", "--inject", "gain")
        runs.append(rc.on("cpu", *words).expect(1))
        assert "mae < 1e-09" in runs[-1].stdout
    clean, saved = ([row | {"timestamp": "", "time_us": "", "gb_per_s": ""} for row in run.rows] for run in runs)
    assert clean == saved


def test_a_declared_type_picks_the_row_for_values_that_were_saved_wider(rc):
    actual = rounded(GOLDEN, "bf16").astype("f4")
    compare(rc, GOLDEN, actual).expect(1)
    assert "row for bf16" in compare(rc, GOLDEN, actual, "--dtype", "bf16").expect(0).stdout
    compare(rc, GOLDEN, actual * 2, "--dtype", "bf16").expect(1)
    compare(rc, GOLDEN, changed(actual, np.nan), "--dtype", "bf16").expect(1)
    compare(rc, GOLDEN, changed(actual, 1 + 2**-8), "--dtype", "bf16").refused("actual.npy holds 1.00390625")


def test_a_doubtful_pass_comes_with_a_warning(rc):
    assert "mean error is 3 times" in compare(rc, GOLDEN * 1e-6, GOLDEN * 4e-6).expect(0).stderr
    assert "warning" not in compare(rc, GOLDEN * 1e-6, GOLDEN * 1.001e-6).expect(0).stderr
    bits = [bf16_bits(rounded(abs(GOLDEN) * gain, "bf16")) for gain in (1, 1.5)]
    assert "pass --dtype bf16" in compare(rc, *bits, "--rtol", 0.01).expect(0).stderr
    assert "warning" not in compare(rc, *bits, "--rtol", 0.01, "--dtype", "bf16").expect(1).stderr


def test_arguments_in_the_wrong_order_and_ranks_in_a_file_without_names(rc):
    made = rc("golden", "--op", "cdist").expect(0)
    np.save(rc.folder / "a.npy", GOLDEN)
    rc("compare", "a.npy", made.out / "cdist").refused("GOLDEN comes first")
    rc("compare", "a.npy", "a.npy:{rank}").refused("a.npy holds one tensor without a name")
