"""Writes the generated part of the attention suites: cases in which every two choices of a family meet at least once.

Usage: feature_pairs.py [--check]
"""

import itertools
import json
import random
import sys
from pathlib import Path

SUITES = Path(__file__).parents[3] / "src/cases/suites"
MARK = (
    "# The rest is written by `make feature-pairs`. "
    "Every two features, kinds of data and edge sizes meet in some case.\n"
)

DENSE = {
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


SCORES = {
    "dtype": ["bf16", "fp16", "fp32"],
    "group": [1, 5, 16],
    "heads": ["64", "192/128", "20/36"],
    "sight": ["all", "causal", "window", "chunk"],
    "causal_align": [None, "top_left"],
    "sinks": [False, True],
    "alibi_slopes": [False, True],
    "softcap": [0.0, 30.0],
    "lse": [False, True],
}
SERVED = SCORES | {"q_len": [1, 17], "kv_len": [65, 129], "sequences": ["one", "unequal"], "mask": [None, "bool"]}
PAGED = SCORES | {
    "heads": ["64", "192/128", "20/36", "576/512"],
    "requests": ["decode", "long", "mixed"],
    "page_size": [1, 16, 24, 256],
    "kv_layout": ["NHD", "HND"],
    "kv_format": [None, "fp8_e4m3", "fp8_e5m2"],
    "shared_pages": [0, 2],
    "batch_invariant": [False, True],
}
# Queries and keys. The second kind splits its keys, and the third has a request without either.
REQUESTS = {"decode": ([1, 1], [48, 17]), "long": ([1, 2], [513, 5]), "mixed": ([7, 0, 2, 1], [33, 9, 0, 64])}


def allowed(case):
    """For some of a case's choices too."""
    return case.get("sequences") != "cache" or not case.get("mask")


def pairs_in(case):
    return set(itertools.combinations(sorted(case.items()), 2))


def all_pairs(choices):
    for first, second in itertools.combinations(sorted(choices), 2):
        for values in itertools.product(choices[first], choices[second]):
            if allowed(dict(zip((first, second), values))):
                yield tuple(zip((first, second), values))


def dense_cost(case):
    queries = case["q_len"] + (case["kv_len"] if case["sequences"] in ("packed", "cache") else 0)
    return max(queries, 16) * case["kv_len"] * case["group"] * case["head_dim"]


def served_cost(case):
    queries, keys = REQUESTS[case["requests"]] if "requests" in case else ([case["q_len"]], [case["kv_len"]])
    rows = sum(max(16, count * case["group"]) * length for count, length in zip(queries, keys))
    return 2 * rows * int(case["heads"].split("/")[0]) * (2 if case.get("batch_invariant") else 1)


def covering_cases(choices, cost):
    """Each case starts from a pair that is still open, and takes the choices that close the most others."""
    draw, left = random.Random(1), list(all_pairs(choices))
    while left:
        open_pairs, tries = set(left), []
        for _ in range(30):
            case = dict(left[0])
            for name in draw.sample(sorted(choices.keys() - case.keys()), len(choices) - 2):
                options = [case | {name: value} for value in draw.sample(choices[name], len(choices[name]))]
                case = max(filter(allowed, options), key=lambda each: len(pairs_in(each) & open_pairs))
            tries.append(case)
        # The emulator runs them all, so a large case must close far more pairs than a small one.
        best = max(tries, key=lambda each: len(pairs_in(each) & open_pairs) - cost(each) / 1e6)
        closed = pairs_in(best)
        left = [pair for pair in left if pair not in closed]
        yield best


def dense_keys(case):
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


def served_keys(case):
    kv_heads = 1 if case["group"] > 1 else 2
    sizes = dict(zip(("head_dim", "v_head_dim"), map(int, case["heads"].split("/"))))
    sights = {"causal": {"causal": True}, "window": {"window": [16, 0]}, "chunk": {"causal": True, "chunk": 32}}
    made = {"op": "paged_attention" if "requests" in case else "attention"}
    made |= {name: value for name, value in case.items() if name not in ("group", "sight", "sequences", "requests")}
    made |= {"heads": kv_heads * case["group"], "kv_heads": kv_heads} | sizes | sights.get(case["sight"], {})
    if case.get("sequences") == "unequal":
        queries, keys = made.pop("q_len"), made.pop("kv_len")
        made |= {"cu_seqlens": [0, queries, queries + 3], "cu_seqlens_k": [0, keys, keys + 2]}
    if "requests" in case:
        made |= dict(zip(("q_lens", "kv_lens"), REQUESTS[case["requests"]])) | {"v_in_k": case["heads"] == "576/512"}
        made |= {"k_scale": 0.02, "v_scale": None if made["v_in_k"] else 0.03} if case["kv_format"] else {}
    return {name: value for name, value in made.items() if value}


# By suite: the names of a family's cases, its choices, their cost, and their keys.
FAMILIES = {
    "attention": [("pairs", DENSE, dense_cost, dense_keys), ("served", SERVED, served_cost, served_keys)],
    "paged_attention": [("paged", PAGED, served_cost, served_keys)],
}


def suite_text(path):
    text = path.read_text().split(MARK)[0].rstrip() + "\n\n" + MARK
    for prefix, choices, cost, keys_of in FAMILIES[path.stem]:
        for number, case in enumerate(covering_cases(choices, cost), 1):
            keys = {"name": f"{prefix}-{number:02}"} | keys_of(case)
            lines = "".join(f"{name} = {json.dumps(value)}\n" for name, value in keys.items())
            text += "\n[[case]]\n" + lines.replace('{"append":', "{append =")
    return text


if __name__ == "__main__":
    for path in (SUITES / f"{suite}.toml" for suite in FAMILIES):
        if sys.argv[1:] != ["--check"]:
            path.write_text(suite_text(path))
        elif path.read_text() != suite_text(path):
            sys.exit(f"{path.name} is out of date; run `make feature-pairs`")
