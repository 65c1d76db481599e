"""compare-cann beside a NumPy statement of CANN's rule."""

import csv
import shutil
from datetime import datetime, timedelta, timezone

import numpy as np
import pytest

import formats
from reference import rounded

pytestmark = pytest.mark.sanitized

SHAPE = (8, 1024)
FOLDER = "golden/quantallreduce_c_8_1024"

# How values are stored and read back, and the limits of MAE and cosine.
TYPES = {
    "int32_t": (lambda x: np.rint(x * 20).astype("i4"), lambda x: x, 1e-3, 0.9999),
    "int8_t": (lambda x: np.rint(x * 20).clip(-99, 99).astype("i1"), lambda x: x, 1e-3, 0.9999),
    "float16_t": (lambda x: x.astype("f2"), lambda x: x, 1e-3, 0.9999),
    "float32_t": (lambda x: x.astype("f4"), lambda x: x, 1e-3, 0.9999),
    "bfloat16_t": (
        lambda x: formats.bf16_bits(rounded(x, "bf16")),
        lambda x: (x.astype("u4") << 16).view("f4"),
        5e-3,
        0.999,
    ),
    "fp8_e5m2_t": (lambda x: (x.astype("f2").view("u2") >> 8).astype("u1"), formats.e5m2, 1e-2, 0.99),
    "fp8_e8m0_t": (lambda x: (x.astype("f4").view("u4") >> 23).astype("u1"), formats.e8m0, 8e-3, 0.995),
}


def cann_rule(name, golden, actual):
    _, decode, most_mae, least_cosine = TYPES[name]
    g, a = (decode(each).astype("f4").ravel() for each in (golden, actual))
    with np.errstate(all="ignore"):
        error, norms = abs(g - a), np.linalg.norm([g, a], axis=1)
        cosine = float(np.allclose(g, a, atol=1e-3)) if (norms < 1e-10).any() else np.clip(g @ a / norms.prod(), -1, 1)
        figures = [error.mean(), error.max(), (error**2).mean(), np.sqrt((error**2).mean()), cosine]
    return bool(figures[0] < most_mae and cosine > least_cosine), figures


def check(rc, name, pairs, *flags):
    (rc.folder / FOLDER).mkdir(parents=True, exist_ok=True)
    for rank, pair in enumerate(pairs):
        for side, values in zip(("cpu", "npu"), pair):
            values.tofile(rc.folder / FOLDER / f"output_{side}_{rank}.bin")
    return rc("compare-cann", "c", *SHAPE, name, len(pairs), *flags, out=None)


def table(rc, name):
    with (rc.folder / name).open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("name", TYPES)
def test_verdicts_and_figures_are_those_of_the_rule(rc, name):
    rng = np.random.default_rng(2)
    x, noise, chance = rng.standard_normal(SHAPE), rng.standard_normal(SHAPE), rng.random(SHAPE)
    scenarios = [(x, x + noise * (chance < share)) for share in (0, 2e-4, 1e-3, 3e-3, 6e-3, 0.01, 0.02, 0.5)]
    scenarios += [
        (x, x * 1.002),
        (x, x * 1.1),
        (x / 999, noise / 999),
        (x * 0, x * 0),
        (x * 1e-6, x * 0),
        (x / 99, x * 0),
    ]
    if not name.startswith("int"):
        spoilt = [np.where(chance < 1e-3, value, x) for value in (np.nan, np.inf)]
        scenarios += [(x, spoilt[0]), (x, spoilt[1]), (spoilt[1], spoilt[1])]
    verdicts = []
    for scenario in scenarios:
        golden, actual = map(TYPES[name][0], scenario)
        passes, figures = cann_rule(name, golden, actual)
        right = TYPES[name][0](x)
        check(rc, name, [(right, right), (golden, actual)]).expect(0 if passes else 1)
        row = list(table(rc, "result.csv")[-1].values())
        assert row[6] == str(passes)
        assert [float(cell) for cell in row[1:6]] == pytest.approx(figures, rel=1e-5, abs=3e-6, nan_ok=True)
        verdicts.append(passes)
    assert verdicts.count(True) >= 3 and verdicts.count(False) >= 3


def test_the_second_file_keeps_what_result_csv_loses(rc):
    x = np.ones(SHAPE, "f4")
    pairs = [(x, x), (x, x + 1), (x, x + np.float32(2**-14))]
    for _ in range(2):
        assert "Suspect: rank 1" in check(rc, "float32_t", pairs).expect(1).stdout
    lines = (rc.folder / "result.csv").read_bytes().decode().split("\r\n")
    assert lines[0] == "case_name,mae,max_ae,mse,rmse,cos_sim,is_pass,timestamp" and len(lines) == 4
    figures, stamp = lines[2].rsplit(",", 1)
    assert figures == "c,0.000061,0.000061,0.000000,0.000061,1.000000,False"
    assert round((datetime.fromisoformat(stamp) - datetime.now(timezone.utc)) / timedelta(hours=1)) == 8
    rows = table(rc, "result_ranks.csv")
    assert [row["is_pass"] for row in rows] == ["True", "False", "True"] * 2 and float(rows[2]["mse"]) == 2**-28


def test_every_trouble_exits_1(rc):
    x = np.ones(SHAPE, "f2")
    assert "output_npu_1.bin is cut short" in check(rc, "float16_t", [(x, x * 2), (x, x[1:])]).expect(1).stdout
    assert table(rc, "result.csv")[-1]["mae"] == "1.000000"
    check(rc, "float16_t", [(x[1:], x[1:])]).expect(1)
    assert "beyond RANKS" in check(rc, "float16_t", [(x, x)]).expect(0).stdout
    assert "No such file" in rc("compare-cann", "other", 8, 1024, "float16_t", 1, out=None).expect(1).stdout
    assert table(rc, "result.csv")[-1]["is_pass"] == "False"
    check(rc, "float64_t", [(x, x)]).refused("not one of CANN's", code=1)
    check(rc, "float16_t", []).refused("RANKS must be", code=1)
    (rc.folder / "result.csv").unlink()
    (rc.folder / "result.csv").mkdir()
    check(rc, "float16_t", [(x, x)]).refused("cannot write result.csv", code=1)


@pytest.mark.parametrize(
    "keys, decode_x, decode_scales",
    [
        ({"format": "int8"}, lambda x: x.view("i1"), lambda scales: scales.view("f4")),
        ({"format": "fp8_e4m3", "scale_type": "e8m0"}, formats.e4m3, formats.e8m0),
        ({"format": "fp8_e5m2", "scale_type": "fp32"}, formats.e5m2, lambda scales: scales.view("f4")),
    ],
)
def test_an_exported_folder_and_the_gate_on_its_inputs(rc, keys, decode_x, decode_scales):
    case = {"name": "c", "op": "quant_allreduce", "bs": 8, "dtype": "fp32", "prequantized": True, "data": "tiny"}
    rc("golden", rc.cases(case | keys), "--ranks", 4, "--export", "cann", out=rc.folder / "golden").expect(0)
    folder = rc.folder / FOLDER
    terms = []
    for rank in range(4):
        x, scales = (np.fromfile(folder / f"input_{name}_{rank}.bin", "u1") for name in ("x", "scale"))
        scales = decode_scales(scales)
        terms.append(decode_x(x).astype("f4") * scales.astype("f4").repeat(x.size // scales.size))

    def judged(outputs, *flags):
        for rank, output in enumerate(outputs):
            output.tofile(folder / f"output_npu_{rank}.bin")
        return rc("compare-cann", "c", *SHAPE, "float32_t", 4, *flags, out=None)

    judged([sum(terms[rank:] + terms[:rank]) for rank in range(4)], "--gate", "both").expect(0)
    zeros = [terms[0] * 0] * 4
    assert "values vanish" in judged(zeros).expect(0).stderr
    judged(zeros, "--gate", "bound").expect(1)
    shutil.move(folder / "case.toml", rc.folder)
    assert "--set format=" in judged([sum(terms)] * 4, "--gate", "bound").expect(1).stdout
    flags = [word for key, value in keys.items() for word in ("--set", f"{key}={value}")]
    judged([sum(terms)] * 4, "--gate", "bound", *flags).expect(0)
    assert "Suspect: rank 3" in judged([sum(terms[:3])] * 4, "--gate", "bound", *flags).expect(1).stdout


def test_only_canns_own_operator_is_exported_in_its_layout(rc):
    rc("golden", "--op", "quant_allreduce", "--export", "cann").refused("prequantized = true")


def test_a_rank_whose_golden_cannot_be_read_fails_but_is_no_suspect(rc):
    x = np.ones(SHAPE, "f2")
    run = check(rc, "float16_t", [(x, x), (x, x), (x[1:], x)]).expect(1)
    assert "output_cpu_2.bin is cut short" in run.stdout and "its output is wrong" not in run.stdout
