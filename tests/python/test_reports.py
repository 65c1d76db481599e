"""Reports, and their agreement with the program."""

import os
import pickle
import sys
import tomllib
import types
import xml.etree.ElementTree as xml
from pathlib import Path

import numpy as np
import pytest
import torch

import rankcheck
from harness import DATA
from torch_kernels import attention, int8_sum, sdpa

FIGURES = "mae max_ae mse rmse cos_sim rel_l2 coverage bound_ratio peak_ratio spread_ratio bias_ratio local_ratio"
KNOWN_CASES = [
    path.parent
    for folder in [DATA / "cases", *filter(None, [os.environ.get("MORE_CASES")])]
    for path in sorted(Path(folder).glob("*/case.toml"))
]


def assert_same_as_program(report, run):
    run.expect({"pass": 0, "fail": 1, "unchecked": 2}[report.status])
    assert run.summary["suspect_ranks"] == sorted({each.rank for each in report.suspects})
    for result, row in zip(report.results, run.rows, strict=True):
        assert (result.rank, result.output, result.status) == (int(row["rank"]), row["output"], row["status"])
        assert str(result.table_pass) == row["table_pass"]
        for name in FIGURES.split():
            expected = pytest.approx(float(row[name]), rel=1e-5, abs=0, nan_ok=True) if row[name] else None
            assert getattr(result, name) == expected, name
    for line in str(report).splitlines():
        if line.startswith("    "):
            assert line in run.stdout


@pytest.mark.filterwarnings("ignore::rankcheck.RoundedInputWarning")
@pytest.mark.parametrize("folder", KNOWN_CASES, ids=lambda folder: folder.name)
def test_python_and_compare_agree_on_right_and_wrong_outputs(rc, folder):
    (case,) = tomllib.loads((folder / "case.toml").read_text())["case"]
    ranks = range(case["ranks"])
    inputs = {name: [np.load(folder / file.format(rank=r)) for r in ranks] for name, file in case.pop("inputs").items()}
    if "mask" in inputs and inputs["mask"][0].dtype.kind == "f":
        case.setdefault("mask_dtype", case["dtype"])  # as a case file has it
    golden = rankcheck.golden(case.pop("op"), **case, **inputs)
    stored = rc("golden", folder / "case.toml").expect(0).out / case["name"]
    dtype = getattr(torch, {"bf16": "bfloat16", "fp16": "float16", "fp32": "float32"}[case["dtype"]])
    stems = {"out": "expected_model" if (folder / "expected_model_0.npy").exists() else "expected"}
    stems |= {"lse": "expected_lse"} if case.get("lse") else {}
    right = {name: [np.load(folder / f"{stem}_{r}.npy").astype("f4") for r in ranks] for name, stem in stems.items()}
    right["out"] = [torch.from_numpy(np.load(folder / f"{stems['out']}_{r}.npy")).to(dtype).float() for r in ranks]
    wrong = right | {"out": [*right["out"][:-1], (right["out"][-1] * 1.25).to(dtype).float()]}
    for outputs, status in ((right, "pass"), (wrong, "fail")):
        for rank in ranks:
            np.savez(rc.folder / f"{rank}.npz", **{name: each[rank] for name, each in outputs.items()})
        report = golden.check(outputs)
        assert report.status == status
        assert_same_as_program(report, rc("compare", stored, "{rank}.npz"))


@pytest.fixture
def failed(qkv):
    out = sdpa(**qkv)
    out[1, 2] = sdpa(**qkv, scale=0.2)[1, 2]
    return rankcheck.golden("attention", name="<b>mine\x1b", axes="bhsd", **qkv).check(out)


def test_a_failed_assertion_holds_the_report(failed):
    with pytest.raises(AssertionError) as raised:
        failed.assert_right()
    assert raised.value.report is failed and not failed and failed.limit > 1
    assert str(raised.value).startswith("FAIL <b>mine\\x1b on rank 0\n")
    assert "the scores are scaled by 0.2" in str(raised.value) and "only in batch 1, head 2" in str(raised.value)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(failed)


def test_a_notebook_gets_the_error_map(failed, monkeypatch):
    page = xml.fromstring(f"<div>{failed._repr_html_()}</div>")
    assert page.find("pre").text == str(failed)
    assert {rect.get("y") for rect in page.iter("rect") if rect.get("fill") in ("#dd6b10", "#8a2b00")} == {"6"}
    shown = []
    display = types.SimpleNamespace(display=shown.append, HTML=str)
    kernel = types.SimpleNamespace(get_ipython=lambda: types.SimpleNamespace(kernel=1), display=display)
    monkeypatch.setitem(sys.modules, "IPython", kernel)
    with pytest.raises(AssertionError):
        failed.assert_right()
    assert len(shown) == 1 and shown[0].startswith("<figure") and shown[0] in failed._repr_html_()


def test_forgotten_axes_are_pointed_out(qkv, failed):
    assert "is the default of `axes` right?" in str(rankcheck.golden("attention", **qkv).check(sdpa(**qkv)))
    assert "axes" not in str(failed)


def test_unchecked_is_not_passed(qkv):
    mask = torch.full((48, 48), -1e9)
    report = rankcheck.golden("attention", axes="bhsd", mask=mask, **qkv).check(sdpa(**qkv))
    assert (report.status, report.passed, report.coverage, report.failed_ranks) == ("unchecked", False, 0, [])
    with pytest.raises(AssertionError, match="no bound"):
        report.assert_right()


def test_a_further_output_is_judged_whether_or_not_it_was_asked_for(qkv):
    out, lse = attention(**qkv)
    for golden in (rankcheck.golden("attention", **qkv), rankcheck.golden("attention", lse=True, **qkv)):
        assert [each.output for each in golden.assert_right(out=out, lse=lse).results] == ["out", "lse"]
        report = golden.check(out, lse=lse * 1.442695)
        assert [each.status for each in report.results] == ["pass", "fail"] and "base 2" in str(report)
        assert golden.check((out, lse)) and golden.check(out, lse) and golden.check({"out": out, "lse": lse})
    with pytest.raises(ValueError, match="the output 'lse' is missing"):
        golden.check(out)


def test_a_declaration_is_hinted_at_and_then_passes(qkv):
    q, k, v = qkv["q"] * 4, qkv["k"], qkv["v"]
    out = torch.softmax(q @ k.mT * 32**-0.5, -1) @ v
    assert "scores" in rankcheck.golden("attention", q=q, k=k, v=v, axes="bhsd").check(out).results[0].hint
    assert rankcheck.golden("attention", q=q, k=k, v=v, axes="bhsd", arithmetic={"scores": "bf16"}).check(out)


@pytest.mark.parametrize("head_dim", [8, 24, 32, 80, 128])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_eager_attention_passes_where_two_ways_of_scaling_differ_in_few_scores(head_dim, dtype):
    scale = head_dim**-0.5
    for size in (1, 2, 4, 8) * 2:
        q, k, v = (torch.randn(2, 4, 48, head_dim).to(dtype) for _ in range(3))
        golden = rankcheck.golden("attention", q=q * size, k=k, v=v, axes="bhsd", arithmetic={"like": "pytorch-eager"})
        products = q * size @ k.mT
        for scores in (products * scale, products * torch.tensor([scale], dtype=dtype), products / head_dim**0.5):
            golden.assert_right(scores.softmax(-1) @ v)


class TestSave:
    def test_the_program_replays_it_from_another_place(self, rc, failed):
        failed.save(rc.folder / "a" / "b").rename(rc.folder / "moved")
        assert_same_as_program(failed, rc("compare", "moved"))
        rc("run", "moved/case.toml", "--backend", "cpu").expect(0)
        (stored,) = (each for each in rc("golden", "moved/case.toml").expect(0).out.iterdir() if each.is_dir())
        assert_same_as_program(failed, rc("compare", stored, "moved"))

    def test_several_ranks_and_declared_arithmetic(self, rc):
        x = [torch.randn(4, 256).half() for _ in range(3)]
        report = rankcheck.golden("quant_allreduce", x=x, arithmetic={"reciprocal": True}).check([int8_sum(x[1:])] * 3)
        assert [each.rank for each in report.suspects] == [0]
        assert_same_as_program(report, rc("compare", report.save(rc.folder / "saved")))
        assert "reciprocal = true" in (rc.folder / "saved/case.toml").read_text()

    def test_generated_inputs_keep_their_seed(self, rc):
        case = rankcheck.cases("edges", op="attention", without=["steps", "cu_seqlens", "lse"], seed=77)[0]
        report = case.golden().assert_right(attention(**case.inputs("torch"), **case.options)[0])
        assert_same_as_program(report, rc("compare", report.save(rc.folder / "saved")))

    def test_nothing_is_overwritten(self, tmp_path, failed):
        (tmp_path / "case.toml").write_text("mine")
        with pytest.raises(FileExistsError, match="not empty"):
            failed.save(tmp_path)
        assert [each.read_text() for each in tmp_path.iterdir()] == ["mine"]
