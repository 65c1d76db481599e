"""Seeded random cases: right results, from our kernels and from other right ones, must all pass."""

import pytest

from random_cases import COLLECTIVES, FORWARD, TRAINING, Drawer

VARIANTS = ["reversed-sum", "fused-sum", "one-pass-softmax", "normalise-first", "rounded-row-sum"]
BACKWARD_VARIANTS = ["rounded-weights", "scaled-first", "exact-delta"]
RATIOS = ["bound_ratio", "peak_ratio", "spread_ratio", "bias_ratio", "local_ratio"]


def answer_may_vanish(case, row):
    """Rounding may take the whole of an answer that is a few subnormal steps in size. Position codes alternate in sign,
    so the values cancel in every channel of a rare row, and of many rows if a scale of 0 makes the weights equal. A
    sink takes all of a row whose scores are far down. Where the values are all but equal, so that the weights do not
    matter, dq and dk cancel. So does dq where the keys are equal, as offset scores make them in a head of size 1. Huge
    values overflow fp16, and the norm's squares."""
    if "hidden" in case and case["data"] == "huge":
        return case["op"] == "allreduce_rmsnorm" or "fp16" in (case["format"], case.get("scale_type"), case["dtype"])
    if outputs_of(case) == 3 and case["op"] != "paged_attention":
        flat = case["data"] in ("constant", "near_equal") or (case["data"], case["dtype"]) == ("tiny", "fp16")
        equal_keys = case["data"] == "offset_scores" and case["head_dim"] == 1 and row["output"] == "dq"
        if case["data"] == "position" or equal_keys or (flat and row["output"] != "dv"):
            return True
    cancels = case["data"] == "position" and (float(row["coverage"]) > 0.95 or case.get("scale") == 0)
    sinks = case.get("sinks") and (case["data"] in ("offset_scores", "peaked") or case.get("alibi_slopes"))
    return case["data"] == "subnormal" or cancels or sinks


def outputs_of(case):
    if case["op"] == "allreduce_rmsnorm":
        return 2
    has_gradients = case["op"] == "attention_backward" or "backward" in case
    return 3 if has_gradients else 1 + ("lse" in case) + ("batch_invariant" in case)


def judge_batch(rc, request, backend, ranks, seed, *flags, kinds=FORWARD):
    count = request.config.getoption("--random-cases") // (2 if kinds is TRAINING else 1)
    seed += request.config.getoption("--random-seed")
    cases = {case["name"]: case for case in Drawer(seed).cases(count, ranks, kinds)}
    run = rc.on(backend, "run", rc.cases(*cases.values()), "--seed", seed, "--keep", "none", *flags, ranks=ranks)
    rows = run.rows
    assert len(rows) == sum(map(outputs_of, cases.values())) * ranks
    unchecked = [row for row in rows if row["status"] == "unchecked"]
    run.expect(2 if unchecked else 0)
    for row in unchecked:
        assert answer_may_vanish(cases[row["case_name"]], row), cases[row["case_name"]]
    assert run.column("status").count("pass") == len(rows) - len(unchecked)
    largest = ", ".join(f"{ratio} {max(float(row[ratio] or 0) for row in rows):.2f}" for ratio in RATIOS)
    print(f" {len(rows)} right results, {len(unchecked)} of them unchecked; largest {largest}")


@pytest.mark.parametrize("ranks", [1, 2, 3, 4, 5, 8])
def test_our_kernels(rc, request, backend, ranks):
    judge_batch(rc, request, backend, ranks, 10 * ranks + len(backend))


@pytest.mark.parametrize("variant", VARIANTS)
def test_other_right_kernels(rc, request, variant):
    judge_batch(rc, request, "cpu", 3, 100 + VARIANTS.index(variant), "--inject", f"{variant}@all")


@pytest.mark.parametrize("ranks", [1, 2, 3, 4, 6])
def test_our_training_kernels(rc, request, backend, ranks):
    judge_batch(rc, request, backend, ranks, 200 + 10 * ranks + len(backend), kinds=TRAINING)


@pytest.mark.parametrize("variant", BACKWARD_VARIANTS)
def test_other_right_training_kernels(rc, request, variant):
    seed = 300 + BACKWARD_VARIANTS.index(variant)
    judge_batch(rc, request, "cpu", 2, seed, "--inject", f"{variant}@all", kinds=TRAINING)


@pytest.mark.parametrize("ranks", [1, 2, 3, 5, 8])
def test_our_collectives(rc, request, backend, ranks):
    judge_batch(rc, request, backend, ranks, 400 + 10 * ranks + len(backend), kinds=COLLECTIVES)


def test_other_right_collectives(rc, request):
    judge_batch(rc, request, "cpu", 3, 500, "--inject", "fused-sum@all,norm-rounded-first@all", kinds=COLLECTIVES)


@pytest.mark.emulator
def test_equal_scores_under_alibi_round_alike_in_every_tile(rc):
    case = dict(name="a", op="attention", dtype="fp16", data="position", scale=0, alibi_slopes=True, causal=True)
    rc.on("cuda", "run", rc.cases(case | dict(heads=1, head_dim=8, q_len=100, kv_len=277))).expect(0)
