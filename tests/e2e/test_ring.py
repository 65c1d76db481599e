"""ring_attention: where its tokens lie, who is blamed, and what it refuses."""

import json

import numpy as np
import pytest

from harness import BUILD

RING = {"name": "a", "op": "ring_attention", "shard_len": 8, "heads": 4, "kv_heads": 2, "head_dim": 16}
LAYOUTS = ["contiguous", "zigzag", "striped", "transformer_engine"]


def suspects(case):
    return [(each["rank"], each["stage"]) for each in case["suspects"]]


def every_kind(ranks):
    degree = next(each for each in (2, 3) if ranks % each == 0)
    return [
        *(RING | {"name": layout, "layout": layout, "causal": True} for layout in LAYOUTS[:3]),
        RING | {"name": "hybrid", "layout": "transformer_engine", "ulysses_degree": degree, "lse": True},
        RING | {"name": "batch", "batch": 2},
        RING | {"name": "backward", "layout": "zigzag", "causal": True, "backward": True},
        RING | {"name": "hybrid-backward", "ulysses_degree": degree, "backward": True},
        RING | {"name": "ulysses-backward", "op": "ulysses_attention", "heads": 8, "backward": True},
    ]


@pytest.mark.parametrize(
    "layout, degree, tokens",
    [
        ("contiguous", 1, [[0, 1], [2, 3], [4, 5], [6, 7]]),
        ("zigzag", 1, [[0, 7], [1, 6], [2, 5], [3, 4]]),
        ("striped", 1, [[0, 4], [1, 5], [2, 6], [3, 7]]),
        ("zigzag", 2, [[0, 1], [6, 7], [2, 3], [4, 5]]),
        ("striped", 2, [[0, 2], [4, 6], [1, 3], [5, 7]]),
        ("transformer_engine", 2, [[0, 7], [1, 6], [2, 5], [3, 4]]),
    ],
)
def test_a_rank_holds_the_tokens_of_its_layout(rc, layout, degree, tokens):
    # With equal scores, the token at position p sees p + 1 keys.
    case = RING | dict(shard_len=2, layout=layout, ulysses_degree=degree, causal=True, scale=0, lse=True)
    run = rc.on("cpu", "run", rc.cases(case), ranks=4).expect(0)
    assert [np.rint(np.exp(run.dataset("a", rank, "/actual/lse")[0]) - 1).tolist() for rank in range(4)] == tokens


@pytest.mark.parametrize("ranks", [3, 4, 6, 8])
def test_a_flipped_bit_names_exactly_its_rank(rc, ranks):
    cases = rc.cases(*every_kind(ranks))
    for rank in {0, 1, ranks - 1}:
        run = rc.on("cpu", "run", cases, "--inject", f"bit-flip@{rank}", "--keep", "none", ranks=ranks).expect(1)
        assert [case["suspect_ranks"] for case in run.summary["cases"]] == [[rank]] * 8


@pytest.mark.sanitized
def test_a_block_that_changes_in_passing_names_the_rank_and_the_step(rc, backend):
    cases = rc.cases(RING, RING | {"name": "hybrid", "ulysses_degree": 2}, RING | {"name": "b", "backward": True})
    run = rc.on(backend, "run", cases, "--inject", "relay-bit-flip@2", ranks=4).expect(1)
    assert [suspects(case) for case in run.summary["cases"]] == [[(2, "ring step 1")]] * 3
    assert run.summary["cases"][0]["failed_ranks"] == [0, 2, 3]
    assert "the block of k from rank 1 changed while this rank held it" in run.stdout


@pytest.mark.parametrize("fault", ["link-bit-flip", "lost-message", "torn-message"])
def test_a_bad_link_is_named_and_those_who_pass_the_block_on_are_not(rc, fault):
    cases = rc.cases(RING, RING | {"name": "b", "backward": True})
    run = rc.on("cpu", "run", cases, "--inject", f"{fault}@2", ranks=5).expect(1)
    for case in run.summary["cases"]:
        assert [(each["link_from"]["rank"], each["rank"]) for each in case["suspects"]] == [(1, 2)]


@pytest.mark.parametrize(
    "fault", ["softmax-scale", "merge-base-2", "kv-not-rotated", "delta-omitted", "block-own-lse", "gradient-part-lost"]
)
def test_a_rank_that_computes_wrongly_is_named_wherever_its_results_go(rc, fault):
    run = rc.on("cpu", "run", rc.cases(*every_kind(4)), "--inject", f"{fault}@2", "--keep", "none", ranks=4).expect(1)
    assert {tuple(case["suspect_ranks"]) for case in run.summary["cases"] if case["status"] != "pass"} == {(2,)}


@pytest.mark.parametrize(
    "keys, message",
    [
        ({"layout": "zigzag", "seq_len": 20}, "6 equal chunks, but it has 20 tokens; 18 or 24 would fit"),
        ({"ulysses_degree": 2}, "does not divide the case's 3 ranks; 1 or 3 would fit"),
        ({"layout": "striped", "shards": [3, 4, 3]}, "shards of [4, 3, 3] would fit"),
        ({"layout": "zigzag", "shards": [2, 6, 4]}, "shards of [4, 4, 4] would fit"),
        ({"backward": True, "lse": True}, "leave lse out"),
        ({"backward": True, "distinct_queries": 4}, "use sample_rows"),
        ({"deterministic": True}, "deterministic needs backward = true"),
        ({"causal": True, "distinct_queries": 4}, "sample_rows"),
    ],
)
def test_what_does_not_fit_is_refused_on_all_ranks(rc, keys, message):
    rc.on("cpu", "run", rc.cases({"op": "ring_attention"} | keys), ranks=3).refused(message)


@pytest.mark.parametrize("keys", [{"distinct_queries": 5}, {"sample_rows": 6, "causal": True, "layout": "zigzag"}])
def test_a_small_golden_is_stored_and_still_finds_the_culprit(rc, keys):
    cases = rc.cases(RING | keys | {"shard_len": 40, "ulysses_degree": 2, "lse": True})
    goldens = rc("golden", cases, "--ranks", 4).expect(0).out
    run = rc.on("cpu", "run", cases, "--goldens", goldens, ranks=4).expect(0)
    assert all((float(each) < 1) == ("sample_rows" in keys) for each in run.column("coverage"))
    run = rc.on("cpu", "run", cases, "--goldens", goldens, "--inject", "merge-base-2@3", ranks=4).expect(1)
    assert run.summary["suspect_ranks"] == [3]


def test_the_example_plugin_is_judged_in_every_layout(rc):
    cases = [RING | {"name": each, "layout": each, "dtype": "fp32", "causal": True} for each in LAYOUTS]
    cases += [cases[0] | {"name": name, name: value} for name, value in (("backward", True), ("batch", 2))]
    run = rc("run", rc.cases(*cases), "--plugin", BUILD / "plugins/ring_attention.so", ranks=3).expect(0)
    assert [case["status"] for case in run.summary["cases"]] == ["pass"] * 4 + ["skipped"] * 2


def test_bench_checks_each_size_and_counts_the_bytes_that_go_round(rc, backend):
    words = ("bench", "ring_attention", "-b", "16K", "-e", "32K", "-f", 2, "-n", 1, "-w", 0, "--set", "heads=1")
    run = rc.on(backend, *words, ranks=3).expect(0)
    rows = json.loads((run.out / "bench.json").read_text())["results"]
    assert len(rows) == 2 and all(row["tflops"] > 0 and row["out_of_place"]["wrong"] == 0 for row in rows)
    assert "TFLOP/s" in run.stdout
    rc.on(backend, *words, "--inject", "bit-flip@1", ranks=3).expect(1)
