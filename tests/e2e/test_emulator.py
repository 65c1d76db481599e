"""Each rule of the emulator lets a right program through and catches a planted mistake."""

import itertools

import pytest

ONE_RANK = {
    "no-barrier": "wrong data",
    "split-barrier": "the barrier at",
    "exit-before-barrier": "thread 40, which has exited",
    "divergent-shuffle": "the warp operation at",
    "unwritten-shared": "wrong data",
    "read-past-end": "illegal address in planted",
    "write-before-start": "wrote byte -4 of an allocation",
    "shared-overrun": "illegal address in planted",
    "no-copy-wait": "wrong data",
    "misaligned-copy": "not aligned to 16 bytes",
    "mma-rounds-to-nearest": "wrong data",
    "no-stream-wait": "wrong data",
    "wrong-stream": "wrong data",
    "fresh-memory": "wrong data",
    "copy-too-long": "12 bytes at offset 0 of an allocation of 8",
    "use-after-free": "is not device memory",
    "host-access": "host code touched device memory",
}
TWO_RANKS = {
    "ungrouped-swap": "deadlock: ncclSend",
    "other-count": "expects ncclSend(count 4",
    "other-type": "issued ncclSend(count 4, type 2)",
    "bad-type": "invalid argument",
    "unmatched-group-end": "invalid usage: emulator: ncclGroupEnd without",
    "peer-order": "wrong data",
    "send-to-self": "needs its receive in the same group",
    "wait-in-group": "inside an open NCCL group",
    "skipped-collective": "mismatch",
    "other-root": "mismatch",
    "bad-root": "invalid argument: emulator: root 2",
    "gather-overlap": "overlap, but not in place",
    "gather-too-long": "24 bytes at offset 0 of an allocation of 16",
    "reduce-overlap": "overlap, but not in place",
    "scatter-overlap": "overlap, but not in place",
    "host-buffer": "is not device memory",
    "other-stream": "wrong data",
    "communicator-order": "deadlock",
    "zero-count": "mismatch",
    "shared-gpu": "invalid usage: emulator: duplicate GPU",
}
SCHEDULES = [
    ",".join(words)
    for words in itertools.product(
        ["forward", "reverse", "shuffled"], ["greedy", "lockstep"], ["eager", "deferred", "poisoned"]
    )
]
RAGGED = {"op": "attention", "q_len": 70, "kv_len": 150, "heads": 1, "causal": True}


@pytest.mark.emulator
@pytest.mark.parametrize("scenario, complaint", (ONE_RANK | TWO_RANKS).items())
def test_rule(rc, scenario, complaint):
    def run(how, deadline):
        env = {"RANKCHECK_SIM_DEADLINE": deadline, "OMPI_MCA_ess_singleton_isolated": "1", "OMPI_MCA_pml": "ob1"}
        return rc(scenario, how, program="planted", ranks=2 if scenario in TWO_RANKS else None, env=env, out=None)

    run("right", "60").expect(0)
    caught = run("wrong", "2" if "deadlock" in complaint else "60")
    assert caught.code != 0 and complaint in caught.stderr, caught.stderr


@pytest.mark.emulator
def test_every_schedule_gives_the_same_bits(rc):
    cases = rc.cases(
        RAGGED | {"sweep": {"head_dim": [64, 128, 20]}},
        RAGGED | {"name": "masked", "dtype": "fp16", "mask": "float"},
        RAGGED | {"name": "decode", "q_len": 1},
        {"op": "quant_allreduce"},
    )
    runs = [
        rc.on("cuda", "run", cases, "--keep", "none", env={"RANKCHECK_SIM_SCHEDULE": schedule})
        for schedule in SCHEDULES
    ]
    assert len({tuple(run.expect(0).column("digest")) for run in runs}) == 1


def test_a_kernel_broken_on_purpose_fails_the_run(rc, backend):
    rc.on(backend, "run", "smoke", program="rankcheck-broken", ranks=3).expect(0)
    run = rc.on(backend, "run", "smoke", program="rankcheck-broken", ranks=3, env={"RANKCHECK_BROKEN": "last-rank"})
    assert run.expect(1).summary["status"] == "fail"
    assert {row["op"] for row in run.rows if row["is_pass"] == "False"} == {"quant_allreduce"}
    assert "rank 2's share is missing" in run.stdout and "stage sum" in run.stdout


@pytest.mark.emulator
@pytest.mark.parametrize(
    "mistake", ["no-first-barrier", "wait-too-early", "no-refill-barrier", "ragged-tile", "no-rescale"]
)
def test_the_default_schedule_catches_a_mistake_in_the_tensor_core_kernel(rc, mistake):
    cases = rc.cases(RAGGED | {"q_len": 64, "kv_len": 250})
    run = rc.on("cuda", "run", cases, program="rankcheck-broken", env={"RANKCHECK_BROKEN": mistake}).expect(1)
    assert run.column("kernel") == ["attention_mma"]
