"""The built-in suites and the registry, from Python."""

import re

import numpy as np
import pytest
import torch

import rankcheck
from torch_kernels import attention


@pytest.mark.parametrize("case", rankcheck.cases("edges", op="attention", without=["steps", "cu_seqlens"]))
def test_a_right_kernel_passes_every_edge(case):
    out, lse = attention(**case.inputs(framework="torch"), **case.options)
    case.golden().assert_right(out, lse=lse if case.keys.get("lse") else None)


def test_the_inputs_and_outputs_are_those_of_the_program(rc):
    run = rc("run", "smoke", "--backend", "cpu", "--seed", 5, ranks=3).expect(0)
    cases = rankcheck.cases("smoke", ranks=3, seed=5)
    assert [case.name for case in cases] == list(dict.fromkeys(run.column("case_name")))
    for case in cases:
        for rank in range(case.ranks):
            for name, values in case.inputs(rank=rank).items():
                assert np.array_equal(values.astype("f4"), run.dataset(case.name, rank, f"inputs/{name}"))
        golden = case.golden()
        names = [name for name in golden.outputs if name != "back"]
        golden.assert_right({n: [run.dataset(case.name, r, f"actual/{n}") for r in range(case.ranks)] for n in names})


@pytest.mark.parametrize("suite", ["quant_allreduce", "attention"])
def test_every_framework_gets_the_same_values(suite):
    for case in rankcheck.cases(suite, ranks=2)[::7]:
        by_torch, by_numpy, by_jax = (case.inputs(each, rank=0) for each in ("torch", "numpy", "jax"))
        for name, values in by_torch.items():
            assert str(values.dtype) == f"torch.{by_numpy[name].dtype}" == f"torch.{by_jax[name].dtype}"
            assert np.array_equal(values.float(), by_numpy[name].astype("f4"))
            assert np.array_equal(values.float(), np.asarray(by_jax[name]).astype("f4"))


def test_several_ranks_get_lists():
    case = rankcheck.cases("smoke", op="quant_allreduce")[0]
    x = case.inputs("torch")["x"]
    assert len(x) == case.ranks == 4 and torch.equal(x[2], case.inputs("torch", rank=2)["x"])


def test_without_leaves_out_exactly_the_cases_that_use_a_feature():
    everything = rankcheck.cases("attention")
    kept = {case.name for case in rankcheck.cases("attention", without=["kv_heads", "softcap", "mask"])}
    plain = [c for c in everything if c.keys["kv_heads"] == c.keys["heads"] and c.keys["softcap"] == 0]
    assert kept == {case.name for case in plain if case.keys["mask"] == "none"} and 0 < len(kept) < len(plain)


def test_other_keys_give_the_values_that_a_kernel_takes():
    found = rankcheck.cases("attention", dtype=[torch.float16, "bfloat16"], head_dim=lambda size: size % 64 == 0)
    wanted = [c for c in rankcheck.cases("attention") if c.keys["dtype"] != "fp32" and c.keys["head_dim"] % 64 == 0]
    assert [case.name for case in found] == [case.name for case in wanted]


def test_a_feature_that_is_not_in_use_is_none_to_a_filter():
    with_lse, without = (rankcheck.cases("attention", lse=each) for each in (True, False))
    assert all(case.keys["lse"] for case in with_lse) and not any(case.keys["lse"] for case in without)
    assert len(with_lse) + len(without) == len(rankcheck.cases("attention", "attention"))
    assert all(case.keys["window"][0] > 0 for case in rankcheck.cases("attention", window=lambda each: each[0] > 0))


def test_set_changes_a_key():
    plain, changed = (rankcheck.cases("smoke", op="attention", set=keys)[0] for keys in ({}, {"axes": "bhsd"}))
    assert torch.equal(changed.inputs("torch")["q"], plain.inputs("torch")["q"].transpose(1, 2))


@pytest.mark.parametrize(
    "arguments, message",
    [
        (dict(only="nothing*"), "no case of edges is left"),
        (dict(without="soft_cap"), "did you mean 'softcap'"),
        (dict(op="cdist", causal=True), "unknown key 'causal'"),
        (dict(op="atention"), "did you mean 'attention'"),
        (dict(op="attention", axes="bhsd"), "`set` changes a key"),
        (dict(dtype=["bf16", "fp61"]), "unknown dtype 'fp61'"),
        (dict(ranks=0), "ranks must lie between 1"),
    ],
)
def test_a_selection_that_would_test_nothing_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        rankcheck.cases("edges", **arguments)


def test_the_help_has_every_key_that_the_program_lists(rc):
    listing = rc("list", out=None).expect(0).stdout.split("Operators")[1].split("\n\n")[0]
    operators, keys = re.findall(r"^  (\w+):", listing, re.M), re.findall(r"^    (\w+) ", listing, re.M)
    assert list(rankcheck.operators()) == operators
    assert {key for each in rankcheck.operators().values() for key in each.keys} == set(keys)
    assert "softcap          c * tanh(score / c)" in rankcheck.golden.__doc__
