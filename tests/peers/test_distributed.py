"""The operators of collectives.py, run by gloo on four processes and judged from their dumps."""

import itertools
import json
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from collectives import FAULTY_RANK

RANKS = 4
EVERYONE = list(range(RANKS))


@dataclass
class Job:
    case: dict
    keywords: dict
    failed: list
    suspects: list
    function: str = ""  # by default the operator's name

    @property
    def name(self):
        words = [key if value is True else value for key, value in self.case.items() if key != "arithmetic"]
        return "-".join(str(word).replace(" ", "-") for word in [*words, self.keywords["fault"]] if word)


def ulysses(dtype, causal=False, kv_heads=8, fault=None, failed=(), suspects=()):
    case = dict(op="ulysses_attention", dtype=dtype, seq_len=203, heads=8, kv_heads=kv_heads, causal=causal)
    return Job(case, dict(causal=causal, fault=fault), list(failed), list(suspects))


def ring(dtype, causal, backward, fault=None):
    case = dict(op="ring_attention", dtype=dtype, shard_len=150, heads=2, causal=causal)
    case |= {"backward" if backward else "lse": True, "layout": "zigzag" if causal else "contiguous"}
    case["arithmetic"] = {"like": "pytorch-cpu-flash", "partials": dtype}
    return Job(case, dict(causal=causal, fault=fault), [FAULTY_RANK] if fault else [], [])


def allreduce(dtype, code="int8", algorithm="oneshot", data="normal", fault=None, failed=(), suspects=()):
    case = dict(op="quant_allreduce", dtype=dtype, bs=7, hidden=1152, format=code, algorithm=algorithm, data=data)
    return Job(case, dict(code=code, algorithm=algorithm, fault=fault), list(failed), list(suspects))


def plain(op, dtype, data="normal", fault=None, failed=(), **keys):
    case = dict(op=op, dtype=dtype, bs=8, hidden=1000, format=dtype, data=data, **keys)
    return Job(case, dict(op=op, fault=fault, **keys), list(failed), [FAULTY_RANK] if fault else [], "plain")


def norm(dtype, data="normal", fault=None):
    wrong = [FAULTY_RANK] if fault else []
    return Job(dict(op="allreduce_rmsnorm", dtype=dtype, bs=8, hidden=1000, data=data), dict(fault=fault), wrong, wrong)


PLAIN = ("quant_allreduce", "quant_reduce_scatter", "quant_allgather")
RIGHT = [
    *itertools.starmap(plain, itertools.product(PLAIN, ("bf16", "fp16"), ("normal", "uniform"))),
    plain("quant_allreduce", "bf16", reduce="avg"),
    *itertools.starmap(norm, itertools.product(("bf16", "fp16", "fp32"), ("normal", "outliers"))),
    *(ring(dtype, *kind) for dtype in ("bf16", "fp16", "fp32") for kind in itertools.product((False, True), repeat=2)),
    *(ulysses(dtype, *shape) for dtype in ("bf16", "fp16", "fp32") for shape in ((False, 8), (True, 4))),
    *(
        allreduce(dtype, code, algorithm, data)
        for dtype, data in (("bf16", "outliers"), ("fp16", "zero_groups"), ("fp32", "normal"))
        for code in ("int8", "fp8_e4m3")
        for algorithm in ("oneshot", "twoshot")
    ),
]
# Outputs alone do not always show who erred. Then `compare` must name nobody.
WRONG = [
    *(plain(op, "bf16", fault="share lost", failed=EVERYONE) for op in PLAIN),
    norm("bf16", fault="gain"),
    ring("bf16", True, False, "lse in base 2"),
    *(ring(dtype, True, True, f"gain in {name}") for dtype in ("bf16", "fp16") for name in ("dq", "dk", "dv")),
    ulysses("bf16", fault="values out of order", failed=EVERYONE),
    ulysses("bf16", fault="heads out of order", failed=[FAULTY_RANK]),
    ulysses("fp16", fault="padding key seen", failed=EVERYONE),
    allreduce("bf16", fault="share lost", failed=EVERYONE, suspects=[FAULTY_RANK]),
    allreduce("bf16", fault="scales out of order", failed=[FAULTY_RANK], suspects=[FAULTY_RANK]),
    allreduce("bf16", fault="codes truncated", failed=EVERYONE),
    allreduce("bf16", fault="narrow sum", failed=EVERYONE),
    allreduce("fp16", algorithm="twoshot", fault="codes truncated", failed=EVERYONE),
    allreduce("fp16", "fp8_e4m3", "twoshot", fault="scales out of order", failed=EVERYONE),
]


@pytest.fixture(scope="module")
def judge(rc):
    """Runs all jobs on one set of processes, and returns what compares a job's dumps."""
    cases = rc.cases(*(job.case | {"name": job.name} for job in RIGHT + WRONG))
    goldens = rc("golden", cases, "--ranks", RANKS, "--export", "safetensors").expect(0).out
    jobs = {
        job.name: dict(
            function=job.function or job.case["op"],
            keywords=job.keywords,
            case=str(goldens / job.name),
            dump=job.name + "_{rank}.safetensors",
        )
        for job in RIGHT + WRONG
    }
    (rc.folder / "jobs.json").write_text(json.dumps(list(jobs.values())))
    rc.start([sys.executable, Path(__file__).with_name("collectives.py"), RANKS, "jobs.json"]).expect(0)
    return lambda job: rc("compare", jobs[job.name]["case"], jobs[job.name]["dump"])


@pytest.mark.parametrize("job", RIGHT, ids=lambda job: job.name)
def test_a_right_peer_passes_on_every_rank(judge, tally, job):
    run = tally.add(f"gloo, {job.function or job.case['op']}", judge(job)).expect(0)
    assert {(int(row["rank"]), row["status"]) for row in run.rows} == {(rank, "pass") for rank in EVERYONE}


@pytest.mark.parametrize("job", WRONG, ids=lambda job: job.name)
def test_a_planted_fault_fails_and_no_other_rank_is_blamed(judge, tally, job):
    run = tally.add(f"gloo, {job.function or job.case['op']}, faults", judge(job)).expect(1)
    assert run.summary["cases"][0]["failed_ranks"] == job.failed
    assert run.summary["suspect_ranks"] == job.suspects
