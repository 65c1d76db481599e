"""Writes the generated part of the `attention` suite: cases in which every two choices below meet at least once.

Usage: feature_pairs.py [--check]
"""

import itertools
import json
import random
import sys
from pathlib import Path

SUITE = Path(__file__).parents[3] / "src/cases/suites/attention.toml"
MARK = (
    "# The rest is written by `make feature-pairs`. "
    "Every two features, kinds of data and edge sizes meet in some case.\n"
)

CHOICES = {
    "dtype": ["bf16", "fp16", "fp32"],
    "q_len": [1, 2, 17, 65],
    "kv_len": [7, 63, 64, 65, 129, 257],
    "group": [1, 3, 8, 32],
    "head_dim": [20, 64, 80, 128, 256],
    "sight": ["all", "causal", "window", "two-sided"],
    "sequences": ["one", "batch", "packed", "cache"],
    "softcap": [0.0, 30.0],
    "scale": [None, 0.05],
    "mask": [None, "float", "fp32", "int", "bool"],
    "lse": [False, True],
    "data": [
        "normal",
        "outliers",
        "huge",
        "tiny",
        "peaked",
        "offset_scores",
        "low_scores",
        "offset_values",
        "repeated",
    ],
}


def allowed(case):
    """For some of a case's choices too."""
    return case.get("sequences") != "cache" or not case.get("mask")


def pairs_in(case):
    return set(itertools.combinations(sorted(case.items()), 2))


def all_pairs():
    for first, second in itertools.combinations(sorted(CHOICES), 2):
        for values in itertools.product(CHOICES[first], CHOICES[second]):
            if allowed(dict(zip((first, second), values))):
                yield tuple(zip((first, second), values))


def cost(case):
    queries = case["q_len"] + (case["kv_len"] if case["sequences"] in ("packed", "cache") else 0)
    return max(queries, 16) * case["kv_len"] * case["group"] * case["head_dim"]


def covering_cases():
    """Each case starts from a pair that is still open, and takes the choices that close the most others."""
    draw, left = random.Random(1), list(all_pairs())
    while left:
        open_pairs, tries = set(left), []
        for _ in range(30):
            case = dict(left[0])
            for name in draw.sample(sorted(CHOICES.keys() - case.keys()), len(CHOICES) - 2):
                options = [case | {name: value} for value in draw.sample(CHOICES[name], len(CHOICES[name]))]
                case = max(filter(allowed, options), key=lambda each: len(pairs_in(each) & open_pairs))
            tries.append(case)
        # The emulator runs them all, so a large case must close far more pairs than a small one.
        best = max(tries, key=lambda each: len(pairs_in(each) & open_pairs) - cost(each) / 1e6)
        closed = pairs_in(best)
        left = [pair for pair in left if pair not in closed]
        yield best


def keys_of(case):
    queries, keys = case["q_len"], case["kv_len"]
    kv_heads = 1 if case["group"] > 3 else 2
    made = {"op": "attention", "heads": kv_heads * case["group"], "kv_heads": kv_heads}
    made |= {name: case[name] for name in ("dtype", "head_dim", "softcap", "scale", "lse", "data")}
    made |= {"mask": "float", "mask_dtype": "fp32"} if case["mask"] == "fp32" else {"mask": case["mask"]}
    made |= {"causal": {"causal": True}, "window": {"window": [16, 0]}, "two-sided": {"window": [33, 5]}}.get(
        case["sight"], {}
    )
    made |= {
        "one": {"q_len": queries, "kv_len": keys},
        "batch": {"batch": 2, "q_len": queries, "kv_len": keys},
        "packed": {"cu_seqlens": [0, queries, queries + keys]},
        "cache": {"steps": [{"append": keys}, {"append": queries}]},
    }[case["sequences"]]
    return {name: value for name, value in made.items() if value}


def suite_text():
    text = SUITE.read_text().split(MARK)[0].rstrip() + "\n\n" + MARK
    for number, case in enumerate(covering_cases(), 1):
        keys = {"name": f"pairs-{number:02}"} | keys_of(case)
        lines = (f"{name} = {json.dumps(value)}\n".replace('{"append":', "{append =") for name, value in keys.items())
        text += "\n[[case]]\n" + "".join(lines)
    return text


if __name__ == "__main__":
    if sys.argv[1:] == ["--check"]:
        sys.exit(None if SUITE.read_text() == suite_text() else "the suite is out of date; run `make feature-pairs`")
    SUITE.write_text(suite_text())
