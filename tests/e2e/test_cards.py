"""The model of the tensor cores, the emulated cards, and kernels that compute as real cards do."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from harness import BUILD

CAPABILITY = {"V100": 70, "A100": 80, "A2": 86, "Ada": 89, "L40S": 89, "H100": 90, "H200": 90, "B200": 100}
CARDS = ["a100", "l40s", "h100", "b200"]


def dots(card, inputs, a, b, c, result="fp32"):
    """c + a . b for each row, by the model."""
    rows = np.column_stack([a, b, c]).astype("f4")
    words = [BUILD / "bin/tensor-core-dots", str(CAPABILITY[card]), inputs, result, str(np.shape(a)[1])]
    return np.frombuffer(subprocess.run(words, input=rows.tobytes(), capture_output=True, check=True).stdout, "f4")


def test_the_model_gives_what_real_cards_gave():
    path = Path(os.environ.get("TENSOR_CORE_VECTORS", ""))
    if not path.is_file():
        pytest.skip("TENSOR_CORE_VECTORS names no file of measured results")
    vectors = np.load(path)
    checked = 0
    for name in vectors:
        card, inputs, role = name.split(".")
        if role not in ("d", "d16"):
            continue
        a, b, c = (vectors[f"{card}.{inputs}.{operand}"] for operand in "abc")
        got = dots(card, inputs, a, b, c) if role == "d" else dots(card, inputs, a, b, c.astype("f2"), "fp16")
        assert got.tobytes() == vectors[name].tobytes(), name
        checked += len(got)
        # The B200's fp8 was measured through mma.sync, and that of the H100 and H200 through wgmma.
        if card == "B200" and inputs in ("e4m3", "e5m2"):
            assert dots(card, inputs, a, b, c, "mma.sync").tobytes() == vectors[name].tobytes(), name
    assert checked == 8000


@pytest.mark.parametrize(
    "card, inputs, a, b, c, expected",
    [
        # Two addends at 2^-24 of the largest survive, and at 2^-25 only the H100 keeps four.
        ("V100", "fp16", [2**-12] * 2, [2**-12] * 2, 1, 1),
        ("A100", "fp16", [2**-12] * 2, [2**-12] * 2, 1, 1 + 2**-23),
        ("A100", "fp16", [2**-12] * 4, [2**-13] * 4, 1, 1),
        ("H100", "fp16", [2**-12] * 4, [2**-13] * 4, 1, 1 + 2**-23),
        # 1.5 x 1.5 keeps the exponent 0, although it is above 2.
        ("A100", "fp16", [1.5] + [2**-12] * 4, [1.5] + [2**-12] * 4, 0, 2.25 + 2**-22),
        # The ninth product falls in the A100's next block, and its two halves of a step are each cut.
        ("A100", "fp16", [2**-12] + [0] * 7 + [2**-12], [2**-12] * 9, 1, 1),
        ("H100", "fp16", [2**-12] + [0] * 7 + [2**-12], [2**-12] * 9, 1, 1 + 2**-23),
        ("A100", "bf16", [-(2**-12)] * 3, [2**-12] * 3, -1, -1 - 2**-23),
        ("A100", "bf16", [2**-70], [2**-70], 0, 2**-140),
        ("L40S", "e4m3", [2**-7], [2**-7], 1, 1),
        ("B200", "e4m3", [2**-7], [2**-7], 1, 1 + 2**-14),
        ("H100", "bf16", [2.0**100], [2.0**100], 0, np.inf),
        ("H100", "fp16", [np.inf, 1], [0, 1], 0, np.nan),
    ],
)
def test_each_part_of_the_rule(card, inputs, a, b, c, expected):
    np.testing.assert_array_equal(dots(card, inputs, [a], [b], [c]), np.float32([expected]))


def test_fp8_mma_sync_on_hopper_is_two_fp16_steps_that_take_pairs_in_turn():
    # Products 0 and 4 cancel in the first step. So product 2 survives in the second, and product 1 is cut beside them.
    for place, expected in ((1, 0), (2, 2**-18)):
        a, b = np.zeros((2, 1, 32))
        a[0, [0, 4, place]], b[0, [0, 4, place]] = [256, -256, 2**-9], [256, 256, 2**-9]
        assert dots("H100", "e4m3", a, b, [0], "mma.sync")[0] == expected


@pytest.mark.parametrize("card, inputs", [("A100", "e4m3"), ("V100", "bf16")])
def test_a_format_that_a_card_lacks_has_no_model(card, inputs):
    with pytest.raises(subprocess.CalledProcessError, match="status 2"):
        dots(card, inputs, [[1]], [[1]], [0])


@pytest.mark.emulator
class TestEmulatedCards:
    def test_each_passes_smoke_with_its_own_bits(self, rc):
        runs = {card: rc.on("cuda", "run", "smoke", ranks=2, env={"RANKCHECK_SIM_CARD": card}) for card in CARDS}
        case = dict(op="attention", dtype="fp16", q_len=128, kv_len=256, heads=2, head_dim=64, lse=True)
        bits = {}
        for card, run in runs.items():
            run.expect(0)
            alone = rc.on("cuda", "run", rc.cases(case | {"name": "a"}), env={"RANKCHECK_SIM_CARD": card}).expect(0)
            bits[card] = alone.dataset("a", 0, "actual/out").tobytes()
        assert bits["a100"] == bits["l40s"] != bits["h100"] == bits["b200"]

    def test_an_unknown_card_is_refused(self, rc):
        run = rc.on("cuda", "run", "smoke", env={"RANKCHECK_SIM_CARD": "v100"}).expect(2)
        assert "RANKCHECK_SIM_CARD cannot be 'v100'" in run.stderr

    @pytest.mark.parametrize("card, types", [("a100", 10), ("l40s", 10), ("h100", 12)])
    def test_bench_skips_fp8_where_nccl_would_refuse_it(self, rc, card, types):
        words = ("bench", "all_reduce", "-d", "all", "-b", "1K", "-e", "1K", "-n", 1)
        run = rc.on("cuda", *words, ranks=2, env={"RANKCHECK_SIM_CARD": card}).expect(0)
        saved = json.loads((run.out / "bench.json").read_text())
        assert len(saved["results"]) == types
        assert ("f8e4m3 and f8e5m2 were skipped" in run.stdout) == bool(saved["warnings"]) == (types == 10)

    def test_fp8_alone_cannot_run_there(self, rc):
        rc.on("cuda", "bench", "all_reduce", "-d", "f8e4m3", ranks=2).refused("capability 9.0", "has 8.0", code=3)


def verdict(rc, case, kernel):
    """Judges `kernel(q, k, v)` of one head."""
    made = rc("golden", rc.cases(case | dict(name="a", op="attention", heads=1))).expect(0)
    inputs = [made.dataset("a", 0, f"inputs/{name}")[0, :, 0] for name in "qkv"]
    np.save(rc.folder / "out.npy", kernel(*inputs)[None, :, None])
    return rc("compare", made.out / "a", "out.npy")


def in_tf32(parts):
    """Attention whose products are sums of this many TF32 products, on an A100."""

    def split(x):
        high = (x.view("u4") & 0xFFFFE000).view("f4")
        return high, ((x - high).view("u4") + 0x1000 & 0xFFFFE000).view("f4")

    def product(a, b):
        (a_high, a_low), (b_high, b_low) = split(a), split(b)
        left, right = (
            np.stack([x.reshape(len(x), -1, 8) for x in terms[:parts]][::-1], axis=2).reshape(len(terms[0]), -1)
            for terms in ((a_high, a_high, a_low), (b_high, b_low, b_high))
        )
        rows = np.repeat(left, len(b), axis=0), np.tile(right, (len(a), 1)), np.zeros(len(a) * len(b))
        return dots("A100", "tf32", *rows).reshape(len(a), len(b))

    def kernel(q, k, v):
        scores = product(q, k) * np.float32(q.shape[1] ** -0.5)
        weights = np.exp(scores - scores.max(axis=1, keepdims=True))
        return product(weights, v.T.copy()) / weights.sum(axis=1, keepdims=True)

    return kernel


@pytest.mark.parametrize("parts, status", [(3, 0), (1, 1)])
def test_truncated_scores_pass_but_one_tf32_product_does_not(rc, parts, status):
    case = dict(dtype="fp32", data="offset_scores", q_len=2048, kv_len=32, head_dim=128)
    verdict(rc, case, in_tf32(parts)).expect(status)


def flushing(normalise_first, gain=1):
    def flush(x):
        return np.where(abs(x.astype("f2")) < 2**-14, 0, x.astype("f2")).astype("f4")

    def kernel(q, k, v):
        scores = flush(q) @ flush(k).T * np.float32(q.shape[1] ** -0.5)
        weights = np.exp(scores - scores.max(axis=1, keepdims=True))
        total = weights.sum(axis=1, keepdims=True)
        out = flush(weights / total) @ flush(v) if normalise_first else flush(weights) @ flush(v) / total
        return flush(gain * out).astype("f2")

    return kernel


@pytest.mark.parametrize("normalise_first", [False, True])
@pytest.mark.parametrize("small", ["", "q", "k", "v", "p"])
def test_a_flushing_kernel_passes_once_it_is_declared(rc, small, normalise_first):
    random = np.random.default_rng(1)
    sizes = {
        "q": (2**-13, 2**12, 1),
        "k": (2**12, 2**-13, 1),
        "v": (1, 1, 2**-9),
        "p": (4, 1, 1),
        "": (1, 1, 1),
    }
    inputs = {}
    for name, size, length in zip("qkv", sizes[small], (64, 2048, 2048)):
        np.save(rc.folder / f"{name}.npy", (size * random.standard_normal((1, length, 1, 64))).astype("f2"))
        inputs[name] = f"{name}.npy"
    case = dict(dtype="fp16", inputs=inputs)
    declared = case | {"arithmetic": {"flush_subnormals": True}}
    verdict(rc, declared, flushing(normalise_first)).expect(0)
    verdict(rc, declared, flushing(normalise_first, gain=2.5 if small in ("q", "k", "v") else 1.1)).expect(1)
    if small:
        verdict(rc, case, flushing(normalise_first)).expect(1)
