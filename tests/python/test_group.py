"""Four processes under torchrun, on gloo."""

import json
import sys
from pathlib import Path

import pytest

from harness import Harness


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    rc = Harness(tmp_path_factory.mktemp("group"), "rankcheck")
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=4", "--local-addr=127.0.0.1"]
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    rc.start(
        [*launcher, *meeting, Path(__file__).with_name("on_four_ranks.py")], env={"GLOO_SOCKET_IFNAME": "lo"}
    ).expect(0)
    return rc


def told(job, check):
    return [json.loads((job.folder / f"{rank}.json").read_text())[check] for rank in range(4)]


@pytest.mark.parametrize(
    "check, failed, suspects",
    [
        ("right sum", [], []),
        ("wrong sum", [2], [2]),
        ("lost share", [0, 1, 2, 3], [1]),
        ("right attention", [], []),
        ("wrong attention", [3], [3]),
        ("right ulysses", [], []),
        ("wrong ulysses", [1], []),
        ("both groups", [0, 1, 2, 3], []),
        ("afterwards", [], []),
    ],
)
def test_all_get_one_verdict_which_names_the_ranks(job, check, failed, suspects):
    first, *others = told(job, check)
    assert first[:3] == ["fail" if failed else "pass", failed, suspects] and others == [first] * 3


def test_ranks_count_within_their_group(job):
    assert [each[1] for each in told(job, "pairs")] == [[], [], [1], [1]]


def test_any_rank_can_save_the_whole_case(job):
    assert job("compare", "saved3").expect(1).summary["suspect_ranks"] == [2]


@pytest.mark.parametrize(
    "check, message",
    [
        ("no tensor", "TypeError: on rank 1: x must be a tensor"),
        ("another shape", "x of rank 2 has shape [2, 256]"),
        ("NaN", "x of rank 3 holds"),
        ("another key", "algorithm is 'ring' on rank 2, but 'oneshot' on rank 0"),
        ("unknown key", "on rank 0: quant_allreduce: unknown input or key 'grop'"),
        ("output's shape", "ValueError: out of rank 2 has shape"),
        ("no output", "on rank 3: the output 'out' is missing"),
        ("one more output", "rank 1 gives the outputs ['lse', 'out']"),
    ],
)
def test_one_ranks_bad_input_is_raised_on_all(job, check, message):
    first, *others = told(job, check)
    assert message in first and others == [first] * 3
