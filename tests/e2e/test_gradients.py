"""attention_backward, and backward = true: three outputs, each with its own verdict."""

import numpy as np
import pytest

from harness import BUILD

BACKWARD = {"name": "a", "op": "attention_backward", "q_len": 70, "heads": 4, "kv_heads": 2, "head_dim": 16}
SHARDED = {"name": "a", "shard_len": 12, "heads": 4, "kv_heads": 2, "head_dim": 16, "causal": True, "backward": True}
GRADIENTS = ["dq", "dk", "dv"]


def causal_gradients(q, k, v, dout):
    """Of [tokens, heads, 16], with two heads for each KV head."""
    k, v = (each.repeat(2, axis=1).astype("f8") for each in (k, v))
    p = np.tril(np.exp(np.einsum("qhd,khd->hqk", q, k) / 4))
    p /= p.sum(-1, keepdims=True)
    dp = np.einsum("qhd,khd->hqk", dout, v)
    ds = p * (dp - (p * dp).sum(-1, keepdims=True)) / 4
    dk, dv = (np.einsum("hqk,qhd->khd", *pair).reshape(len(k), 2, 2, 16).sum(2) for pair in ((ds, q), (p, dout)))
    return np.einsum("hqk,khd->qhd", ds, k), dk, dv


@pytest.mark.parametrize("op", ["ring_attention", "ulysses_attention"])
def test_sharded_gradients_are_those_of_the_whole_sequence_and_each_fails_alone(rc, op):
    folder = rc("golden", rc.cases(SHARDED | {"op": op}), "--ranks", 3, "--export", "npy").expect(0).out / "a"
    inputs = (np.concatenate([np.load(folder / f"{x}_{rank}.npy") for rank in range(3)]) for x in (*"qkv", "dout"))
    right = dict(zip(GRADIENTS, causal_gradients(*inputs)))
    for wrong in [None, *GRADIENTS]:
        for rank in range(3):
            own = {name: each[12 * rank : 12 * rank + 12] for name, each in right.items()}
            np.savez(rc.folder / f"got_{rank}.npz", **{x: own[x] * (1 + 0.02 * ((x, rank) == (wrong, 1))) for x in own})
        run = rc("compare", folder, "got_{rank}.npz").expect(1 if wrong else 0)
        failed = [(row["output"], row["rank"]) for row in run.rows if row["status"] != "pass"]
        assert failed == ([(wrong, "1")] if wrong else [])


def test_the_code_under_test_gets_the_forward_results_rounded(rc):
    run = rc.on("cpu", "run", rc.cases(BACKWARD | {"dtype": "fp16", "lse_base": 2})).expect(0)
    q, k, v, out, lse = (run.dataset("a", 0, f"/inputs/{name}")[0].astype("f8") for name in (*"qkv", "out", "lse"))
    weights = np.exp(np.einsum("qhd,khd->hqk", q, k.repeat(2, axis=1)) / 4)
    exact = np.einsum("hqk,khd->qhd", weights / weights.sum(-1, keepdims=True), v.repeat(2, axis=1))
    assert np.array_equal(out, exact.astype("f2")) and np.array_equal(lse, np.log2(weights.sum(-1)).astype("f4"))


@pytest.mark.sanitized
@pytest.mark.parametrize("fault, failed", [("delta-omitted", ["dq", "dk"]), ("group-not-added", ["dk", "dv"])])
def test_only_the_gradients_that_a_fault_reaches_fail(rc, backend, fault, failed):
    run = rc.on(backend, "run", rc.cases(BACKWARD), "--inject", fault).expect(1)
    assert [row["output"] for row in run.rows if row["status"] == "fail"] == failed


@pytest.mark.parametrize(
    "fault, declaration", [("narrow-head-gradients", "head_gradients"), ("narrow-gradient-sums", "gradient_sums")]
)
def test_a_rounding_fails_until_it_is_declared(rc, fault, declaration):
    case = BACKWARD | {"q_len": 200, "kv_len": 40, "kv_heads": 1, "data": "uniform"}
    rc.on("cpu", "run", rc.cases(case), "--inject", fault).expect(1)
    rc.on("cpu", "run", rc.cases(case | {"arithmetic": {declaration: "bf16"}}), "--inject", fault).expect(0)


def test_flash_attention_2_is_known_to_round_each_head_and_its_successor_is_not(rc):
    case = BACKWARD | {"q_len": 200, "kv_len": 40, "kv_heads": 1, "data": "uniform"}
    cases = rc.cases(*(case | {"name": n, "arithmetic": {"like": f"flash-attention-{n}"}} for n in "23"))
    run = rc.on("cpu", "run", cases, "--inject", "narrow-head-gradients").expect(1)
    assert [case["status"] for case in run.summary["cases"]] == ["pass", "fail"]
    assert 'would pass with head_gradients = "bf16"' in rc("compare", run.out / "3", run.out / "3").expect(1).stdout


@pytest.mark.emulator
def test_only_the_deterministic_kernel_must_repeat_its_bits(rc):
    cases = rc.cases(BACKWARD | {"q_len": 200, "heads": 2, "sweep": {"deterministic": [False, True]}})
    run = rc.on("cuda", "run", cases, "--repeat", 3).expect(0)
    assert ["atomic" in row["kernel"] for row in run.rows] == [True] * 3 + [False] * 3


def test_the_example_plugin_is_judged_and_one_without_gradients_is_skipped(rc):
    cases = rc.cases(BACKWARD | {"dtype": "fp32", "batch": 2, "kv_len": 90, "sweep": {"causal": [False, True]}})
    run = rc("run", cases, "--plugin", BUILD / "plugins/attention_backward_cpu.so").expect(0)
    assert run.column("output") == GRADIENTS * 2 and run.column("status") == ["pass"] * 6
    rc("run", cases, "--plugin", BUILD / "plugins/attention_cpu.so").refused("nothing was checked")


def test_sizing_and_thresholds_know_the_gradients(rc):
    cases = rc.cases(BACKWARD, SHARDED | {"name": "ring", "op": "ring_attention"})
    assert "ring" in rc.on("cpu", "run", cases, "--dry-run", out=False, ranks=2).expect(0).stdout
    rows = rc("thresholds", cases, "--ranks", 2).expect(0).table("thresholds.csv")
    ours = [row for row in rows if row["rule"] == "rankcheck"]
    assert {row["op"] for row in ours} == {"attention_backward", "ring_attention"}
    assert {row["false_alarms"] for row in ours} == {"0"}


def test_set_reaches_the_declarations_of_each_case_that_has_them(rc):
    ring = {"name": "ring", "op": "ring_attention"}
    cases = rc.cases(BACKWARD, ring, ring | {"name": "b", "backward": True}, {"op": "cdist"})
    run = rc.on(
        "cpu", "run", cases, "--set", "arithmetic.gradient_sums=bf16", "--set", "arithmetic.like=ring-attention"
    )
    declared = [case["keys"].get("arithmetic", {}) for case in run.expect(0).summary["cases"]]
    assert ["gradient_sums" in each for each in declared] == [True, False, True, False]
    assert ["partials" in each for each in declared] == [True, True, True, False]
